"""From serialized records to the tensors that `load` was asked for."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import tensorflow as tf

from shardwright.core.errors import ShardwrightError
from shardwright.dataset import model_inputs
from shardwright.dataset.manifest import Feature, Manifest, picture_names
from shardwright.loading import boxes, decoding
from shardwright.loading.datasets import Dataset

_TYPES = {"int64": tf.int64, "float": tf.float32, "bytes": tf.string}
_PLACEHOLDERS: dict[str, int | float | bytes] = {"int64": 0, "float": 0.0, "bytes": b""}
# Parsing has a fixed cost for each call, so even single records are parsed this many at a time.
_PARSE_BATCH = 64

_Step = Callable[[Any], Any]


@dataclasses.dataclass(frozen=True)
class Shape:
    """The options of `load` that decide the structure of the dataset's elements."""

    supervised: bool
    class_index: bool | str
    decode: bool
    size: tuple[int, int] | None


def parsed(records: Any, dataset: Dataset, shape: Shape, batch_size: int | None) -> Any:
    """Maps a ``tf.data.Dataset`` of serialized Examples to the elements that ``shape`` asks for."""
    described, location = dataset.manifest, dataset.folder.location
    features, target = described.features, described.target or ""
    if (shape.supervised or shape.class_index) and not target:
        raise ShardwrightError(f"{location} has no labels. Load it with supervised=False.")
    if shape.decode and not described.picture:
        raise ShardwrightError(f"{location} is a table, and has no pictures to decode.")
    only_picture = described.picture if shape.supervised else None
    names: Iterable[str] = (only_picture, target) if only_picture else features
    gives_boxes = shape.supervised and described.boxes is not None
    if gives_boxes:
        names = (only_picture or "", *boxes.features(described))

    steps = [_parser(described, names, marks_label=shape.supervised or bool(shape.class_index))]
    if shape.class_index:
        steps.append(_indexer(dataset, shape.class_index))
    if gives_boxes:
        steps.append(lambda row: (row[only_picture], boxes.targets(row, described)))
    elif shape.supervised:
        steps.append(lambda row: _pair(row, target, only_picture))
    padding: list[_Step] = [boxes.padded] if gives_boxes else []
    if batch_size and not shape.decode:
        steps += padding
        return _apply(records.batch(batch_size), steps).prefetch(tf.data.AUTOTUNE)

    count = records.cardinality()
    records = _apply(records.batch(_PARSE_BATCH), steps).unbatch()
    records = records.apply(tf.data.experimental.assert_cardinality(count))
    if shape.decode:
        records = _apply(records, [_decoder(described, shape.size, bool(batch_size))])
    if not batch_size:
        return records
    # Decoding has made plain tensors of ragged lists, and those of a batch differ in length.
    batches = records.ragged_batch(batch_size)
    return (_apply(batches, padding) if padding else batches).prefetch(tf.data.AUTOTUNE)


def _apply(records: Any, steps: list[_Step]) -> Any:
    @tf.autograph.experimental.do_not_convert
    def chain(*element: Any) -> Any:
        value = element[0] if len(element) == 1 else element
        for step in steps:
            value = step(value)
        return value

    return records.map(chain, num_parallel_calls=tf.data.AUTOTUNE)


def _parser(dataset: Manifest, names: Iterable[str], marks_label: bool) -> _Step:
    """``marks_label`` gives a missing label as a value that is no label, and not as zero."""
    features, forms = {name: dataset.features[name] for name in names}, model_inputs.forms(dataset)
    fills = {name: _PLACEHOLDERS[feature.type] for name, feature in features.items()}
    masked = {name for name in features if forms[name].masked}
    hidden: set[str] = set()
    if (label := model_inputs.label(dataset)) in features and label:
        if marks_label:
            fills[label] = model_inputs.no_label(dataset)
        elif not features[label].present and dataset.inherited:  # A test set has no labels to give.
            hidden.add(label)
        elif features[label].missing:
            masked.add(label)
    spec = {name: _spec(each, forms[name].shape, name in masked) for name, each in features.items()}

    def parse(records: Any) -> dict[str, Any]:
        row: dict[str, Any] = tf.io.parse_example(records, spec)
        for name in features:
            if name in masked:
                row[_mask(name, dataset.features)] = row[name].row_lengths() > 0
            if isinstance(row[name], tf.RaggedTensor):
                row[name] = _filled(row[name], forms[name].shape, fills[name])
        return {name: value for name, value in row.items() if name not in hidden}

    return parse


