"""What ``load`` and ``open`` agree on: the structure of an element, its masks and its labels."""

import dataclasses
import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Self

from shardwright.core.boxes import OF_A_BOX
from shardwright.core.errors import ShardwrightError
from shardwright.core.wording import counted, unused_name
from shardwright.dataset import model_inputs
from shardwright.dataset.manifest import Manifest
from shardwright.loading import encodings, identifiers
from shardwright.loading.datasets import Dataset
from shardwright.loading.encodings import Choice, Encoding

# The class index of a missing label, and the class of a box that only pads a batch.
NO_CLASS = -1
PLACEHOLDERS: dict[str, int | float | bytes] = {"int64": 0, "float": 0.0, "bytes": b""}
# What marks the boxes that a loss or a metric should pass over.
_BOX_FLAGS = ("is_crowd", "difficult")


@dataclasses.dataclass(frozen=True)
class Shape:
    """The options that decide the structure of a dataset's elements."""

    supervised: bool
    class_index: bool | str
    decode: bool
    size: tuple[int, int] | None
    id: str | None
    """The feature that is given beside each element, if one was asked for."""
    encoded: Mapping[str, Encoding] = dataclasses.field(default_factory=dict)
    """The features that are standardized or indexed."""

    @classmethod
    def of(
        cls,
        dataset: Dataset,
        supervised: bool,
        class_index: bool | str | None,
        decode: bool | None,
        size: tuple[int, int] | None,
        ids: bool | str,
    ) -> Self:
        """Gives each None its default. Raises if the dataset cannot have this shape."""
        described, location = dataset.manifest, dataset.folder.location
        id_name = identifiers.requested(dataset, ids)
        of_pictures = bool(supervised or id_name) and described.picture is not None
        if class_index is None:
            class_index = supervised and of_pictures and not described.boxes
        if decode is None:
            decode = of_pictures or size is not None
        if (supervised or class_index) and not described.target:
            raise ShardwrightError(f"{location} has no labels. Load it with supervised=False.")
        if decode and not described.picture:
            raise ShardwrightError(f"{location} is a table, and has no pictures to decode.")
        if class_index and id_name and not supervised:
            raise ShardwrightError("ids gives no label for class_index. Add supervised=True.")
        return cls(supervised, class_index, decode, size, id_name)

    def with_encodings(self, dataset: Dataset, standardize: Choice, vocabulary: Choice) -> Self:
        """Raises if a column that is named cannot be encoded."""
        features = (name for name in self.features(dataset.manifest) if name != self.id)
        chosen = encodings.chosen(dataset, features, standardize, vocabulary)
        return dataclasses.replace(self, encoded=chosen)

    @property
    def is_for_model(self) -> bool:
        """Whether a model's inputs are set apart, where else an element is one dict."""
        return self.supervised or self.id is not None

    @property
    def marks_label(self) -> bool:
        """Whether a missing label is given as a value that is no label, and not as zero."""
        return self.supervised or bool(self.class_index)

    def features(self, dataset: Manifest) -> list[str]:
        """Those that an element is made from."""
        if not self.is_for_model:
            return list(dataset.features)
        ids = [self.id] if self.id else []
        if not dataset.picture:
            return [*without_ids(dataset, self.id), *ids]
        if not self.supervised:
            return [dataset.picture, *ids]
        if boxes := dataset.boxes:
            flags = box_flags(dataset).values()
            return [dataset.picture, *boxes.corners, boxes.label, *flags, *ids]
        return [dataset.picture, dataset.target or "", *ids]


def without_ids(dataset: Manifest, requested: str | None) -> list[str]:
    """All features but the id of the build, and the one that was asked for."""
    ids = identifiers.own(dataset), requested
    return [name for name in dataset.features if name not in ids]


