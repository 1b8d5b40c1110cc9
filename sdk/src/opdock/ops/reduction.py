"""Reductions, whose axes stay with size 1, and running totals."""

from dataclasses import replace
from typing import Self

from opdock.ir import Axes, LayoutRule, Operand, Operator
from opdock.ops.axis import AlongAxis
from opdock.ops.checks import checked_axis, require_per_tensor
from opdock.records import dataclass


@dataclass(frozen=True)
class Reduction(Operator):
    layout_rule = LayoutRule.HAS_AXES

    axes: Axes
    """In ascending order, each once."""

    def normalized(self, first: Operand) -> Self:
        axes = {checked_axis(axis, first.rank) for axis in self.axes}
        return replace(self, axes=tuple(sorted(axes)))

    def infer(self, x: Operand) -> Operand:
        require_per_tensor(x)
        return x.result(tuple(1 if axis in self.axes else n for axis, n in enumerate(x.shape)))

    def transposed(self, axes: Axes) -> Self:
        return replace(self, axes=tuple(sorted(axes.index(axis) for axis in self.axes)))


class Mean(Reduction):
    """Plain integers round towards zero."""


class Sum(Reduction):
    """Zero for no elements."""


class ReduceProd(Reduction):
    """One for no elements."""


class ReduceMax(Reduction):
    """The type's lowest value for no elements. On bool, whether any is true."""

    moves_data = True


class ReduceMin(Reduction):
    """The type's highest value for no elements. On bool, whether all are true."""

    moves_data = True


@dataclass(frozen=True)
class Cumulative(AlongAxis):
    exclusive: bool = False
    reverse: bool = False

    def infer(self, x: Operand) -> Operand:
        require_per_tensor(x)
        return x.result()


class CumSum(Cumulative):
    """Running sums, from the end if `reverse`, and without each element itself if `exclusive`."""


class CumProd(Cumulative):
    """Running products, with `CumSum`'s attributes. The factors are taken in order."""
