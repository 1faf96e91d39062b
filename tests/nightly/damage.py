"""Ways to damage a stored file."""

import json
import shutil

from shardwright.dataset import versions
from shardwright.storage.disk import LocalFolder

WAYS = "changed", "cut", "emptied", "deleted"


def damage(path, way, chance):
    """In place, so that hard links share it. False if the content is still the same."""
    if way == "deleted":
        shutil.rmtree(path) if path.is_dir() else path.unlink()
        return True
    before = path.read_bytes()
    after = bytearray(before[: {"cut": chance.randrange(len(before) or 1), "emptied": 0}.get(way)])
    if way == "changed":
        after = after or bytearray(1)
        after[chance.randrange(len(after))] ^= chance.choice([1, 1, 2, 32, 128])
    path.write_bytes(after)
    return not is_same(path.name, before, after)


def is_same(name, before, after):
    """A file that holds its own checksum may be reformatted."""
    try:
        has_own = name.endswith(".json") and "statistics" not in name
        return before == after or (has_own and json.loads(before) == json.loads(after))
    except ValueError:
        return False


def kept_beside_versions(root):
    """What ``.shardwright/`` holds between two nights."""
    in_use = versions.read(LocalFolder(str(root))).in_use
    copies = {f"{v}.{name}.json" for v in in_use for name in ("manifest", "feature_statistics")}
    return {"checks.json", "current.copy.json", "digests.json", *copies} if in_use else set()