class Column(NamedTuple):
    """A feature as a batch has it."""

    shape: list[int | None]
    fill: int | float | bytes
    """What stands for a missing value."""
    mask: str | None
    """The name under which a batch says which records have it."""

    @property
    def placeholder(self) -> Any:
        """A whole missing value: `fill`, or as many of it as a list must have."""
        return [self.fill] * (self.shape[0] or 0) if self.shape else self.fill


def columns(dataset: Manifest, names: Iterable[str], shape: Shape) -> dict[str, Column]:
    forms, label, found = model_inputs.forms(dataset), model_inputs.label(dataset), {}
    absent = left_out(dataset, shape)
    for name in names:
        feature, masked = dataset.features[name], forms[name].masked
        fill = shape.encoded[name].fill if name in shape.encoded else PLACEHOLDERS[feature.type]
        if name == shape.id or (name in absent and name != label):  # An id has no mask.
            found[name] = Column([], fill, None)
            continue
        if name == label and shape.marks_label:
            fill = model_inputs.no_label(dataset)
        elif name == label and name not in absent:
            masked = masked or feature.missing > 0
        found[name] = Column(forms[name].shape, fill, mask_name(dataset, name) if masked else None)
    return found


def mask_name(dataset: Manifest, name: str) -> str:
    return unused_name(f"{name}_present", dataset.features)


def left_out(dataset: Manifest, shape: Shape) -> set[str]:
    """The features that batches lack, so that a test set has the inputs of its training set."""
    label, own_id = model_inputs.label(dataset) or "", identifiers.own(dataset) or ""
    if shape.is_for_model:
        return set() if shape.supervised else {label} & dataset.features.keys()
    if not dataset.inherited:
        return set()
    feature = dataset.features.get(label)
    if feature and not (feature.present or shape.marks_label):
        return {label, own_id} & dataset.features.keys()
    return {own_id} & dataset.features.keys() - dataset.inherited.forms.keys()


def box_flags(dataset: Manifest) -> dict[str, str]:
    """The features that every record has, by their short names."""
    names = {flag: OF_A_BOX + flag for flag in _BOX_FLAGS if OF_A_BOX + flag in dataset.features}
    return {flag: name for flag, name in names.items() if not dataset.features[name].missing}


def class_indexes(dataset: Dataset, level: bool | str) -> dict[int | str, int]:
    """By label: the index of its class or, if ``level`` is a name, of its group in that level."""
    classes, described = dataset.classes, dataset.manifest
    indexes = list(range(len(classes.values)))
    if isinstance(level, str):
        if level not in classes.levels:
            known = ", ".join(classes.levels) or "none, as it was built without --classes"
            raise ShardwrightError(f"there is no level {level!r}. The dataset has {known}.")
        indexes = classes.levels[level].index
    kind = int if described.features[described.target or ""].type == "int64" else str
    return {v: i for v, i in zip(classes.values, indexes, strict=True) if isinstance(v, kind)}


def warn(dataset: Dataset, shape: Shape) -> None:
    """Whoever trains on a dataset has often not seen the summary of its build."""
    for warning in _warnings(dataset.manifest, shape):
        warnings.warn(f"{dataset.folder.location}: {warning}", stacklevel=3)


def _warnings(dataset: Manifest, shape: Shape) -> Iterator[str]:
    if shape.supervised and (rows := model_inputs.unlabelled(dataset)):
        is_ragged = None in model_inputs.forms(dataset)[dataset.target or ""].shape
        unindexed: object = [] if is_ragged else model_inputs.no_label(dataset)
        mark = NO_CLASS if shape.class_index else unindexed
        yield (
            f"{rows}, and the label of each is {mark!r}. Filter them out before training, "
            "or build with --drop-unlabelled."
        )
    if shape.id and (missing := (feature := dataset.features[shape.id]).missing):
        yield (
            f"{counted(missing, 'row has', 'rows have')} no {shape.id}, and the id of each is "
            f"{PLACEHOLDERS[feature.type]!r}. Fill them in the input."
        )
    yield from model_inputs.misfits(dataset)
