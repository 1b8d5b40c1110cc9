"""The base of operators that work along one axis."""

from dataclasses import replace
from typing import Self

from opdock.ir import Axes, LayoutRule, Operand, Operator
from opdock.ops.checks import checked_axis
from opdock.records import dataclass


@dataclass(frozen=True)
class AlongAxis(Operator):
    layout_rule = LayoutRule.HAS_AXES

    axis: int = -1

    def normalized(self, first: Operand) -> Self:
        return replace(self, axis=checked_axis(self.axis, first.rank))

    def transposed(self, axes: Axes) -> Self:
        return replace(self, axis=axes.index(self.axis))
