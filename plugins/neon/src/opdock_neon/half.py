"""The type float16, in which `conversions.py` holds tensors when that precision is asked for."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from opdock_neon.steps import Array

HALF = np.dtype(np.float16)
_LEAST_NORMAL, _LARGEST = 2.0**-14, 65504.0


def fits_half(constants: Array | Sequence[float] | float) -> bool:
    """Whether the largest finite one keeps its digits in float16."""
    sizes = np.abs(constants)
    largest = sizes.max(initial=0, where=np.isfinite(sizes))
    return bool(largest == 0 or _LEAST_NORMAL <= largest <= _LARGEST)
