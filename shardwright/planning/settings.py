"""The options that all builds share, declared once for flags, recipes and transforms."""

from typing import Annotated, Any, Self

import pydantic
from pydantic import Field

from shardwright.core.errors import UsageError
from shardwright.core.options import (
    ANY_CASE,
    ONE_OR_MORE,
    Allowance,
    Input,
    Location,
    Query,
    Settings,
    Shares,
    option,
)
from shardwright.planning.step_settings import MapSettings, RowSettings, SplitByText
from shardwright.storage import Storage
from shardwright.tfrecord.compression import Compression

# These decide where and how a build runs, and not what it writes, so no manifest has them.
_CIRCUMSTANCES = {"inputs", "output", "overwrite", "temp_dir", "workers", "image_root"}
_CIRCUMSTANCES |= {"fresh", "stall_timeout"}


class InputSettings(RowSettings):
    """What is read, in any format."""

    inputs: Annotated[tuple[Input, ...], ONE_OR_MORE] = option(
        ..., "INPUT", "files, folders, globs or a mongodb:// address", min_length=1
    )
    collection: str | None = option(
        None, "NAME", "which collection of a mongodump or a database to read"
    )
    query: Query | None = option(None, "JSON", "read only these documents of a live collection")
    limit: int | None = option(None, "N", "read only the first N documents", ge=1)
    split_key: str | None = option(
        None, "PATH", "the field that decides the split (default: _id, or else the content)"
    )
    exact_split: bool = Field(
        default=False,
        description="find where each chunk starts by walking the file, not by guessing",
    )


class OutputSettings(Settings):
    """How a dataset is written."""

    output: Location = option(..., "DIR", "the folder to publish the dataset in")
    compression: Annotated[Compression, ANY_CASE] = option(
        "zlib", "zlib|gzip|none", "how shards are compressed"
    )
    shard_size: pydantic.ByteSize = option(
        "128MB", "SIZE", "the most that a shard holds, before compression", ge=1000
    )
    max_rejects: Allowance = option(
        "1%", "N|P%", "fail, and publish nothing, past this many rejects"
    )
    target: str | None = option(None, "FIELD", "the feature that a model is to predict")
    id: str | None = option(
        None, "FIELD", "a feature that names each record, and is no input of a model", min_length=1
    )
    drop_unlabelled: bool = Field(
        default=False, description="leave out the rows that have no value for --target"
    )
    split: Shares | None = option(
        None, "NAME=P,...", "divide the records, as in train=90,val=10, by a hash of --split-key"
    )
    split_by: SplitByText | None = option(
        None,
        "FIELD[:RULES]",
        "take the split from a field, or from bounds, as in 'date:train<2024-01-01,test'",
    )
    shuffle: bool = Field(default=False, description="put the records in a random order")
    seed: int = option(0, "N", "for another order under --shuffle")
    shards: int | None = option(None, "N", "write N even shards for each split", ge=1, le=100_000)
    dedupe: bool = Field(
        default=False, description="keep only the earliest of identical pictures, or rows"
    )
    classes: Location | None = option(
        None, "FILE|DIR", "a CSV file, or a dataset, that gives each label its class index"
    )
    tfds: bool = Field(
        default=False, description="write uncompressed shards that TensorFlow Datasets can open"
    )
    temp_dir: Location | None = option(
        None, "DIR", "for files that are needed only during the build (default: inside the output)"
    )
    overwrite: bool = Field(
        default=False, description="replace the dataset in DIR, once the new one is whole"
    )
    fresh: bool = Field(
        default=False, description="discard the work of an interrupted build, and do not resume it"
    )
    stall_timeout: float = option(
        300,
        "SECONDS",
        "end a local worker that is stuck on a record this long, or 0 for never",
        ge=0,
    )

    @pydantic.model_validator(mode="before")
    @classmethod
    def _tfds_is_uncompressed(cls, options: dict[str, Any]) -> dict[str, Any]:
        return {"compression": "none", **options} if options.get("tfds") else options

    @pydantic.model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.tfds and self.compression != "none":
            raise UsageError("TensorFlow Datasets reads no compressed shards: drop --compression.")
        if self.tfds and "all" in (self.split or ()):
            raise UsageError("TensorFlow Datasets keeps the name all for itself: rename the split.")
        if self.split and self.split_by:
            raise UsageError("give --split for shares, or --split-by for a field, but not both.")
        if self.id and self.id == self.target:
            raise UsageError(f"{self.id} cannot be both the --id and the --target.")
        if self.classes and not self.target:
            raise UsageError("--classes needs --target, the feature that holds the label.")
        if self.drop_unlabelled and not self.target:
            raise UsageError("--drop-unlabelled needs --target, the feature that holds the label.")
        return self

    @property
    def sorts(self) -> bool:
        """Whether all records must be seen, and sorted, before any shard is written."""
        return bool(self.shuffle or self.dedupe or self.shards)


class BuildSettings(OutputSettings, MapSettings, InputSettings):
    """What every command that writes a dataset takes."""

    workers: int | None = option(
        None, "N", "local worker processes (default: every usable core)", ge=1, le=1024
    )

    @pydantic.model_validator(mode="after")
    def _check_split_key(self) -> Self:
        check_split_key(self.split_key, bool(self.split or self.sample))
        return self

    def for_inputs(self, storage: Storage) -> Self:
        """With those defaults filled in that depend on what kind of input it is."""
        return self

    @property
    def reading(self) -> dict[str, Any]:
        """The arguments of the command's `Read`."""
        raise NotImplementedError

    @property
    def locations(self) -> list[str]:
        """Every place that workers read or write."""
        return [
            *self.inputs,
            *self.exclude,
            *self.join,
            self.output,
            *filter(None, [self.temp_dir]),
        ]


def check_split_key(split_key: str | None, has_splits: bool) -> None:
    if split_key and not has_splits:
        raise UsageError("--split-key needs --split, as in --split train=90,val=10.")


def check_stratify(settings: OutputSettings) -> None:
    if not (settings.split and settings.target):
        lacking = "--target, the label" if settings.split else "--split, as in train=90,val=10"
        raise UsageError(f"--stratify needs {lacking}.")


def recorded(settings: Settings) -> dict[str, Any]:
    """The options as the manifest has them."""
    return settings.model_dump(mode="json", exclude=_CIRCUMSTANCES)
