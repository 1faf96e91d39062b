"""Which features a picture's record has. The defaults are the fields of Cdiscount's dump."""

from collections.abc import Sequence
from typing import Literal

from shardwright.core import fields
from shardwright.core.fields import Selector
from shardwright.dataset.manifest import PICTURE

Check = Literal["decode", "header"]

DEFAULT_IMAGE = "imgs.picture"
DEFAULT_TARGET = "category_id"
OF_THE_PICTURE = (PICTURE, "height", "width")
_DEFAULT_FEATURES = ("product_id=_id", "category_id:int")


def selectors(features: Sequence[str], target: str | None) -> list[Selector]:
    """The features beside the picture's own. A target is one, even if it is not listed."""
    listed = [fields.parse_feature(text) for text in features or _DEFAULT_FEATURES]
    known = (DEFAULT_TARGET, *OF_THE_PICTURE, *(each.name for each in listed))
    return [*listed, Selector(target, target, None)] if target and target not in known else listed
