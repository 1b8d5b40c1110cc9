"""Operators that make a tensor from a few values."""

import math

import numpy as np

from opdock import ops
from opdock.formats.tflite.lowering.table import builtin, custom
from opdock.formats.tflite.lowering.writer import TfliteWriter
from opdock.ir import Operand
from opdock.ir.sizes import symbols_in
from opdock.ops.checks import checked_axis, require


@builtin("BROADCAST_TO")
@custom("BroadcastTo")
def broadcast_to(g: TfliteWriter, x: Operand, shape: Operand) -> Operand:
    return g.expand(x, g.integers(shape))


@builtin("FILL")
def fill(g: TfliteWriter, shape: Operand, value: Operand) -> Operand:
    return g.expand(g.reshape(value, ()), g.integers(shape))


@builtin("TILE")
def tile(g: TfliteWriter, x: Operand, repeats: Operand) -> Operand:
    return g.op(ops.Tile(tuple(g.integers(repeats))), x)


@builtin("ZEROS_LIKE")
def zeros_like(g: TfliteWriter, x: Operand) -> Operand:
    quantization = g.output.quantization
    return g.full_view(x.shape, quantization.zero_points[0] if quantization else 0, x.dtype)


@builtin("RANGE")
def range_(g: TfliteWriter, start: Operand, limit: Operand, delta: Operand) -> Operand:
    read = g.number if start.dtype.kind == "f" else g.integer
    first, last, step = map(read, (start, limit, delta))
    leads_there = last >= first if step > 0 else last <= first
    require(step and leads_there, f"steps of {step} do not lead from {first} to {last}")
    if symbols_in(first, last, step):
        return g.counted(start, limit, delta)
    if start.dtype.kind == "f":
        with np.errstate(all="ignore"):
            count = math.ceil(start.dtype.type(last - first) / start.dtype.type(step))
    else:
        count = -((first - last) // step)
    g.reserve([count], start.dtype)
    steps = np.full(count, step, start.dtype)
    steps[:1] = first
    return g.constant(steps.cumsum(dtype=start.dtype))


@builtin("ONE_HOT", "OneHotOptions")
def one_hot(
    g: TfliteWriter, indices: Operand, depth: Operand, on: Operand, off: Operand
) -> Operand:
    axis = checked_axis(g.options.axis, indices.rank + 1)
    positions = g.positions(g.integer(depth), dtype=indices.dtype)
    positions = g.reshape(positions, positions.shape + (1,) * (indices.rank - axis))
    is_hot = g.equal(g.unsqueeze(g.plain(indices), axis), positions)
    on, off = (g.plain(g.reshape(value, ())) for value in (on, off))
    return g.where(is_hot, on, off)


def _on_diagonal(
    g: TfliteWriter, diagonal: Operand, rest: Operand, rows: int, columns: int
) -> Operand:
    """`diagonal` where row and column are equal, and `rest` elsewhere."""
    row = g.reshape(g.positions(rows, dtype=np.int32), (rows, 1))
    is_diagonal = g.equal(row, g.positions(columns, dtype=np.int32))
    diagonal = g.plain(g.unsqueeze(diagonal, -1))
    diagonal = g.pad(diagonal, {diagonal.rank - 2: (0, rows - diagonal.shape[-2])})
    return g.where(is_diagonal, diagonal, g.plain(rest))


@builtin("MATRIX_DIAG")
def matrix_diag(g: TfliteWriter, diagonal: Operand) -> Operand:
    require(diagonal.rank, "the diagonal must have an axis")
    size = diagonal.shape[-1]
    zero = diagonal.quantization.zero_point if diagonal.quantization else 0
    return _on_diagonal(g, diagonal, g.constant(zero, diagonal.dtype), size, size)


@builtin("MATRIX_SET_DIAG")
def matrix_set_diag(g: TfliteWriter, x: Operand, diagonal: Operand) -> Operand:
    fits = x.rank >= 2 and diagonal.shape == (*x.shape[:-2], min(x.shape[-2:]))
    require(fits, f"{diagonal} is not a diagonal of {x}")
    return _on_diagonal(g, diagonal, x, *x.shape[-2:])
