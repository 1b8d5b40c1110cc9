"""Where a resized axis reads its input, and with what weights."""

import math
from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np

from opdock.formats.writer import Writer
from opdock.ir import Array, Operand, Shape
from opdock.ir.sizes import unrecorded
from opdock.records import dataclass

Coordinates: TypeAlias = Literal[
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
]
Rounding: TypeAlias = Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]

_SHORTEST_ROW = 16
"""Shorter ones would leave a vector part idle."""


@dataclass(frozen=True)
class Stretch:
    """One axis, from `size` elements to `count`."""

    size: int
    count: int
    scale: float
    coordinates: Coordinates
    region: tuple[float, float] = (0.0, 1.0)

    @property
    def is_identity(self) -> bool:
        return self.size == self.count and self.scale == 1 and self.region == (0, 1)

    def positions(self, indices: Array) -> Array:
        """Where in the input these output elements lie, in the precision of `indices`."""
        real = indices.dtype.type
        scale, half = real(self.scale), real(0.5)
        match self.coordinates:
            case "asymmetric":
                return np.asarray(indices / scale)
            case "tf_half_pixel_for_nn":
                return np.asarray((indices + half) / scale)
            case "pytorch_half_pixel" | "align_corners" if self.count == 1:
                return np.zeros_like(indices)
            case "align_corners":
                return np.asarray(indices * real(self.size - 1) / real(self.count - 1))
            case "tf_crop_and_resize":
                start, end = (real(edge * (self.size - 1)) for edge in self.region)
                if self.count == 1:
                    return np.full_like(indices, (start + end) / 2)
                return np.asarray(start + indices * (end - start) / real(self.count - 1))
        is_symmetric = self.coordinates == "half_pixel_symmetric"
        margin = (self.size - self.count / self.scale) / 2 if is_symmetric else 0
        return np.asarray(real(margin) + (indices + half) / scale - half)

    def nearest(self, rounding: Rounding) -> Array:
        # Single precision, as in ONNX Runtime and the frameworks: it decides the ties.
        positions = self.positions(np.arange(self.count, dtype=np.float32)).astype(np.float64)
        offset = {"round_prefer_ceil": 0.5, "round_prefer_floor": -0.5}.get(rounding, 0.0)
        direction = np.floor if rounding in ("floor", "round_prefer_ceil") else np.ceil
        return np.asarray(np.clip(direction(positions + offset), 0, self.size - 1), np.int64)


@dataclass(frozen=True)
class Filter:
    """A triangle, or a cubic with the parameter `a`."""

    a: float | None
    antialias: bool = False
    exclude_outside: bool = False

    def reach(self, stretch: Stretch) -> int:
        """How many elements count on each side."""
        return math.ceil((1 if self.a is None else 2) / self._narrowing(stretch))

    def taps(self, stretch: Stretch) -> tuple[Array, Array]:
        """Indices and weights, with a row for each output element."""
        positions = stretch.positions(np.arange(stretch.count, dtype=np.float64))[:, None]
        reach = self.reach(stretch)
        indices = np.floor(positions) + np.arange(1 - reach, 1 + reach)
        weights = self._weights(np.abs(indices - positions) * self._narrowing(stretch))
        if self.exclude_outside:
            weights *= (indices >= 0) & (indices < stretch.size)
        totals = weights.sum(axis=1, keepdims=True)
        weights /= np.where(totals == 0, 1, totals)
        inside = np.clip(indices, 0, stretch.size - 1).astype(np.int64)
        return _evened(inside, weights, stretch.size) if self.antialias else (inside, weights)

    def _narrowing(self, stretch: Stretch) -> float:
        return min(stretch.scale, 1.0) if self.antialias else 1.0

    def _weights(self, distances: Array) -> Array:
        if self.a is None:
            return np.asarray(np.maximum(1 - distances, 0))
        near, far = (np.polyval(piece, distances) for piece in cubic_pieces(self.a))
        return np.select([distances <= 1, distances < 2], [near, far], 0.0)


def _evened(indices: Array, weights: Array, size: int) -> tuple[Array, Array]:
    """The same sums, with no weight of zero and no element that is weighed with both signs.

    Either would make NaN of an infinite element. An idle tap reads its row's strongest element
    instead, and the taps that read one element share its weight evenly.
    """
    rows = np.arange(len(indices))[:, None]
    strongest = indices[rows, abs(weights).argmax(axis=1)[:, None]]
    indices = np.where(weights == 0, strongest, indices)
    _, groups = np.unique((rows * size + indices).ravel(), return_inverse=True)
    shares = np.bincount(groups, weights.ravel()) / np.bincount(groups)
    return indices, shares[groups].reshape(weights.shape)


def cubic_pieces(a: float) -> tuple[list[float], list[float]]:
    """The cubic filter up to the distance 1, and from there to 2. Highest power first."""
    return [a + 2, -a - 3, 0, 1], [a, -5 * a, 8 * a, -4 * a]


def polynomial_at(g: Writer, coefficients: Sequence[float], x: Operand) -> Operand:
    """Highest power first."""
    y = g.constant(coefficients[0], x.dtype)
    for coefficient in coefficients[1:]:
        y = g.add(g.mul(y, x), coefficient)
    return y


def place_before_long_rows(shape: Shape, axis: int) -> int:
    """Where to move `axis`, so that rows are gathered and weighed, and not single pixels."""
    others = shape[:axis] + shape[axis + 1 :]
    with unrecorded():
        places = [at for at in range(axis + 1) if math.prod(others[at:]) >= _SHORTEST_ROW]
    return max(places, default=0)
