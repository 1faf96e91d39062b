"""Opens a model, whether it is one HDF5 file, a ``.keras`` archive or an index of shards."""

import contextlib
import json
import lzma
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO, Any

from shardwright.core import wording
from shardwright.core.errors import ShardwrightError
from shardwright.storage.folders import Folder, is_remote
from shardwright.weights import hdf5, hdf5_process, listed_layouts, nested_layout
from shardwright.weights.models import Model

MAX_JSON_BYTES = 32 * 10**6
# All of a model's shards are open at the same time.
MAX_SHARDS = 200
# Guards against zip bombs. Keras does not compress its archives, and real weights shrink only to
# about nine tenths.
MAX_UNPACKING_RATIO = 200
_WEIGHTS_MEMBER, _CONFIG_MEMBER = "model.weights.h5", "config.json"
_ZIP_ERRORS = (zipfile.BadZipFile, EOFError, RuntimeError, ValueError, zlib.error, lzma.LZMAError)
_COPY = 1024 * 1024


@contextlib.contextmanager
def opened(folder: Folder, name: str) -> Iterator[Model]:
    """Opens a model, detecting its format from the content. Read it inside the ``with`` block."""
    location = folder.path(name)
    with contextlib.ExitStack() as stack:
        stream = _seekable(folder, name, stack)
        library = stack.enter_context(hdf5_process.borrowed())
        head = stream.read(64)
        stream.seek(0)
        config = None
        if head.startswith(b"version https://git-lfs"):
            raise ShardwrightError(f"{location}: a Git LFS pointer, not HDF5. Run git lfs pull.")
        if head.startswith(b"PK"):
            stream, config = _unpack(stream, location, stack)
            files = [hdf5.File(stream.fileno(), location, library)]
        elif head.lstrip().startswith(b"{") or (name.endswith(".json") and b"HDF" not in head):
            files = _shards(folder, _json(stream, location), location, library, stack)
        else:
            files = [hdf5.File(stream.fileno(), location, library)]
        model = listed_layouts.find(files[0]) or nested_layout.find(files, config)
        model.warn_of_others(stored for file in files for stored in file.tensors.values())
        if not model.weights:
            raise ShardwrightError(
                f"{location}: holds no Keras weights. "
                "Name a file that model.save() or model.save_weights() wrote for a built model."
            )
        if (index := _index_of(name)) and index in folder.list():
            model.warnings.append(f"this is one shard of a model. For all of it, name {index}.")
        yield model


def _index_of(name: str) -> str | None:
    """The name of the index, if ``name`` is like those that Keras gives to shards."""
    shard = re.fullmatch(r"(.*)_[0-9]{5}\.weights\.h5", name, re.DOTALL)
    return f"{shard[1]}.weights.json" if shard else None


def shards_listed(folder: Folder, name: str) -> list[str]:
    """The names in the index ``name``. Empty if it is not a sound index."""
    with contextlib.suppress(ShardwrightError), folder.open(name) as stream:
        return list(_groups_by_shard(_json(stream, name), name))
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


def _json(stream: IO[bytes], location: str) -> Any:
    if len(content := stream.read(MAX_JSON_BYTES + 1)) > MAX_JSON_BYTES:
        limit = wording.size(MAX_JSON_BYTES)
        raise ShardwrightError(f"{location}: JSON of more than {limit}, which is the limit.")
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        raise ShardwrightError(
            f"{location}: not valid JSON ({error}). Copy or save it again."
        ) from None


def _unpack(stream: IO[bytes], location: str, stack: contextlib.ExitStack) -> tuple[IO[bytes], Any]:
    """The weights and the config. Reading a member to its end also tests its checksum."""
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
            config = None
            # A config can be huge, with a vocabulary in it, and is wanted only for names.
            if _CONFIG_MEMBER in members and members[_CONFIG_MEMBER].file_size <= MAX_JSON_BYTES:
                with archive.open(_CONFIG_MEMBER) as member:
                    config = _json(member, f"{location}, {_CONFIG_MEMBER}")
            with archive.open(weights) as member:
                return _copied(member, stack), config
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
