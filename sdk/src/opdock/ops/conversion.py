"""Changes of element type."""

from dataclasses import replace
from typing import Self

import numpy as np

from opdock.ir import Axes, DType, LayoutRule, Operand, Operator, Quantization
from opdock.ops.checks import require
from opdock.records import dataclass


@dataclass(frozen=True)
class Cast(Operator):
    """The stored values in another type.

    On the way to integers, floats round towards zero and saturate, and NaN becomes the greatest
    value. Integers wrap around.
    """

    layout_rule = LayoutRule.ELEMENTWISE

    dtype: DType

    def normalized(self, first: Operand) -> Self:
        return replace(self, dtype=np.dtype(self.dtype))

    def infer(self, x: Operand) -> Operand:
        return x.result(dtype=self.dtype)


@dataclass(frozen=True)
class Quantize(Operator):
    """From floats, or from another quantization."""

    layout_rule = LayoutRule.ELEMENTWISE

    dtype: DType
    quantization: Quantization

    def normalized(self, first: Operand) -> Self:
        return replace(self, dtype=np.dtype(self.dtype))

    def infer(self, x: Operand) -> Operand:
        is_real = x.dtype.kind == "f" or x.quantization is not None
        require(is_real, "the input must be floating-point or quantized, not {}", x)
        return Operand("", x.shape, self.dtype, self.quantization)

    def transposed(self, axes: Axes) -> Self:
        if self.quantization.axis is None:
            return self
        return replace(
            self, quantization=self.quantization.along(axes.index(self.quantization.axis))
        )


class Dequantize(Operator):
    """To float32, from quantized values or from float16."""

    layout_rule = LayoutRule.ELEMENTWISE
    auxiliary_outputs = (0,)

    def infer(self, x: Operand) -> Operand:
        is_packed = x.quantization is not None or x.dtype == np.float16
        require(is_packed, "the input must be quantized or float16, not {}", x)
        return x.result(dtype=np.float32)


@dataclass(frozen=True)
class Bitcast(Operator):
    """The same bytes as another type. A narrower one adds a last axis; a wider one uses it up."""

    dtype: DType
    quantization: Quantization | None = None

    def normalized(self, first: Operand) -> Self:
        return replace(self, dtype=np.dtype(self.dtype))

    def infer(self, x: Operand) -> Operand:
        shape, old, new = x.shape, x.dtype.itemsize, self.dtype.itemsize
        require(self.dtype != np.bool_, "not every byte is a bool")
        if new < old:
            shape = (*shape, old // new)
        elif new > old:
            require(shape[-1:] == (new // old,), "the last axis of {} is not one {}", x, self.dtype)
            shape = shape[:-1]
        return Operand("", shape, self.dtype, self.quantization)
