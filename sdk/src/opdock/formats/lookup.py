"""Looking values up in a constant map, as encoders and vocabularies do."""

from __future__ import annotations

from typing import Any

import numpy as np

from opdock import ops
from opdock.formats.writer import Writer
from opdock.ir import Array, Operand
from opdock.ops.checks import require

_ENTRIES_FOR_A_KEY = 8
"""Integer keys get a table with an entry for each value in their range, if it is this dense."""


def looked_up(g: Writer, x: Operand, keys: Array, values: Array, default: Any) -> Operand:
    """The value of each element of `x`, or `default`. Of equal keys, the first counts."""
    require(keys.ndim == 1 and keys.shape == values.shape, "the keys and values differ in number")
    require(keys.dtype == x.dtype, f"{x} cannot be looked up among keys of {keys.dtype}")
    if not keys.size:
        return g.full(x.shape, default, values.dtype)
    keys, firsts = np.unique(keys, return_index=True)
    values, missing = values[firsts], np.array([default], values.dtype)
    if keys.dtype.kind == "i":
        low, high = int(keys[0]), int(keys[-1])
        if high - low < _ENTRIES_FOR_A_KEY * keys.size + 64 and max(-low, high) < 2**30:
            table = missing.repeat(high - low + 3)  # with an entry for each side of the range
            table[keys.astype(np.int64) - low + 1] = values
            clipped = g.op(ops.Clip(low - 1, high + 1), g.cast(x, np.int64))
            return g.op(ops.Gather(), g.constant(table), g.sub(clipped, low - 1))
    places = _searched(g, x, keys)
    is_found = g.equal(g.op(ops.Gather(), g.constant(keys), places), x)
    found = g.where(is_found, g.op(ops.Gather(), g.constant(values), places), missing[0])
    if np.isnan(keys[-1]):  # NaN sorts last, and as a key it matches NaN
        return g.where(g.equal(x, x), found, values[-1])
    return found


def _searched(g: Writer, x: Operand, keys: Array) -> Operand:
    """By bisection, the place of the last sorted key that is not greater, or else 0."""
    table, places, count = g.constant(keys), g.full(x.shape, 0, np.int32), keys.size
    while half := count // 2:
        middle = g.add(places, half)
        is_past = g.binary(ops.LessEqual(), g.op(ops.Gather(), table, middle), x)
        places, count = g.where(is_past, middle, places), count - half
    return places
