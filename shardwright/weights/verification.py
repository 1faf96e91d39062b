"""Checks an export against the model that it was made from."""

import dataclasses
import json
import os
from collections.abc import Sequence

from shardwright.core import wording
from shardwright.core.errors import ShardwrightError, StoreError, UsageError, printable
from shardwright.storage import Storage
from shardwright.storage.folders import Folder, absolute
from shardwright.weights import exports, formats, plans, sources
from shardwright.weights.architecture import ArchitectureError
from shardwright.weights.casting import Cast, counted_tensors, largest_difference, overflows
from shardwright.weights.exports import Exported, ExportFiles
from shardwright.weights.models import Model, Weight

_Path = str | os.PathLike[str]


@dataclasses.dataclass
class Comparison:
    """The result of `verify`. The export is true to its source if ``problems`` is empty."""

    export: str
    source: str
    tensors: int = 0
    values: int = 0
    largest_error: float = 0.0
    """The most by which a cast or a quantization has changed a value that is still finite."""
    problems: list[str] = dataclasses.field(default_factory=list)
    warnings: list[str] = dataclasses.field(default_factory=list)


def verify(
    export: _Path, source: _Path | None = None, architecture: _Path | None = None
) -> Comparison:
    """Checks each name, shape and value of an export, and a ``model.json`` if it has one.

    ``export`` is its metadata, its ``.safetensors`` or its folder. Without ``source``, the Keras
    file of the same name must lie beside it. Raises `ShardwrightError` if either is not found, or
    if the source is bad.
    """
    source = absolute(os.fspath(source)) if source else None
    found = _export_at(absolute(os.fspath(export)), source)
    result = Comparison(found.location, source or _source_beside(found))
    architecture = os.fspath(architecture) if architecture else None
    with sources.opened(result.source, Storage().folder, architecture) as model:
        try:
            with exports.opened(found) as tensors:
                _compare(found, tensors, model.weights, result)
            if found.format == "tfjs":
                _compare_model_json(found, model, result)
        except StoreError:
            raise
        except ShardwrightError as error:
            result.problems.append(str(error))
    result.problems = list(map(printable, result.problems))
    result.warnings = list(map(printable, result.warnings))
    return result


def is_export(location: str) -> bool:
    return exports.named(*sources.place(location, Storage().folder)) is not None


def _export_at(location: str, source: str | None) -> ExportFiles:
    folder, name = sources.place(location, Storage().folder)
    if export := exports.named(folder, name):
        if export.main not in export.folder.list():
            raise ShardwrightError(f"{export.location}: no such file.")
        return export
    found = [] if os.path.isfile(location) or not source else _exports_in(folder.at(name), source)
    if len(found) > 1:
        places = wording.some([each.location for each in found])
        raise UsageError(f"{location} has several exports of this model. Name one: {places}.")
    if not found:
        raise UsageError(
            f"{location}: not an export of weights. "
            "Name a _metadata.json, a .safetensors file or a _tfjs folder."
        )
    return found[0]


def _exports_in(folder: Folder, source: str) -> list[ExportFiles]:
    stem, listed = plans.stem(source), folder.list()
    names = [(form.subfolder or form.main).format(stem) for form in formats.FORMATS.values()]
    present = [name for name in names if name in listed or f"{name}/" in listed]
    return list(filter(None, (exports.named(folder, name) for name in present)))


def _source_beside(export: ExportFiles) -> str:
    folder = export.folder
    if export.format == "tfjs":
        folder, _ = sources.place(folder.location, Storage().folder)
    names = [
        name
        for name in folder.list()
        if name.lower().endswith(plans.SUFFIXES) and plans.stem(name) == export.stem
    ]
    if len(names) != 1:
        cause = f"it may come from {wording.some(names)}" if names else "its model is not beside it"
        raise UsageError(f"{export.location}: {cause}. Name the model with --source.")
    return folder.path(names[0])


def _compare(
    export: ExportFiles, tensors: Sequence[Exported], weights: Sequence[Weight], result: Comparison
) -> None:
    if export.format == "buffer":
        names = [f"{weight.layer_name}/{weight.weight_name}" for weight in weights]
    else:
        names = formats.unique_names(weights)
    expected = list(zip(names, weights, strict=True))
    if export.format == "safetensors":  # It has an order of its own.
        order = {tensor.path: number for number, tensor in enumerate(tensors)}
        expected.sort(key=lambda pair: order.get(pair[0], len(order)))
    if len(tensors) != len(expected):
        counts = f"{wording.counted(len(tensors), 'tensor')}, and its source {len(expected):,}"
        raise ShardwrightError(f"{export.location} has {counts}.")
    changed = []
    for tensor, (name, weight) in zip(tensors, expected, strict=True):
        if (tensor.path, tensor.shape) != (name, weight.stored.shape):
            raise ShardwrightError(
                f"{export.location} has {tensor.path} of shape {tensor.shape}, "
                f"where its source has {name} of shape {weight.stored.shape}."
            )
        if tensor.entry.role and weight.role not in (None, tensor.entry.role):
            roles = f"the role {tensor.entry.role}, and its source {weight.role}"
            raise ShardwrightError(f"{export.location} gives {name} {roles}.")
        if not _has_values(tensor, weight, result):
            changed.append(name)
        result.tensors += 1
        result.values += tensor.length
    if changed:
        where = counted_tensors(changed)
        result.problems.append(f"{export.location} has other values than its source in {where}.")


def _has_values(tensor: Exported, weight: Weight, result: Comparison) -> bool:
    """Whether each bit is what the source's value gives, in the type that the export has."""
    quantization = tensor.quantization
    cast = Cast("uint8") if quantization else Cast("keep", lambda _: tensor.entry.type)
    # Only a float holds a fraction, so no export has made an integer of one.
    is_float = bool(quantization) or tensor.entry.type.kind not in "biu"
    is_same = cast.quantization(weight) == quantization and (is_float or not weight.is_float)
    has_overflowed = False
    for block in weight.stored.blocks():
        found = tensor.take(block.size)
        is_same = is_same and found.tobytes() == cast.block(weight, block).tobytes()
        if is_same and (quantization or found.dtype != block.dtype):
            error = largest_difference(quantization.decode(found) if quantization else found, block)
            result.largest_error = max(result.largest_error, error)
            has_overflowed = has_overflowed or overflows(block, found)
    if is_same and has_overflowed:
        result.warnings.append(f"{tensor.path} has values that its cast has made infinite.")
    return is_same


def _compare_model_json(export: ExportFiles, model: Model, result: Comparison) -> None:
    path = export.folder.path(formats.MODEL_JSON)
    with export.folder.open(export.main) as stream:
        [group] = sources.load_json(stream, export.location)
    is_there = formats.MODEL_JSON in export.folder.list()
    try:
        expected = json.loads(json.dumps(formats.model_json(model, group)))
    except ArchitectureError as error:
        if is_there:
            result.problems.append(f"{path} is not of this source, which gives none: {error}.")
        return
    if is_there and not expected:
        result.warnings.append(f"{path} was not checked. Give --architecture for that.")
    if expected and not is_there:
        result.warnings.append(f"{path} is absent. To get it, export the model again.")
    if not (expected and is_there):
        return
    with export.folder.open(formats.MODEL_JSON) as stream:
        found = sources.load_json(stream, path)
    for key in "modelTopology", "weightsManifest":
        if not isinstance(found, dict) or found.get(key) != expected[key]:
            result.problems.append(f"{path} has another {key} than its source gives.")
