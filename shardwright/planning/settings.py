"""Every option of a build, declared once. The flags and the Python API both come from here."""

import difflib
import math
import os
import re
from collections.abc import Iterable
from typing import Annotated, Any, Self

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field

from shardwright.core.errors import UsageError
from shardwright.tfrecord.compression import Compression


def _path(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | os.PathLike) else value


def _lower(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


def _allowance(value: Any) -> str:
    text = str(value).replace(" ", "")
    share = re.fullmatch(r"[0-9]*\.?[0-9]+%", text) and float(text[:-1]) <= 100
    if not (share or re.fullmatch(r"[0-9]+", text)):
        raise ValueError("give a count such as 50, or a share up to 100% such as 0.5%")
    return text


def _shares(value: Any) -> Any:
    """``train=90,val=10`` as a mapping."""
    if not isinstance(value, str):
        return value
    pairs = [re.fullmatch(r"\s*(\w+)\s*[=:]\s*([0-9.]+)\s*%?\s*", p) for p in value.split(",")]
    shares = {pair[1]: pair[2] for pair in pairs if pair}
    if len(shares) != len(pairs):
        raise ValueError("give each split once, with its share, as in train=90,val=10")
    return shares


def _whole(shares: dict[str, float]) -> dict[str, float]:
    total = sum(shares.values())
    if not (math.isclose(total, 100) or math.isclose(total, 1)):
        raise ValueError(f"the shares add up to {total:g}, not to 100")
    if len(set(map(str.lower, shares))) < len(shares):
        raise ValueError("some file systems take names that differ only in case for one name")
    return {name: round(share * 100 / total, 9) for name, share in shares.items()}


ANY_CASE = BeforeValidator(_lower)
ONE_OR_MORE = BeforeValidator(_listed)
SplitName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_]{1,64}$")]
Shares = Annotated[
    dict[SplitName, pydantic.PositiveFloat], BeforeValidator(_shares), AfterValidator(_whole)
]
Allowance = Annotated[str, BeforeValidator(_allowance)]
Location = Annotated[str, BeforeValidator(_path), Field(min_length=1)]


def nearest(word: str, known: Iterable[str]) -> str:
    """A sentence to add to an error, if ``word`` is close to a known one."""
    near = difflib.get_close_matches(word, list(known), n=1)
    return f" Did you mean {near[0]}?" if near else ""


def allowed(allowance: str, total: float) -> float:
    """How many of ``total`` a count such as ``50``, or a share such as ``1%``, stands for."""
    return total * float(allowance[:-1]) / 100 if allowance.endswith("%") else int(allowance)


def option(default: Any, metavar: str, description: str, **limits: Any) -> Any:
    """A field whose flag takes a value."""
    extra: dict[str, Any] = {"metavar": metavar}
    return Field(default, description=description, json_schema_extra=extra, **limits)


class Settings(pydantic.BaseModel):
    """Options that raise `UsageError`, with the option's name, when one is wrong."""

    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, validate_default=True)

    def __init__(self, **options: Any) -> None:
        try:
            super().__init__(**options)
        except pydantic.ValidationError as error:
            problem = error.errors()[0]
            name = str(problem["loc"][0])
            if problem["type"] == "extra_forbidden":
                hint = nearest(name, type(self).model_fields)
                raise UsageError(f"{name} is not an option.{hint}") from None
            given = "" if problem["type"] == "missing" else f" {problem['input']!r}"
            cause = problem["msg"].removeprefix("Value error, ")
            if problem["type"] == "literal_error":
                cause += "." + nearest(str(problem["input"]), re.findall(r"'(.*?)'", cause))
            raise UsageError(f"--{name.replace('_', '-')}{given}: {cause}") from None


class SourceSettings(Settings):
    """What all reading takes, in a build or in a transform on its own."""

    collection: str | None = option(None, "NAME", "which collection of a mongodump to read")


class BuildSettings(SourceSettings):
    """What every job that writes a dataset takes."""

    inputs: Annotated[tuple[Location, ...], ONE_OR_MORE] = option(
        ..., "INPUT", "files, folders or globs", min_length=1
    )
    output: Location = option(..., "DIR", "the folder to publish the dataset in")
    compression: Annotated[Compression, ANY_CASE] = option(
        "zlib", "zlib|gzip|none", "how shards are compressed"
    )
    shard_size: pydantic.ByteSize = option(
        "128MB", "SIZE", "the most that a shard holds, before compression", ge=1000
    )
    limit: int | None = option(None, "N", "read only the first N documents", ge=1)
    workers: int | None = option(
        None, "N", "local worker processes (default: every usable core)", ge=1, le=1024
    )
    max_rejects: Allowance = option(
        "1%", "N|P%", "fail, and publish nothing, past this many rejects"
    )
    target: str | None = option(None, "FIELD", "the feature that a model is to predict")
    split: Shares | None = option(
        None, "NAME=P,...", "divide the records, as in train=90,val=10, by a hash of --split-key"
    )
    split_key: str | None = option(
        None, "PATH", "the field that decides the split (default: _id, or else the content)"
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
    exact_split: bool = Field(
        default=False,
        description="find where each range starts by walking the file, not by guessing",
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
        if self.split_key and not self.split:
            raise UsageError("--split-key needs --split, as in --split train=90,val=10.")
        if self.classes and not self.target:
            raise UsageError("--classes needs --target, the feature that holds the label.")
        return self

    @property
    def arranged(self) -> bool:
        """Whether all records must be seen before any shard is written."""
        return bool(self.shuffle or self.dedupe or self.shards)

    @property
    def named_features(self) -> list[str]:
        """Features that were asked for, and so deserve a warning if no record has them."""
        return []

    @property
    def suffixes(self) -> tuple[str, ...]:
        """How the names of inputs end, in a folder."""
        raise NotImplementedError

    @property
    def locations(self) -> list[str]:
        """Every place that workers read or write."""
        return [*self.inputs, self.output, *filter(None, [self.temp_dir])]
