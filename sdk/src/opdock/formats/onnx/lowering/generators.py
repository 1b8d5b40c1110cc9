"""Operators that make a tensor from a description."""

import math

import numpy as np

from opdock.formats.onnx.lowering.table import lowers
from opdock.formats.onnx.lowering.writer import OnnxWriter
from opdock.formats.writer import Writer
from opdock.ir import Array, DType, Operand
from opdock.ops.checks import checked_axis, require, require_rank


@lowers("ConstantOfShape")
def constant_of_shape(g: Writer, shape: Operand, *, value: Array | None = None) -> Operand:
    fill = np.zeros((), np.float32) if value is None else value.reshape(())
    return g.full(g.integers(shape), fill, fill.dtype)


@lowers("Range")
def range_(
    g: Writer, start: Operand, limit: Operand, delta: Operand, *, stash_type: int = 1
) -> Operand:
    if any(x.data is None for x in (start, limit, delta)):
        return g.counted(start, limit, delta)
    first, last, step = (g.number(x) for x in (start, limit, delta))
    require(step != 0, "the step is zero")
    is_real = start.dtype.kind == "f"
    count = max(math.ceil((last - first) / step) if is_real else -((first - last) // step), 0)
    g.reserve([count])
    return g.constant(first + np.arange(count) * step, start.dtype)


@lowers("EyeLike")
def eye_like(g: Writer, x: Operand, *, dtype: DType | None = None, k: int = 0) -> Operand:
    require_rank(x, 2, "input")
    diagonal = g.sub(g.positions(x.shape[1], 1, 2), g.positions(x.shape[0], 0, 2))
    return g.cast(g.equal(diagonal, k), x.dtype if dtype is None else dtype)


@lowers("OneHot")
def one_hot(
    g: OnnxWriter, indices: Operand, depth: Operand, values: Operand, *, axis: int = -1
) -> Operand:
    require(values.shape == (2,), f"{values} is not a pair of values")
    count = g.integer(depth) if depth.dtype.kind in "iu" else int(g.number(depth))
    axis = checked_axis(axis, indices.rank + 1)
    chosen = g.unsqueeze(g.cast(indices, np.int64), axis)
    if g.opset >= 11:
        chosen = g.where(g.less(chosen, 0), g.add(chosen, count), chosen)
    is_hot = g.equal(chosen, g.positions(count, axis, chosen.rank))
    return g.where(is_hot, g.pick(values, 0, 1), g.pick(values, 0, 0))
