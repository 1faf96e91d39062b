"""The options of ``shardwright images``."""

import collections
from typing import Annotated, Literal

import pydantic
from pydantic import AfterValidator

from shardwright.core import fields
from shardwright.dataset.manifest import PICTURE
from shardwright.planning.settings import ANY_CASE, ONE_OR_MORE, BuildSettings, Settings, option

Check = Literal["decode", "header"]

# Cdiscount's fields.
DEFAULT_IMAGE = "imgs.picture"
_DEFAULT_FEATURES = ("product_id=_id", "category_id:int")
_DEFAULT_TARGET = "category_id"
_OF_THE_PICTURE = (PICTURE, "height", "width")


class PictureSettings(Settings):
    """How a document becomes rows with pictures."""

    image: Annotated[str, AfterValidator(lambda path: path.replace("[]", ""))] = option(
        DEFAULT_IMAGE, "PATH", "the binary field, which may lie in arrays", min_length=1
    )
    feature: Annotated[tuple[str, ...], ONE_OR_MORE] = option(
        (), "NAME=PATH[:TYPE]", "a field to keep, instead of _id and category_id; repeatable"
    )
    target: str | None = option(_DEFAULT_TARGET, "FIELD", "the feature that a model is to predict")
    check: Annotated[Check, ANY_CASE] = option(
        "decode", "decode|header", "decode every picture, or trust its header"
    )
    resize: int | None = option(
        None, "N", "write upright RGB JPEGs whose longest side is at most N", ge=1
    )

    @pydantic.field_validator("feature")
    @classmethod
    def _check_names(cls, feature: tuple[str, ...]) -> tuple[str, ...]:
        names = [*_OF_THE_PICTURE, *(fields.parse_feature(text).name for text in feature)]
        if taken := [name for name, times in collections.Counter(names).items() if times > 1]:
            raise ValueError(f"two features would be named {taken[0]}")
        return feature

    @property
    def selectors(self) -> list[fields.Selector]:
        """The features beside the picture's own. A target is one, even if it is not listed."""
        selectors = [fields.parse_feature(text) for text in self.feature or _DEFAULT_FEATURES]
        known = (None, _DEFAULT_TARGET, *_OF_THE_PICTURE, *(each.name for each in selectors))
        if self.target and self.target not in known:
            selectors.append(fields.Selector(self.target, self.target, None))
        return selectors


class ImagesSettings(PictureSettings, BuildSettings):
    """The options of ``shardwright images``."""

    @property
    def suffixes(self) -> tuple[str, ...]:
        from shardwright.sources.bson import mongodump

        return mongodump.SUFFIXES

    @property
    def named_features(self) -> list[str]:
        defaults = [fields.parse_feature(text) for text in _DEFAULT_FEATURES]
        return [each.name for each in self.selectors if self.feature or each not in defaults]
