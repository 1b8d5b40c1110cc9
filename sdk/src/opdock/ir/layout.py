"""Where and how an operand lives."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import TypeAlias, TypeVar

from opdock.ir.dtypes import Shape
from opdock.ir.sizes import same
from opdock.records import dataclass

Axes: TypeAlias = tuple[int, ...]
_Item = TypeVar("_Item")

HOST = "host"
"""The backend id of the caller's own arrays. No plugin may take it."""


class Layout(enum.StrEnum):
    """The order of a rank-4 operand's axes. `UNKNOWN` is the model's own order."""

    UNKNOWN = "UNKNOWN"
    NHWC = "NHWC"
    NCHW = "NCHW"

    def axes_to(self, other: Layout) -> Axes:
        """The transposition that takes an array from this layout to `other`."""
        return _AXES.get((self, other), (0, 1, 2, 3))


_AXES: dict[tuple[str, str], Axes] = {
    ("NHWC", "NCHW"): (0, 3, 1, 2),
    ("NCHW", "NHWC"): (0, 2, 3, 1),
}


@dataclass(frozen=True)
class PermuteFactor:
    """The backend that holds an operand, and the layout that it has there."""

    backend: str
    layout: Layout

    def __post_init__(self) -> None:
        object.__setattr__(self, "layout", Layout(self.layout))

    def __str__(self) -> str:
        return f"{self.backend} {self.layout}"


def permuted(items: Sequence[_Item], axes: Axes) -> tuple[_Item, ...]:
    """One item an axis, reordered as `numpy.transpose` reorders a shape."""
    return tuple(map(items.__getitem__, axes))


def inverse(axes: Axes) -> Axes:
    return tuple(axes.index(axis) for axis in range(len(axes)))


def moves_elements(shape: Shape, axes: Axes) -> bool:
    """Whether a transposition may change the order in memory. Axes of size 1 move for free."""
    long_axes = [axis for axis in axes if not same(shape[axis], 1)]
    return long_axes != sorted(long_axes)


def resized(shape: Shape, axis: int, size: int) -> Shape:
    """`shape` with another size along one axis."""
    return (*shape[:axis], size, *shape[axis + 1 :])
