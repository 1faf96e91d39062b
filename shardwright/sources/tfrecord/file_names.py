"""What the name of a TFRecord file says."""

import contextlib
import posixpath
import re

from shardwright.sources.pictures.levels import SPLITS
from shardwright.storage import Storage
from shardwright.tfrecord import framing

SUFFIXES = (".tfrecord", ".tfrecords", ".tfrec", ".record", ".records")
_SUFFIX = "|".join(map(re.escape, SUFFIXES))
_COMPRESSED = r"(?:\.(?:gz|gzip|deflate|zlib|zz))?"
# A TensorFlow checkpoint is numbered as shards are: ckpt.data-00000-of-00001.
_NAME = re.compile(rf"(?:{_SUFFIX}|(?<!\.data)-\d+-of-\d+){_COMPRESSED}$", re.IGNORECASE)
# Such a name tells nothing, and TFX and Spark write it for TFRecords.
_ONLY_GZIP = re.compile(r"(?:^|/)(?!.*archive\.gz$)[^./]+\.gz$", re.IGNORECASE)
# As TensorFlow Datasets has it, mnist-test.tfrecord-00000-of-00001, or test-00000-of-00001.
_SPLIT_OF_A_SHARD = re.compile(
    r"(?:\w+-(?=\w+\.tfrecord-))?(\w{1,64})(?:\.tfrecord)?-\d+-of-\d+\b", re.ASCII
)


def is_named(path: str) -> bool:
    return bool(_NAME.search(path))


def may_be_data(path: str) -> bool:
    """Whether `is_data` can hold for it."""
    return is_named(path) or bool(_ONLY_GZIP.search(path))


def is_data(folder: str, name: str, storage: Storage) -> bool:
    """Whether a file in a folder is to be read. It is opened only if its name cannot tell."""
    with contextlib.suppress(OSError):  # Such as a broken link, which need not be data at all.
        return is_named(name) or (may_be_data(name) and has_records(f"{folder}/{name}", storage))
    return False


def has_records(path: str, storage: Storage) -> bool:
    with contextlib.closing(storage.open(path)) as stream:
        return framing.starts_with_record(stream)


def split_of(path: str) -> str | None:
    """The split that it is in, if it is a shard of a dataset."""
    found = _SPLIT_OF_A_SHARD.match(posixpath.basename(path))
    return found[1] if found else None


def is_usual_split(name: str) -> bool:
    return name.lower() in SPLITS
