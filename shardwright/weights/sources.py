"""Opens a model, whether it is one HDF5 file, a ``.keras`` archive or an index of shards."""

import contextlib
import dataclasses
import json
import lzma
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any

from shardwright.core import wording
from shardwright.core.errors import ShardwrightError, UsageError
from shardwright.storage.folders import Folder, absolute, is_remote
from shardwright.weights import (
    hdf5,
    hdf5_process,
    listed_layouts,
    matching,
    nested_layout,
    omissions,
    roles,
)
from shardwright.weights.architecture import Architecture, ArchitectureError, parse
from shardwright.weights.models import Model

FolderAt = Callable[[str], Folder]

MAX_JSON_BYTES = 32 * 10**6
# All of a model's shards are open at the same time.
MAX_SHARDS = 200
# Guards against zip bombs. Keras does not compress its archives, and real weights shrink only to
# about nine tenths.
MAX_UNPACKING_RATIO = 200
_WEIGHTS_MEMBER = "model.weights.h5"
_ZIP_ERRORS = (zipfile.BadZipFile, EOFError, RuntimeError, ValueError, zlib.error, lzma.LZMAError)
_COPY = 1024 * 1024
_ONE_SHARD = "this is one shard of a model. For all of it, name {}."
_TOO_LARGE = f"it has more than {wording.size(MAX_JSON_BYTES)}, which is the limit"


@dataclasses.dataclass
class _Contents:
    """What a model's file holds. Its config and the version of Keras are as they were saved."""

    files: list[hdf5.File] = dataclasses.field(default_factory=list)
    config: str | bytes | None = None
    is_config_too_large: bool = False
    keras_version: str | None = None
    backend: str | None = None
    assets: list[str] = dataclasses.field(default_factory=list)


@contextlib.contextmanager
def opened(location: str, folder_at: FolderAt, architecture: str | None = None) -> Iterator[Model]:
    """Opens a model, detecting its format from the content. Read it inside the ``with`` block.

    ``architecture`` names a file whose config takes the place of the model's, but changes no names.
    """
    given = read_architecture(architecture, folder_at) if architecture else None
    folder, name = place(location, folder_at)
    with contextlib.ExitStack() as stack:
        contents = _contents(folder, name, stack)
        index = _index_beside(folder, name)
        try:
            model = _model(contents, folder.path(name), given)
        except ShardwrightError:
            if index:  # It starts in the middle of a layer, or has only the optimizer.
                raise ShardwrightError(f"{folder.path(name)}: {_ONE_SHARD.format(index)}") from None
            raise
        if index:
            model.warnings.append(_ONE_SHARD.format(index))
        yield model


def place(location: str, folder_at: FolderAt) -> tuple[Folder, str]:
    """A file's folder and its name there."""
    parent, _, name = absolute(location).rpartition("/")
    return folder_at(parent or "/"), name


def read_architecture(location: str, folder_at: FolderAt) -> Architecture:
    """The file that ``--architecture`` names."""
    folder, name = place(location, folder_at)
    advice = "Give --architecture a file with the text of model.to_json()."
    try:
        with folder.open(name) as stream:
            return parse(_config(stream.read(MAX_JSON_BYTES + 1)))
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
        raise UsageError(f"{location}: no such file. {advice}") from None
    except ArchitectureError as error:
        raise ShardwrightError(f"{location}: not an architecture: {error}. {advice}") from None


def _contents(folder: Folder, name: str, stack: contextlib.ExitStack) -> _Contents:
    location, contents = folder.path(name), _Contents()
    stream = _seekable(folder, name, stack)
    library = stack.enter_context(hdf5_process.borrowed())
    head = stream.read(64)
    stream.seek(0)
    if head.startswith(b"version https://git-lfs"):
        raise ShardwrightError(f"{location}: a Git LFS pointer, not HDF5. Run git lfs pull.")
    if head.startswith(b"PK"):
        stream = _unpack(stream, location, contents, stack)
        contents.files = [hdf5.File(stream.fileno(), location, library)]
    elif head.lstrip().startswith(b"{") or (name.endswith(".json") and b"HDF" not in head):
        contents.files = _shards(folder, load_json(stream, location), location, library, stack)
    else:
        contents.files = [file := hdf5.File(stream.fileno(), location, library)]
        contents.config, contents.keras_version, contents.backend = (
            None if (value := file.attribute("", name)) is None else hdf5.text(value)
            for name in ("model_config", "keras_version", "backend")
        )
    return contents


