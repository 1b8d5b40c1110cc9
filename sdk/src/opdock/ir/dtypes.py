"""The element types of the IR."""

from __future__ import annotations

from functools import cache
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]

_PLAIN_NAMES = (
    *("float16", "float32", "float64", "complex64", "complex128", "bool"),
    *("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
)
_QUANTIZED_NAMES = ("qint8", "quint8", "qint16", "quint16", "qint32", "qint64")

DTYPES: dict[DType, str] = {np.dtype(name): name for name in _PLAIN_NAMES}
"""Each storage type and its name. `dtype.name` is too slow to ask for every operand."""

TYPE_NAMES = (*_PLAIN_NAMES, *_QUANTIZED_NAMES)
"""What a kernel's `dtypes` may hold."""


@cache
def integer_range(dtype: DType) -> tuple[int, int]:
    """The least and the greatest value."""
    bounds = np.iinfo(dtype)
    return bounds.min, bounds.max
