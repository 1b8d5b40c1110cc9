"""The geometry of a window that slides over an image."""

from collections.abc import Hashable
from typing import TypeAlias

from opdock.errors import ModelError
from opdock.ir import LayoutRule, Operand, Operator
from opdock.ir.sizes import greatest
from opdock.ops.activation import NO_ACTIVATION, Activation
from opdock.ops.checks import require
from opdock.records import changed, dataclass

Pair: TypeAlias = tuple[int, int]

NO_PADS = ((0, 0), (0, 0))
_LARGEST_STEP = 1 << 20  # keeps products of strides, dilations and sizes far inside 64 bits


def extent(taps: int, dilation: int) -> int:
    """How many input elements a dilated window spans."""
    return (taps - 1) * dilation + 1


def same_pads(size: int, taps: int, stride: int, dilation: int) -> Pair:
    """Padding that gives ceil(size / stride) results. An odd element goes after."""
    require(stride > 0, "a stride must be positive, not {}", stride)
    total = greatest((-(-size // stride) - 1) * stride + extent(taps, dilation) - size, 0)
    return total // 2, total - total // 2


@dataclass(frozen=True, kw_only=True)
class WindowOperator(Operator):
    """Pairs are (height, width) in every layout, and `pads` is ((top, bottom), (left, right))."""

    layout_rule = LayoutRule.SPATIAL

    strides: Pair = (1, 1)
    dilations: Pair = (1, 1)
    pads: tuple[Pair, Pair] = NO_PADS
    activation: Activation = NO_ACTIVATION

    def preparation_key(self) -> Hashable:
        return changed(self, pads=NO_PADS)

    def _check_geometry(self, taps: tuple[int, ...]) -> None:
        for label, pair in (
            ("strides", self.strides),
            ("dilations", self.dilations),
            ("window", taps),
        ):
            if len(pair) != 2 or not (
                0 < pair[0] <= _LARGEST_STEP and 0 < pair[1] <= _LARGEST_STEP
            ):
                problem = f"the {label} {list(pair)} must be two sizes from 1 to {_LARGEST_STEP}"
                raise ModelError(problem)

    def _slide(self, x: Operand, taps: tuple[int, ...]) -> tuple[int, ...]:
        """The height and width of the result, for an input of rank 4."""
        self._check_geometry(taps)
        sizes = []
        for axis, (before, after) in enumerate(self.pads):
            if before < 0 or after < 0:
                raise ModelError(f"the pads {self.pads} must not be negative")
            room = x.shape[1 + axis] + before + after - extent(taps[axis], self.dilations[axis])
            if room < -self.strides[axis]:
                raise ModelError(f"a window of {list(taps)} does not fit in {x}")
            sizes.append(room // self.strides[axis] + 1)
        return tuple(sizes)