def _model(contents: _Contents, location: str, given: Architecture | None) -> Model:
    files, own, fault = contents.files, None, None
    try:
        if contents.is_config_too_large:
            raise ArchitectureError(_TOO_LARGE)
        if contents.config is not None:
            own = parse(_config(contents.config), contents.keras_version, contents.backend)
    except ArchitectureError as error:
        fault = f"its config cannot be read: {error}"
    listed = listed_layouts.find(files[0])
    model = listed or nested_layout.find(files, own.model if own else None)
    model.warn_of_others(stored for file in files for stored in file.tensors.values())
    if not model.weights:
        raise ShardwrightError(
            f"{location}: holds no Keras weights. "
            "Name a file that model.save() or model.save_weights() wrote for a built model."
        )
    if fault and not listed:
        model.warnings.append(f"{fault}. So its layers may have their groups' names.")
    if given and contents.backend:
        given = dataclasses.replace(given, backend=contents.backend)
    model.architecture, model.architecture_fault = given or own, None if given else fault
    if model.architecture:
        match = matching.in_listed_layout if listed else matching.in_nested_layout
        model.matches = match(model.architecture.model, model.weights)
    for layer, weights in model.matches.items():
        for role, weight in zip(roles.of(layer), weights, strict=True):
            weight.role = role.name
    if given and not model.matches:
        model.warnings.append("no layer of --architecture has any of these weights.")
    groups = (group for file in files for group in file.groups)
    model.warnings += omissions.warnings(model.architecture, groups, contents.assets)
    return model


def _config(text: str | bytes) -> Any:
    if len(text) > MAX_JSON_BYTES:
        raise ArchitectureError(_TOO_LARGE)
    try:
        config = json.loads(text)
        # to_json() gives text, which json.dump then wraps once more.
        return json.loads(config) if isinstance(config, str) else config
    except (ValueError, RecursionError):
        raise ArchitectureError("it is not valid JSON") from None


def _index_beside(folder: Folder, name: str) -> str | None:
    """The name of the index that lists this file as a shard, if Keras has put one beside it."""
    shard = re.fullmatch(r"(.*)_[0-9]{5}\.weights\.h5", name, re.DOTALL)
    if not shard or (index := f"{shard[1]}.weights.json") not in folder.list():
        return None
    return index if name in shards_listed(folder, index) else None


def shards_listed(folder: Folder, name: str) -> list[str]:
    """The names in the index ``name``. Empty if it is not a sound index."""
    with contextlib.suppress(ShardwrightError), folder.open(name) as stream:
        return list(_groups_by_shard(load_json(stream, name), name))
    return []


def _seekable(folder: Folder, name: str, stack: contextlib.ExitStack) -> IO[bytes]:
    """Opens a file, or a local copy of a remote one: HDF5's many seeks are slow in a bucket."""
    stream = stack.enter_context(folder.open(name))
    return _copied(stream, stack) if is_remote(folder.location) else stream


def _copied(stream: IO[bytes], stack: contextlib.ExitStack) -> IO[bytes]:
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(stream, copy, _COPY)
    copy.seek(0)
    return copy


def load_json(stream: IO[bytes], location: str) -> Any:
    if len(content := stream.read(MAX_JSON_BYTES + 1)) > MAX_JSON_BYTES:
        limit = wording.size(MAX_JSON_BYTES)
        raise ShardwrightError(f"{location}: JSON of more than {limit}, which is the limit.")
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        raise ShardwrightError(
            f"{location}: not valid JSON ({error}). Copy or save it again."
        ) from None


