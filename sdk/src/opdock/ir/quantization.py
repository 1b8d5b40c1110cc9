"""Affine quantization: real = scale * (stored - zero_point)."""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import Any

import numpy as np

from opdock.errors import ModelError
from opdock.ir.dtypes import Array, DType, Shape, integer_range

_SCALE, _ZERO_POINT = np.dtype(np.float32), np.dtype(np.int64)
_ALL_ZERO = 0, 0


class Quantization:
    """One scale and zero point for a tensor, or one of each along `axis`.

    `scales` (float32) and `zero_points` (int64) are read-only vectors of the same length.
    """

    # A model has hundreds, and most are only compared or asked for their one scale. So the vectors
    # are kept as bytes, which also serve as the key, and an array that views them is read-only.
    __slots__ = ("_key", "_scale", "_zero_point_range", "axis")

    def __init__(self, scales: Any, zero_points: Any = 0, axis: int | None = None) -> None:
        steps, offsets = np.asarray(scales, _SCALE), np.asarray(zero_points, _ZERO_POINT)
        count, offset_bytes = steps.size, offsets.tobytes()
        if offsets.size not in (1, count) or not count:
            raise ModelError(f"{count} scales come with {offsets.size} zero points")
        if count == 1:
            least = greatest = steps.item()
            axis, self._zero_point_range = None, (offsets.item(),) * 2
        elif axis is None:
            raise ModelError(f"{count} scales come with no axis")
        else:
            least, greatest = _extremes(steps)
            is_symmetric = offset_bytes == bytes(len(offset_bytes))
            self._zero_point_range = _ALL_ZERO if is_symmetric else _extremes(offsets)
            offset_bytes *= count // offsets.size
        if not 0 < least <= greatest < math.inf:
            raise ModelError("a quantization scale is not a positive, finite number")
        self.axis: int | None = axis
        self._scale: float = least
        self._key: tuple[bytes, bytes, int | None] = steps.tobytes(), offset_bytes, axis

    @property
    def scales(self) -> Array:
        return np.frombuffer(self._key[0], _SCALE)

    @property
    def zero_points(self) -> Array:
        return np.frombuffer(self._key[1], _ZERO_POINT)

    @property
    def scale(self) -> float:
        """The one scale of a per-tensor quantization."""
        if self.axis is not None:
            raise ValueError("there is a scale for each channel; use `scales`")
        return self._scale

    @property
    def zero_point(self) -> int:
        """The one zero point of a per-tensor quantization."""
        if self.axis is not None:
            raise ValueError("there is a zero point for each channel; use `zero_points`")
        return self._zero_point_range[0]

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

    def along(self, axis: int) -> Quantization:
        """The same parameters on another axis."""
        if self.axis in (None, axis):
            return self
        other = object.__new__(Quantization)
        other._scale, other._zero_point_range = self._scale, self._zero_point_range
        other.axis, other._key = axis, (*self._key[:2], axis)
        return other

    def check(self, shape: Shape, dtype: DType) -> None:
        """Raise unless these parameters fit a tensor of this shape and type."""
        if dtype.kind not in "iu":
            raise ModelError(f"a {dtype} tensor cannot be quantized")
        if self.axis is not None:
            count = len(self._key[0]) // _SCALE.itemsize
            if shape[self.axis :][:1] != (count,):
                raise ModelError(f"{count} scales do not fit axis {self.axis} of {shape}")
        if self._zero_point_range != _ALL_ZERO:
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


def key_of(quantization: Quantization | None) -> Hashable:
    """What it compares by. Inside a larger key, this is hashed with no call of Python's."""
    return quantization and quantization._key


def _extremes(values: Array) -> tuple[Any, Any]:
    """A NaN counts as both. On a few values, `argmin` is several times faster than `min`."""
    return values.item(values.argmin()), values.item(values.argmax())
