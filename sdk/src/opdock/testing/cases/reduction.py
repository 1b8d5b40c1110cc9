"""Reductions and running sums."""

import math
from collections.abc import Sequence

from opdock import ops
from opdock.ir import Axes, Operand, Shape
from opdock.testing.cases.catalog import cases_of
from opdock.testing.cases.sketch import Sketch
from opdock.testing.cases.values import NUMBERS, ORDERED, Values

_COUNT = 32
_RANKS = (1, 2, 3, 4, 4, 4, 4, 5)
_AXES = ((-1,), (0,), (1,), (2,), (1, 2), (1, 2), (2, 3), (0, 2), (1, 3), (0, 1, 2, 3, 4), ())
# Small integers: a mean's sum must not wrap around, whatever type a backend sums in.
_SUMMED = Values(patterns=("ties",), whole=(-5, 5))
_AVERAGED = Values(patterns=("ties", "high", "high"), whole=(-5, 5))
_FACTORS = Values(-1.5, 1.5, (), whole=(-2, 2), is_domain=True)
_MOST_FACTORS = 24
# Global pooling in both layouts, rows of a transformer, and a long sum each way.
_REAL_REDUCTIONS = (
    *(((1, 7, 7, 1283), (1, 2)), ((1, 1283, 7, 7), (2, 3))),
    *(((1, 65, 65, 16), (1, 2)), ((1, 16, 65, 65), (2, 3))),
    *(((1, 77, 768), (2,)), ((1, 291, 384), (1,)), ((2, 70_001), (1,)), ((70_001, 2), (0,))),
)


def _shape_and_axes(case: Sketch) -> tuple[Shape, Axes]:
    if real := case.real_size(_REAL_REDUCTIONS):
        return real
    shape = case.shape(_RANKS)
    return shape, tuple(sorted({axis % len(shape) for axis in case.pick("axes", _AXES)}))


def _sum_of(count: int) -> Values:
    reach = 2 * math.sqrt(max(count, 1))
    return Values(-reach, reach)


@cases_of("Mean", "Sum", types=NUMBERS, count=_COUNT)
def total(case: Sketch) -> Sequence[Operand]:
    shape, axes = _shape_and_axes(case)
    if case.op == "Mean":  # the mean of nothing is not defined
        shape = tuple(size or int(axis in axes) for axis, size in enumerate(shape))
    count = math.prod(shape[axis] for axis in axes) if case.op == "Sum" else 1
    # Only where the sum is exact: a plain running sum of many floats of one sign drifts.
    x = case.tensor("x", shape, _AVERAGED if case.op == "Mean" and case.is_quantized else _SUMMED)
    return case.add(case.attrs(axes), x, quantization=case.result(x, _sum_of(count)))


@cases_of("ReduceProd", types=NUMBERS, count=_COUNT)
def product(case: Sketch) -> Sequence[Operand]:
    shape, axes = _shape_and_axes(case)
    sizes = list(shape)
    for axis in axes:
        if math.prod(sizes[each] for each in axes) > _MOST_FACTORS:
            sizes[axis] = min(sizes[axis], 2)
    x = case.tensor("x", tuple(sizes), _FACTORS)
    return case.add(ops.ReduceProd(axes), x, quantization=case.result(x))


@cases_of("ReduceMax", "ReduceMin", types=(*NUMBERS, "bool"), count=_COUNT)
def extreme(case: Sketch) -> Sequence[Operand]:
    shape, axes = _shape_and_axes(case)
    return case.add(case.attrs(axes), case.tensor("x", shape, ORDERED))


@cases_of("CumSum", types=NUMBERS, count=24)
def running_sum(case: Sketch) -> Sequence[Operand]:
    shape = tuple(min(size, 130) for size in case.shape(_RANKS))
    attrs = ops.CumSum(case.axis(len(shape)), case.flag("exclusive"), case.flag("reverse"))
    x = case.tensor("x", shape, _SUMMED)
    return case.add(attrs, x, quantization=case.result(x, _sum_of(shape[attrs.axis])))


@cases_of("CumProd", types=NUMBERS, count=24)
def running_product(case: Sketch) -> Sequence[Operand]:
    shape = tuple(min(size, _MOST_FACTORS) for size in case.shape(_RANKS))
    attrs = ops.CumProd(case.axis(len(shape)), case.flag("exclusive"), case.flag("reverse"))
    x = case.tensor("x", shape, _FACTORS)
    return case.add(attrs, x, quantization=case.result(x))
