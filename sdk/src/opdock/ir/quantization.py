"""Affine quantization: real = scale * (stored - zero_point)."""

import copy
from typing import Any

import numpy as np

from opdock.errors import ModelError
from opdock.ir.dtypes import Array, DType, Shape, integer_range


class Quantization:
    """One scale and zero point for a tensor, or one of each along `axis`.

    `scales` (float32) and `zero_points` (int64) are read-only vectors of the same length.
    """

    __slots__ = ("_key", "_zero_point_range", "axis", "scales", "zero_points")

    def __init__(self, scales: Any, zero_points: Any = 0, axis: int | None = None) -> None:
        self.scales: Array = np.array(scales, np.float32).reshape(-1)
        offsets = np.array(zero_points, np.int64).reshape(-1)
        if offsets.size not in (1, self.scales.size) or not self.scales.size:
            raise ModelError(f"{self.scales.size} scales come with {offsets.size} zero points")
        if self.scales.size > 1 and axis is None:
            raise ModelError(f"{self.scales.size} scales come with no axis")
        least, greatest = _extremes(self.scales)
        if not 0 < least <= greatest < np.inf:
            raise ModelError("a quantization scale is not a positive, finite number")
        self.zero_points: Array = offsets.repeat(self.scales.size // offsets.size)
        self.scales.flags.writeable = self.zero_points.flags.writeable = False
        self.axis = axis if self.scales.size > 1 else None
        self._zero_point_range = _extremes(offsets)
        self._key: tuple[object, ...] = (
            self.scales.tobytes(),
            self.zero_points.tobytes(),
            self.axis,
        )

    @property
    def scale(self) -> float:
        """The one scale of a per-tensor quantization."""
        return float(self.scales.item())

    @property
    def zero_point(self) -> int:
        """The one zero point of a per-tensor quantization."""
        return int(self.zero_points.item())

    def dequantize(self, stored: Array) -> Array:
        """The float32 values that `stored` stands for."""
        scales, zero_points = self._broadcast(stored.ndim)
        return np.asarray((stored - zero_points).astype(np.float32) * scales)

    def quantize(self, real: Any, dtype: Any) -> Array:
        """The nearest stored values, ties to even, saturated. NaN becomes the zero point."""
        real = np.asarray(real)
        scales, zero_points = self._broadcast(real.ndim)
        with np.errstate(over="ignore"):
            steps = np.rint(real / scales).astype(np.float64)
        steps = np.where(np.isnan(steps), 0, steps) + zero_points
        lowest, highest = integer_range(np.dtype(dtype))
        return np.asarray(np.minimum(np.maximum(steps, lowest), highest).astype(dtype))

    def along(self, axis: int) -> "Quantization":
        """The same parameters on another axis."""
        if self.axis in (None, axis):
            return self
        other = copy.copy(self)
        other.axis, other._key = axis, (*self._key[:2], axis)
        return other

    def check(self, shape: Shape, dtype: DType) -> None:
        """Raise unless these parameters fit a tensor of this shape and type."""
        if dtype.kind not in "iu":
            raise ModelError(f"a {dtype} tensor cannot be quantized")
        if self.axis is not None and shape[self.axis :][:1] != (self.scales.size,):
            raise ModelError(f"{self.scales.size} scales do not fit axis {self.axis} of {shape}")
        (lowest, highest), (least, greatest) = integer_range(dtype), self._zero_point_range
        if least < lowest or greatest > highest:
            raise ModelError(f"a zero point is outside the range of {dtype}")

    def _broadcast(self, rank: int) -> tuple[Array, Array]:
        shape = [-1 if axis == self.axis else 1 for axis in range(rank)]
        return self.scales.reshape(shape), self.zero_points.reshape(shape)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Quantization) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __repr__(self) -> str:
        if self.axis is None:
            return f"Quantization({self.scale!r}, {self.zero_point})"
        return f"Quantization({self.scales.tolist()}, {self.zero_points.tolist()}, {self.axis})"


def _extremes(values: Array) -> tuple[float, float]:
    """Most have one value, and NumPy's reductions are slow to start."""
    if values.size == 1:
        return values.item(), values.item()
    return values.min().item(), values.max().item()
