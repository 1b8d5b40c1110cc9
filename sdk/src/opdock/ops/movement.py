"""Operators that rearrange elements without changing them."""

import math
import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Literal, Self

import numpy as np

from opdock.errors import ModelError
from opdock.ir import Axes, LayoutRule, Operand, Operator, Shape, permuted
from opdock.ir.sizes import bounds, greatest, is_positive, length, same, span
from opdock.ops.axis import AlongAxis
from opdock.ops.checks import (
    checked_axis,
    none_negative,
    require,
    require_per_tensor,
    require_same_type,
)
from opdock.ops.window import Pair
from opdock.records import changed, dataclass


@dataclass(frozen=True)
class Reshape(Operator):
    moves_data = True

    shape: Shape

    def normalized(self, first: Operand) -> Self:
        if self.shape.count(-1) != 1:
            return self
        known = math.prod(size for size in self.shape if size != -1)
        if known <= 0 or first.size % known:
            return self
        return changed(self, shape=tuple(first.size // known if n == -1 else n for n in self.shape))

    def infer(self, x: Operand) -> Operand:
        if not none_negative(self.shape) or math.prod(self.shape) != x.size:
            raise ModelError(f"{x} cannot be reshaped to {list(self.shape)}")
        if x.quantization is None or x.quantization.axis is None:
            return x.result(self.shape)
        axis = axis_after_reshape(x.shape, x.quantization.axis, self.shape)
        if axis is None:
            raise ModelError("the reshape would split or merge an axis that has its own scales")
        return Operand("", self.shape, x.dtype, x.quantization.along(axis))


def axis_after_reshape(
    shape: Shape, axis: int, reshaped: Shape, is_equal: Callable[[int, int], bool] = operator.eq
) -> int | None:
    """Where a reshape leaves the axis, or `None` if it splits or merges it."""
    before, after = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
    for at, size in enumerate(reshaped):
        if is_equal(size, shape[axis]) and (
            is_equal(math.prod(reshaped[:at]), before)
            or (same(math.prod(reshaped[at + 1 :]), after) and not same(after, 0))
        ):
            return at
    return None


@dataclass(frozen=True)
class Transpose(Operator):
    """Axis `i` of the result is axis `axes[i]` of the input."""

    moves_data = True

    axes: Axes

    def normalized(self, first: Operand) -> Self:
        rank = first.rank
        return changed(self, axes=tuple([checked_axis(axis, rank) for axis in self.axes]))

    def infer(self, x: Operand) -> Operand:
        is_permutation = sorted(self.axes) == list(range(x.rank))
        require(is_permutation, "{} is not an order of the axes of {}", list(self.axes), x)
        return x.transposed(self.axes).result()


class Concat(AlongAxis):
    """All parts are quantized alike."""

    moves_data = True

    def infer(self, first: Operand, *others: Operand) -> Operand:
        def other_axes(part: Operand) -> tuple[int, Shape, Shape]:
            return part.rank, part.shape[: self.axis], part.shape[self.axis + 1 :]

        require_same_type(first, *others)
        require_per_tensor(first)
        for other in others:
            fits = other_axes(other) == other_axes(first)
            require(fits, "{} and {} cannot be joined along axis {}", first, other, self.axis)
            require(other.quantization == first.quantization, "the parts differ in quantization")
        _, before, after = other_axes(first)
        total = sum(part.shape[self.axis] for part in (first, *others))
        return first.result((*before, total, *after))


@dataclass(frozen=True)
class Pad(Operator):
    """Add (before, after) elements to each axis. The modes are those of `numpy.pad`."""

    layout_rule = LayoutRule.HAS_AXES
    moves_data = True

    pads: tuple[Pair, ...]
    mode: Literal["constant", "reflect", "symmetric", "edge", "wrap"] = "constant"
    value: float | None = None
    """The fill, as it is stored. Kernels never see `None`, which means 0 or the zero point."""

    def normalized(self, first: Operand) -> Self:
        require_per_tensor(first)
        if self.value is not None:
            return self
        return replace(self, value=first.quantization.zero_point if first.quantization else 0)

    def fills_with_zeros(self, x: Operand) -> bool:
        """Whether what is added to `x` stands for the real number zero."""
        zero = x.quantization.zero_point if x.quantization else 0
        return self.mode == "constant" and self.value == zero

    def infer(self, x: Operand) -> Operand:
        require(len(self.pads) == x.rank, "{} pairs of pads do not fit {}", len(self.pads), x)
        if x.dtype.kind in "iu" and self.value is not None:
            bounds = np.iinfo(x.dtype)
            require(bounds.min <= self.value <= bounds.max, "{} cannot hold {}", x, self.value)
        for size, pair in zip(x.shape, self.pads, strict=True):
            require(none_negative(pair), "the pads {} must not be negative", list(pair))
            can_fill = self.mode == "constant" or size > 0 or not any(pair)
            require(can_fill, "an empty axis has nothing to {}-pad with", self.mode)
        return x.result(tuple(n + sum(pair) for n, pair in zip(x.shape, self.pads, strict=True)))

    def transposed(self, axes: Axes) -> Self:
        return replace(self, pads=permuted(self.pads, axes))


@dataclass(frozen=True)
class Slice(Operator):
    """Along each axis, the indices in its range. A step may be negative."""

    layout_rule = LayoutRule.HAS_AXES
    moves_data = True

    ranges: tuple[range, ...]

    @property
    def slices(self) -> tuple[slice, ...]:
        """The ranges as a NumPy index."""
        return tuple(
            slice(taken.start, taken.stop if taken.stop >= 0 else None, taken.step)
            for taken in self.ranges
        )

    def normalized(self, first: Operand) -> Self:
        ranges = tuple(span(taken.start, length(taken), taken.step) for taken in self.ranges)
        return replace(self, ranges=ranges)

    def infer(self, x: Operand) -> Operand:
        require(len(self.ranges) == x.rank, "{} ranges do not fit {}", len(self.ranges), x)
        require_per_tensor(x)
        for size, taken in zip(x.shape, self.ranges, strict=True):
            require(_is_inside(taken, size), "{} reaches outside an axis of size {}", taken, size)
        return x.result(tuple(map(length, self.ranges)))

    def transposed(self, axes: Axes) -> Self:
        return replace(self, ranges=permuted(self.ranges, axes))


def _is_inside(taken: range, size: int) -> bool:
    """An empty range is inside any axis. The products say so with no guard on its being empty."""
    count = length(taken)
    lowest, highest = taken.start, taken.start + (count - 1) * taken.step
    if taken.step < 0:
        lowest, highest = highest, lowest
    margins = (lowest, size - 1 - highest)
    return all(bounds(n)[0] >= 0 or n * is_positive(count) >= 0 for n in margins)


@dataclass(frozen=True)
class Tile(Operator):
    """The whole input, repeated so many times along each axis."""

    layout_rule = LayoutRule.HAS_AXES
    moves_data = True

    repeats: tuple[int, ...]

    def infer(self, x: Operand) -> Operand:
        fits = len(self.repeats) == x.rank and none_negative(self.repeats)
        require(fits, "{} cannot be repeated {} times", x, list(self.repeats))
        require_per_tensor(x)
        return x.result(tuple(n * times for n, times in zip(x.shape, self.repeats, strict=True)))

    def transposed(self, axes: Axes) -> Self:
        return replace(self, repeats=permuted(self.repeats, axes))


def repeats_to(size: int, whole: int) -> int:
    """How often to repeat an axis whose size is either 1 or `whole`, to make it that."""
    return 1 if same(size, whole) else whole // greatest(size, 1)