def _spec(feature: Feature, shape: list[int | None], masked: bool) -> Any:
    """Values are parsed as ragged lists, unless every record has them in just this shape."""
    if masked or feature.missing or None in shape or feature.shape != shape:
        return tf.io.RaggedFeature(_TYPES[feature.type])
    return tf.io.FixedLenFeature(shape, _TYPES[feature.type])


def _mask(name: str, features: Mapping[str, Feature]) -> str:
    """``NAME_present``, with more underscores if a feature has that name."""
    mask = f"{name}_present"
    while mask in features:
        mask += "_"
    return mask


def _filled(values: Any, shape: list[int | None], fill: int | float | bytes) -> Any:
    """Fills in for missing values. A ragged feature keeps them as empty lists."""
    if None in shape:
        return values
    dense = values.to_tensor(tf.constant(fill, values.dtype), shape=[None, *(shape or [1])])
    return dense if shape else dense[:, 0]


def _indexer(dataset: Dataset, level: bool | str) -> _Step:
    classes, features, target = dataset.classes, dataset.manifest.features, dataset.manifest.target
    assert target, "checked by the caller"
    indexes = list(range(len(classes.values)))
    if isinstance(level, str):
        if level not in classes.levels:
            known = ", ".join(classes.levels) or "none, as it was built without --classes"
            raise ShardwrightError(f"there is no level {level!r}. The dataset has {known}.")
        indexes = classes.levels[level].index
    kind = int if features[target].type == "int64" else str
    pairs = {v: i for v, i in zip(classes.values, indexes, strict=True) if isinstance(v, kind)}
    keys = tf.constant(list(pairs), _TYPES[features[target].type])
    entries = tf.lookup.KeyValueTensorInitializer(keys, tf.constant([*pairs.values()], tf.int64))
    table = tf.lookup.StaticHashTable(entries, -1, experimental_is_anonymous=True)

    def index(row: dict[str, Any]) -> dict[str, Any]:
        found = tf.ragged.map_flat_values(table.lookup, row[target])
        if (present := row.get(_mask(target, features))) is not None:  # Empty text can be a class.
            found = tf.where(present, found, tf.constant(-1, tf.int64))
        return {**row, target: found}

    return index


def _pair(row: dict[str, Any], target: str, only_picture: str | None) -> tuple[Any, Any]:
    label = row.pop(target)
    return row[only_picture] if only_picture else row, label


def _decoder(dataset: Manifest, size: tuple[int, int] | None, batched: bool) -> _Step:
    # Telling the formats apart costs about a twentieth of a small JPEG's decoding.
    shown = decoding.opaque if dataset.opaque else decoding.on_white
    picture, *size_names = picture_names(dataset.picture or "")
    ranges = [dataset.features[side].range or (0, 1) for side in size_names]
    sides = [least if least == greatest else None for least, greatest in ranges]
    if batched and None in sides and not size:
        raise ShardwrightError(
            "the pictures differ in size, so a batch needs size=(height, width)."
        )

    def pixels(data: Any) -> Any:
        image = shown(data)
        image.set_shape([*sides, 3])
        if size and list(size) != sides:
            image = tf.saturate_cast(
                tf.round(tf.image.resize(image, size, antialias=True)), tf.uint8
            )
        return image

    def decode(element: Any) -> Any:
        if isinstance(element, tuple):
            return pixels(element[0]), element[1]
        return {**element, picture: pixels(element[picture])}

    return decode
