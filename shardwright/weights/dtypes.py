"""The types that a tensor can have, by the names that each format gives them."""

from typing import Any

import numpy as np

# From NumPy's name to that of safetensors.
SAFETENSORS = {
    "bool": "BOOL",
    "bfloat16": "BF16",
    **{f"float{bits}": f"F{bits}" for bits in (16, 32, 64)},
    **{f"int{bits}": f"I{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"U{bits}" for bits in (8, 16, 32, 64)},
}


def named(name: str) -> np.dtype[Any]:
    """Raises `ValueError` for any other name than those above."""
    if name not in SAFETENSORS:
        raise ValueError(name)
    if name != "bfloat16":
        return np.dtype(name)
    import ml_dtypes  # Only here, since the import takes half a second.

    dtype: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
    return dtype