def _unpack(
    stream: IO[bytes], location: str, contents: _Contents, stack: contextlib.ExitStack
) -> IO[bytes]:
    """Gives the weights, and notes the rest. Reading a member to its end tests its checksum."""
    try:
        with zipfile.ZipFile(stream) as archive:
            members = {member.filename: member for member in archive.infolist()}
            if not (weights := members.get(_WEIGHTS_MEMBER)):
                raise ShardwrightError(
                    f"{location}: a zip archive without {_WEIGHTS_MEMBER}. "
                    "Name a .keras file that model.save() wrote."
                )
            if weights.file_size > MAX_UNPACKING_RATIO * stream.seek(0, 2):
                raise ShardwrightError(
                    f"{location}: unpacks to more than {MAX_UNPACKING_RATIO} times its size, "
                    f"which is the limit. Unzip it, and name its {_WEIGHTS_MEMBER}."
                )
            if config := members.get("config.json"):  # It can be huge, with a vocabulary in it.
                contents.is_config_too_large = config.file_size > MAX_JSON_BYTES
                contents.config = None if contents.is_config_too_large else archive.read(config)
            if "metadata.json" in members:
                with archive.open("metadata.json") as member:
                    version = re.search(rb'"keras_version": *"([ -!#-~]+)"', member.read(_COPY))
                contents.keras_version = version[1].decode() if version else None
            contents.assets = [
                name
                for name, member in members.items()
                if name.startswith("assets") and member.file_size
            ]
            with archive.open(weights) as member:
                return _copied(member, stack)
    except _ZIP_ERRORS as error:
        raise ShardwrightError(
            f"{location}: the archive is damaged or cut short ({error}). Copy or save it again."
        ) from None


def _groups_by_shard(index: Any, location: str) -> dict[str, list[str]]:
    """From each shard's name to the groups that the index says are in it."""
    listed = index.get("weight_map") if isinstance(index, dict) else None
    if not isinstance(listed, dict) or not listed:
        raise ShardwrightError(
            f"{location}: JSON with no weight_map, so it holds no weights. "
            "Name a .h5, .hdf5, .keras or .weights.json file that Keras saved."
        )
    groups: dict[str, list[str]] = {}
    for group, names in listed.items():
        for name in names if isinstance(names, list) and names else [names]:
            if not isinstance(name, str) or not name.isprintable() or set(name) & set("/\\"):
                raise ShardwrightError(
                    f"{location}: the shard of {group} is {name!r}, which is not a file name. "
                    "Shards must lie beside their index."
                )
            groups.setdefault(name, []).append(group.strip("/"))
    if len(groups) > MAX_SHARDS:
        raise ShardwrightError(
            f"{location}: more than {MAX_SHARDS} shards, which is the limit. "
            "Save the model with a larger max_shard_size."
        )
    return dict(sorted(groups.items()))


def _shards(
    folder: Folder,
    index: Any,
    location: str,
    library: hdf5_process.Process,
    stack: contextlib.ExitStack,
) -> list[hdf5.File]:
    files = []
    for name, groups in _groups_by_shard(index, location).items():
        try:
            file = hdf5.File(_seekable(folder, name, stack).fileno(), folder.path(name), library)
        except (FileNotFoundError, IsADirectoryError):
            raise ShardwrightError(
                f"{location}: its shard {name} is missing. Put it beside the index."
            ) from None
        filled = {path.rpartition("/")[0] for path in file.tensors}
        if absent := [group for group in groups if group not in filled]:
            raise file.error(f"lacks {wording.some(absent)}, which the index says it holds")
        files.append(file)
    _check_total(index, [stored for file in files for stored in file.tensors.values()], location)
    return files


def _check_total(index: Any, tensors: list[hdf5.Stored], location: str) -> None:
    """Checks the index's ``total_size``: nothing else shows that a layer lacks its last tensors."""
    sizes = [t.length * t.dtype.itemsize for t in tensors if t.dtype is not None]
    match index:
        case {"metadata": {"total_size": int(total) | float(total)}}:
            if len(sizes) == len(tensors) and sum(sizes) < total:
                raise ShardwrightError(
                    f"{location}: its shards hold {sum(sizes):,} bytes of tensors, "
                    f"not {total:,.0f}. Copy or save the model again."
                )
