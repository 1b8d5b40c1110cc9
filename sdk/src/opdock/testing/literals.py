"""Arrays and attributes as Python source."""

import dataclasses
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from opdock import ops
from opdock.ir import Array, Layout, Operator, PermuteFactor, Quantization

_LONGEST_PERIOD = 101
_MOST_CHANNELS_LISTED = 16


def array_literal(array: Array) -> str:
    flat, dtype = array.reshape(-1), repr(array.dtype.name)
    if not flat.size:
        return f"np.zeros({array.shape}, {dtype})"
    for period in range(1, min(_LONGEST_PERIOD, flat.size // 2) + 1):
        if flat[period:].tobytes() == flat[:-period].tobytes():
            return f"np.resize(np.array({_list(flat[:period])}, {dtype}), {array.shape})"
    values = f"np.array({_list(flat)}, {dtype})"
    return values if array.ndim == 1 else f"{values}.reshape({array.shape})"


def _list(items: Iterable[Any]) -> str:
    return f"[{', '.join(map(literal, items))}]"


def literal(value: Any) -> str:
    match value:
        case Operator():
            fields = dataclasses.fields(value)
            given = [f.name for f in fields if not _is_default(f, getattr(value, f.name))]
            options = (f"{name}={literal(getattr(value, name))}" for name in given)
            return f"ops.{value.name}({', '.join(options)})"
        case ops.Activation() | ops.Nonlinearity():
            return f"ops.{type(value).__name__}{literal(tuple(value))}"
        case Quantization(axis=None):
            return f"Quantization({literal(value.scales[0])}, {value.zero_point})"
        case Quantization():
            is_long = value.scales.size > _MOST_CHANNELS_LISTED
            vectors = map(array_literal if is_long else _list, (value.scales, value.zero_points))
            return f"Quantization({', '.join(vectors)}, {value.axis})"
        case PermuteFactor():
            return f"PermuteFactor({value.backend!r}, {literal(value.layout)})"
        case Layout():
            return repr(value.value)
        case np.dtype():
            return f"np.dtype({value.name!r})"
        case tuple():
            return f"({', '.join(map(literal, value))}{',' * (len(value) == 1)})"
        case list():
            return _list(value)
        case float() | np.floating() if math.isnan(value):
            return "np.nan"
        case float() | np.floating() if math.isinf(value):
            return "np.inf" if value > 0 else "-np.inf"
        case np.complexfloating():
            return f"complex({literal(value.real)}, {literal(value.imag)})"
        case np.generic():
            return str(value)  # the fewest digits that give the same value in its type
    return repr(value)


def _is_default(field: "dataclasses.Field[Any]", value: object) -> bool:
    return field.default is not dataclasses.MISSING and bool(value == field.default)
