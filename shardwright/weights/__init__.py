"""Reads the weights in Keras files, without Keras or Beam."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shardwright.weights.reading import Tensor, WeightsWarning, read

__all__ = ["Tensor", "WeightsWarning", "read"]


def __getattr__(name: str) -> Any:
    """Imports h5py only on first use, since ``--help`` imports this package for its settings."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from shardwright.weights import reading

    return getattr(reading, name)
