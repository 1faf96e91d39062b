"""The options of ``shardwright weights``."""

from typing import Annotated, Literal

from shardwright.core.options import ANY_CASE, ONE_OR_MORE, Location, Settings, option

Dtype = Literal["float32", "float16", "uint8", "keep"]
FormatName = Literal["buffer", "safetensors", "tfjs"]


class WeightsSettings(Settings):
    """The options of ``shardwright weights``."""

    inputs: Annotated[tuple[Location, ...], ONE_OR_MORE] = option(
        ..., "FILE", ".h5, .hdf5, .keras or .weights.json files, or folders or globs", min_length=1
    )
    output: Location | None = option(
        None, "DIR", "the folder to write to (default: beside each input)"
    )
    format: Annotated[FormatName, ANY_CASE] = option(
        "buffer", "buffer|safetensors|tfjs", "what to write"
    )
    dtype: Annotated[Dtype, ANY_CASE] = option(
        "float32",
        "float32|float16|uint8|keep",
        "cast every tensor to this type, quantize it to uint8, or keep its own",
    )
    architecture: Location | None = option(
        None, "FILE", "what model.to_json() gives, for a file that holds only weights"
    )
    workers: int | None = option(
        None, "N", "local worker processes, one a file at most (default: every core)", ge=1, le=1024
    )
