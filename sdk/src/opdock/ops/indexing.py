"""Operators steered by indices, which kernels must check when they run.

A negative index counts from the end, unless the operator's `from_end` is false. One that is out of
range is an `InputError`.
"""

from dataclasses import replace
from typing import Literal, Self, TypeAlias

from opdock.ir import Operand, Operator, Shape
from opdock.ops.axis import AlongAxis
from opdock.ops.checks import (
    checked_axis,
    require,
    require_indices,
    require_per_tensor,
    require_same_type,
)
from opdock.records import dataclass

Combine: TypeAlias = Literal["replace", "add", "mul", "max", "min"]


@dataclass(frozen=True)
class Gather(Operator):
    """`numpy.take` along the axis, separately for each index of the first `batch_axes` axes."""

    moves_data = True
    auxiliary_inputs = (1,)

    axis: int = 0
    batch_axes: int = 0
    from_end: bool = True

    def normalized(self, first: Operand) -> Self:
        return replace(self, axis=checked_axis(self.axis, first.rank))

    def infer(self, x: Operand, indices: Operand) -> Operand:
        require_indices(indices)
        require_per_tensor(x)
        batch = self.batch_axes
        fits = 0 <= batch <= self.axis and x.shape[:batch] == indices.shape[:batch]
        require(fits, "{} and {} do not share {} axes before axis {}", x, indices, batch, self.axis)
        return x.result((*x.shape[: self.axis], *indices.shape[batch:], *x.shape[self.axis + 1 :]))


def _addressed(x: Operand, indices: Operand, batch_axes: int = 0) -> Shape:
    """The shape of the slices of `x` that the rows of `indices` address."""
    require_indices(indices)
    require_per_tensor(x)
    fits = 0 <= batch_axes < indices.rank and batch_axes + indices.shape[-1] <= x.rank
    fits = fits and x.shape[:batch_axes] == indices.shape[:batch_axes]
    require(fits, "the indices {} do not fit {}", indices, x)
    return (*indices.shape[:-1], *x.shape[batch_axes + indices.shape[-1] :])


def _require_element_indices(x: Operand, indices: Operand, axis: int) -> None:
    require_indices(indices)
    require_per_tensor(x)
    others = (other for other in range(x.rank) if other != axis)
    fits = indices.rank == x.rank and all(indices.shape[i] <= x.shape[i] for i in others)
    require(fits, "the indices {} do not fit {}", indices, x)


def _require_updates(x: Operand, updates: Operand, shape: Shape, combine: Combine) -> None:
    require_same_type(x, updates)
    require(
        updates.shape == shape, "the updates must have the shape {}, not {}", list(shape), updates
    )
    require(x.quantization == updates.quantization, "the updates differ in quantization")
    require(not x.quantization or combine not in ("add", "mul"), "cannot {} into {}", combine, x)


@dataclass(frozen=True)
class GatherNd(Operator):
    """Each row of the indices addresses one slice, after the first `batch_axes` axes."""

    moves_data = True
    auxiliary_inputs = (1,)

    batch_axes: int = 0
    from_end: bool = True

    def infer(self, x: Operand, indices: Operand) -> Operand:
        return x.result(_addressed(x, indices, self.batch_axes))


class GatherElements(AlongAxis):
    """`numpy.take_along_axis`, without broadcasting."""

    moves_data = True
    auxiliary_inputs = (1,)

    def infer(self, x: Operand, indices: Operand) -> Operand:
        _require_element_indices(x, indices, self.axis)
        return x.result(indices.shape)


@dataclass(frozen=True)
class ScatterNd(Operator):
    """A copy of `x`, with each update combined in turn into the slice that its index addresses."""

    auxiliary_inputs = (1,)

    combine: Combine = "replace"
    from_end: bool = True

    def infer(self, x: Operand, indices: Operand, updates: Operand) -> Operand:
        _require_updates(x, updates, _addressed(x, indices), self.combine)
        return x.result()


class Overwrite(ScatterNd):
    """A scatter into `x` itself. The core does it between two sections, so no backend meets it."""

    decides = True


@dataclass(frozen=True)
class ScatterElements(AlongAxis):
    """A copy of `x`, with each update combined in turn into the element that its index picks."""

    auxiliary_inputs = (1,)

    combine: Combine = "replace"

    def infer(self, x: Operand, indices: Operand, updates: Operand) -> Operand:
        _require_element_indices(x, indices, self.axis)
        _require_updates(x, updates, indices.shape, self.combine)
        return x.result()
