"""Reductions, running totals and the search for extremes."""

import math
from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from opdock import ops
from opdock.formats.onnx.lowering.table import Lower, lowers
from opdock.formats.writer import Writer
from opdock.ir import Axes, Operand
from opdock.ops.checks import require
from opdock.ops.reduction import Reduction

_Reduce: TypeAlias = Callable[[Writer, Operand, Axes], Operand]
"""Keeps the axes that it reduces."""


def powers(g: Writer, x: Operand, p: float) -> Operand:
    """|x| ** p, in a type that is wide enough to add them up in."""
    require(p > 0, f"p must be positive, not {p}")
    x = g.in_floats(x)
    if p == 2:
        return g.mul(x, x)
    magnitude = g.op(ops.Abs(), x)
    return magnitude if p == 1 else g.binary(ops.Pow(), magnitude, p)


def norm_of_total(g: Writer, total: Operand, p: float) -> Operand:
    if p == 1:
        return total
    return g.op(ops.Sqrt(), total) if p == 2 else g.binary(ops.Pow(), total, 1 / p)


def norm(g: Writer, x: Operand, axes: Axes, p: float) -> Operand:
    return g.cast(norm_of_total(g, _sum(g, powers(g, x, p), axes), p), x.dtype)


def _plainly(kind: type[Reduction], g: Writer, x: Operand, axes: Axes) -> Operand:
    return g.op(kind(axes), x) if axes else x


_sum = partial(_plainly, ops.Sum)


def _log_sum(g: Writer, x: Operand, axes: Axes) -> Operand:
    return g.cast(g.op(ops.Log(), _sum(g, g.in_floats(x), axes)), x.dtype)


def _log_sum_exp(g: Writer, x: Operand, axes: Axes) -> Operand:
    real = g.in_floats(x)
    top = _plainly(ops.ReduceMax, g, real, axes)
    top = g.where(g.less(g.op(ops.Abs(), top), math.inf), top, 0)
    return g.cast(g.add(_log_sum(g, g.op(ops.Exp(), g.sub(real, top)), axes), top), x.dtype)


def _reducing(reduce: _Reduce) -> Lower:
    def lower(
        g: Writer,
        x: Operand,
        axes: Operand | None = None,
        *,
        keepdims: int = 1,
        noop_with_empty_axes: int = 0,
    ) -> Operand:
        chosen = tuple(g.integers(axes)) if axes else ()
        if not chosen and not noop_with_empty_axes:
            chosen = tuple(range(x.rank))
        y = reduce(g, x, chosen)
        return y if keepdims else g.squeeze(y, *chosen)

    return lower


_REDUCTIONS: dict[str, _Reduce] = {
    "ReduceL1": lambda g, x, axes: _sum(g, g.op(ops.Abs(), x), axes),
    "ReduceL2": partial(norm, p=2),
    "ReduceLogSum": _log_sum,
    "ReduceLogSumExp": _log_sum_exp,
    "ReduceMax": partial(_plainly, ops.ReduceMax),
    "ReduceMean": partial(_plainly, ops.Mean),
    "ReduceMin": partial(_plainly, ops.ReduceMin),
    "ReduceProd": partial(_plainly, ops.ReduceProd),
    "ReduceSum": _sum,
    "ReduceSumSquare": lambda g, x, axes: _sum(g, g.mul(x, x), axes),
}
for _name, _reduce in _REDUCTIONS.items():
    lowers(_name)(_reducing(_reduce))


def _finding(kind: type[ops.ArgMax | ops.ArgMin]) -> Lower:
    def lower(
        g: Writer, x: Operand, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
    ) -> Operand:
        found = g.op(kind(axis, last=bool(select_last_index)), x)
        return found if keepdims else g.squeeze(found, axis)

    return lower


lowers("ArgMax")(_finding(ops.ArgMax))
lowers("ArgMin")(_finding(ops.ArgMin))


@lowers("CumSum")
def cumsum(
    g: Writer, x: Operand, axis: Operand, *, exclusive: int = 0, reverse: int = 0
) -> Operand:
    return g.op(ops.CumSum(g.integer(axis), bool(exclusive), bool(reverse)), x)


@lowers("CumProd")
def cumprod(
    g: Writer, x: Operand, axis: Operand, *, exclusive: int = 0, reverse: int = 0
) -> Operand:
    return g.op(ops.CumProd(g.integer(axis), bool(exclusive), bool(reverse)), x)
