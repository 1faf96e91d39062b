"""Reads the weights in Keras files and in their exports, without Keras or Beam."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shardwright.weights.reading import Tensor, WeightsWarning, read
    from shardwright.weights.verification import Comparison, verify

__all__ = ["Comparison", "Tensor", "WeightsWarning", "read", "verify"]


def __getattr__(name: str) -> Any:
    """Imports the readers on first use, since ``--help`` imports this package for its settings."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from shardwright.weights import reading, verification

    return getattr(reading if hasattr(reading, name) else verification, name)
