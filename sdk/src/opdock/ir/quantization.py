"""Affine quantization: real = scale * (stored - zero_point)."""

import math
from typing import Any

import numpy as np

from opdock.errors import ModelError
from opdock.ir.dtypes import Array, DType, Shape, integer_range

_SCALE, _ZERO_POINT = np.dtype(np.float32), np.dtype(np.int64)


class Quantization:
    """One scale and zero point for a tensor, or one of each along `axis`.

    `scales` (float32) and `zero_points` (int64) are read-only vectors of the same length.
    """

    __slots__ = ("_key", "_zero_point_range", "axis", "scales", "zero_points")

    def __init__(self, scales: Any, zero_points: Any = 0, axis: int | None = None) -> None:
        # Arrays that view `bytes` are read-only, and the same bytes serve as the key.
        scale_bytes = np.asarray(scales, _SCALE).tobytes()
        self.scales: Array = np.frombuffer(scale_bytes, _SCALE)
        offsets, count = np.asarray(zero_points, _ZERO_POINT), self.scales.size
        if offsets.size not in (1, count) or not count:
            raise ModelError(f"{count} scales come with {offsets.size} zero points")
        if count > 1 and axis is None:
            raise ModelError(f"{count} scales come with no axis")
        offset_bytes = offsets.tobytes() * (count // offsets.size)
        self.zero_points: Array = np.frombuffer(offset_bytes, _ZERO_POINT)
        self.axis = axis if count > 1 else None
        least, greatest = _extremes(self.scales)
        if not 0 < least <= greatest < math.inf:
            raise ModelError("a quantization scale is not a positive, finite number")
        is_symmetric = offset_bytes == bytes(len(offset_bytes))
        self._zero_point_range = (0, 0) if is_symmetric else _extremes(offsets)
        self._key: tuple[object, ...] = scale_bytes, offset_bytes, self.axis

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
        other = object.__new__(Quantization)
        other.scales, other.zero_points = self.scales, self.zero_points
        other._zero_point_range = self._zero_point_range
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
    """A NaN counts as both. On a few values, `argmin` is several times faster than `min`."""
    if values.size == 1:
        return (values.item(),) * 2
    return values.item(values.argmin()), values.item(values.argmax())
