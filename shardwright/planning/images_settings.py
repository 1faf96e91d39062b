"""The options of ``shardwright images``."""

import collections
from typing import Annotated

import pydantic
from pydantic import AfterValidator

from shardwright.core import fields
from shardwright.core.options import ANY_CASE, ONE_OR_MORE, Settings, option
from shardwright.planning.settings import BuildSettings
from shardwright.steps.pictures.features import DEFAULT_IMAGE, DEFAULT_TARGET, OF_THE_PICTURE, Check


class PictureSettings(Settings):
    """How a document becomes rows with pictures."""

    image: Annotated[str, AfterValidator(lambda path: path.replace("[]", ""))] = option(
        DEFAULT_IMAGE, "PATH", "the binary field, which may lie in arrays", min_length=1
    )
    feature: Annotated[tuple[str, ...], ONE_OR_MORE] = option(
        (), "NAME=PATH[:TYPE]", "a field to keep, instead of _id and category_id; repeatable"
    )
    check: Annotated[Check, ANY_CASE] = option(
        "decode", "decode|header", "decode every picture, or trust its header"
    )
    resize: int | None = option(
        None, "N", "write upright RGB JPEGs whose longest side is at most N", ge=1
    )

    @pydantic.field_validator("feature")
    @classmethod
    def _check_names(cls, feature: tuple[str, ...]) -> tuple[str, ...]:
        names = [*OF_THE_PICTURE, *(fields.parse_feature(text).name for text in feature)]
        if taken := [name for name, times in collections.Counter(names).items() if times > 1]:
            raise ValueError(f"two features would be named {taken[0]}")
        return feature


class ImagesSettings(PictureSettings, BuildSettings):
    """The options of ``shardwright images``."""

    target: str | None = option(DEFAULT_TARGET, "FIELD", "the feature that a model is to predict")

    @property
    def format(self) -> str:
        return "bson"
