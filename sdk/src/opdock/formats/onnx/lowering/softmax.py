"""Softmax, LogSoftmax and Hardmax."""

import math
from collections.abc import Callable

import numpy as np

from opdock import ops
from opdock.formats.onnx.lowering.table import Lower, lowers
from opdock.formats.onnx.lowering.writer import OnnxWriter
from opdock.formats.writer import Writer
from opdock.ir import Operand
from opdock.ir.sizes import same
from opdock.ops.checks import checked_axis


def _softmax(g: Writer, x: Operand, axis: int) -> Operand:
    if x.dtype != np.float16 or x.shape[axis] > np.finfo(np.float16).max.item():
        return g.op(ops.Softmax(axis), x)
    # ONNX defines it by these steps, and in float16 the rounding of each shows in the result.
    powers = g.op(ops.Exp(), g.sub(x, g.op(ops.ReduceMax((axis,)), x)))
    return g.div(powers, g.op(ops.Sum((axis,)), powers))


def _hardmax(g: Writer, x: Operand, axis: int) -> Operand:
    chosen = g.op(ops.ArgMax(axis), x)
    g.builder.skip_name(2)  # an Equal and a Cast once followed
    with g.builder.unnumbered():
        zeros, ones = g.full(x.shape, 0, x.dtype), g.full(chosen.shape, 1, x.dtype)
        return g.op(ops.ScatterElements(axis), zeros, chosen, ones)


def _over_classes(apply: Callable[[Writer, Operand, int], Operand]) -> Lower:
    def lower(g: OnnxWriter, x: Operand, *, axis: int | None = None) -> Operand:
        is_flattened = g.opset < 13  # then the classes are all the axes from `axis` on
        if axis is None:
            axis = 1 if is_flattened else -1
        axis = checked_axis(axis, x.rank)
        if not is_flattened or same(math.prod(x.shape[axis + 1 :]), 1):
            return apply(g, x, axis)
        rows = g.reshape(x, (math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))
        return g.reshape(apply(g, rows, 1), x.shape)

    return lower


lowers("Softmax")(_over_classes(_softmax))
lowers("LogSoftmax")(_over_classes(lambda g, x, axis: g.op(ops.LogSoftmax(axis), x)))
lowers("Hardmax")(_over_classes(_hardmax))
