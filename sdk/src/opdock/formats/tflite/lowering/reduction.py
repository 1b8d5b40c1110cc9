"""Reductions, and what is computed along an axis."""

from opdock import ops
from opdock.formats.tflite.lowering.table import Lower, builtin
from opdock.formats.tflite.lowering.writer import TfliteWriter
from opdock.ir import Operand
from opdock.ops.checks import require
from opdock.ops.reduction import Reduction

_REDUCTIONS: dict[str, type[Reduction]] = {
    "MEAN": ops.Mean,
    "SUM": ops.Sum,
    "REDUCE_PROD": ops.ReduceProd,
    "REDUCE_MAX": ops.ReduceMax,
    "REDUCE_MIN": ops.ReduceMin,
    "REDUCE_ANY": ops.ReduceMax,
    "REDUCE_ALL": ops.ReduceMin,
}


def reduced(
    g: TfliteWriter, kind: type[Reduction], x: Operand, axes: Operand, *, keep: bool
) -> Operand:
    attrs = kind(tuple(g.integers(axes) if x.rank else [])).normalized(x)
    result = g.emit(attrs, x)
    kept = (size for axis, size in enumerate(x.shape) if axis not in attrs.axes)
    return result if keep else g.reshape(result, kept)


def _reduction(kind: type[Reduction]) -> Lower:
    return lambda g, x, axes: reduced(g, kind, x, axes, keep=g.options.keep_dims)


for _name, _kind in _REDUCTIONS.items():
    builtin(_name, "ReducerOptions")(_reduction(_kind))


@builtin("CUMSUM", "CumsumOptions")
def cumsum(g: TfliteWriter, x: Operand, axis: Operand) -> Operand:
    attrs = ops.CumSum(g.integer(axis), g.options.exclusive, g.options.reverse)
    return g.emit(attrs, x)


@builtin("RFFT2D")
def rfft2d(g: TfliteWriter, x: Operand, lengths: Operand) -> Operand:
    require(lengths.shape == (2,), f"there must be two lengths, not {lengths}")
    return g.op(ops.Rfft(tuple(g.integers(lengths))), x)
