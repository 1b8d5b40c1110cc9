"""Resizing of images."""

from typing import Literal, NamedTuple

import numpy as np

from opdock.ir import Array, LayoutRule, Operand, Operator
from opdock.ops.checks import none_negative, require, require_per_tensor, require_rank
from opdock.ops.window import Pair
from opdock.records import dataclass


class Taps(NamedTuple):
    """Along one axis, `output[i] = (1 - weight[i]) * x[lower[i]] + weight[i] * x[upper[i]]`."""

    lower: Array
    upper: Array
    weight: Array


@dataclass(frozen=True)
class Resize(Operator):
    """Resample to `size`, which is (height, width). Kernels need only `mode` and `taps`."""

    layout_rule = LayoutRule.SPATIAL

    size: Pair
    mode: Literal["nearest", "linear"] = "linear"
    coordinates: Literal["asymmetric", "half_pixel", "align_corners"] = "asymmetric"
    rounding: Literal["floor", "ceil", "half_up", "half_down"] = "floor"
    """How `nearest` picks an element."""
    steps: tuple[float, float] | None = None
    """Input elements for each output element, where that is not the ratio of the sizes."""
    shifts: tuple[float, float] = (0.0, 0.0)
    """Added to each position in the input."""

    def infer(self, x: Operand) -> Operand:
        require_rank(x, 4, "input")
        require_per_tensor(x)
        require(none_negative(self.size), "the size {} must not be negative", list(self.size))
        require(all(x.shape[1:3]), "there is nothing to resize in {}", x)
        is_finite = np.isfinite([*(self.steps or ()), *self.shifts]).all()
        require(is_finite, "the scales must be finite")
        return x.result((x.shape[0], *self.size, x.shape[3]))

    def taps(self, axis: int, input_size: int) -> Taps:
        """Where each output row (axis 0) or column (axis 1) reads. For `nearest`, at `lower`."""
        positions = np.clip(self._positions(axis, input_size), 0, input_size - 1)
        if self.mode == "nearest":
            positions = self._rounded(positions)
        lower = np.floor(positions).astype(np.int32)
        upper = np.minimum(lower + 1, input_size - 1)
        return Taps(lower, upper, (positions - lower).astype(np.float32))

    def _positions(self, axis: int, input_size: int) -> Array:
        # Single precision, as in the runtimes that define the formats: it decides the ties.
        size, half = self.size[axis], np.float32(0.5)
        if self.steps is not None:
            step = np.float32(self.steps[axis])
        elif self.coordinates == "align_corners":
            step = np.float32(input_size - 1) / np.float32(max(size - 1, 1))
        else:
            step = np.float32(input_size) / np.float32(max(size, 1))
        indices = np.arange(size, dtype=np.float32)
        is_centred = self.coordinates == "half_pixel"
        positions = (indices + half) * step - half if is_centred else indices * step
        return np.asarray(positions + np.float32(self.shifts[axis]))

    def _rounded(self, positions: Array) -> Array:
        exact = positions.astype(np.float64)
        offset = {"half_up": 0.5, "half_down": -0.5}.get(self.rounding, 0.0)
        direction = np.floor if self.rounding in ("floor", "half_up") else np.ceil
        return np.asarray(direction(exact + offset))
