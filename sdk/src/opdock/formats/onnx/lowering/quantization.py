"""QuantizeLinear and DequantizeLinear.

An ONNX tensor is plain integers, and its scale comes with each use. An IR operand carries its
scale, so a `Bitcast` attaches it or takes it off; a rewrite cancels those that meet.
"""

from dataclasses import replace

import numpy as np

from opdock import ops
from opdock.formats.definitions.packed import range_with_zero
from opdock.formats.onnx.lowering.table import lowers
from opdock.formats.writer import Writer
from opdock.ir import DType, Operand, Quantization, Shape, resized
from opdock.ops.checks import checked_axis, require
from opdock.records import dataclass

_STORED_TYPES = tuple(map(np.dtype, ("int8", "uint8", "int16", "uint16", "int32")))


@dataclass(frozen=True)
class Scaling:
    """A tensor's scale and zero point, as ONNX passes them."""

    scale: Operand
    zero_point: Operand | None
    axis: int = 1
    block_size: int = 0

    def for_ir(self, shape: Shape, dtype: DType) -> Quantization | None:
        """The same as a quantization, if the IR can hold it."""
        scales = self.scale.data
        zero_points = 0 if self.zero_point is None else self.zero_point.data
        if scales is None or zero_points is None or self.block_size or scales.ndim > 1:
            return None
        if scales.dtype != np.float32 or dtype not in _STORED_TYPES:
            return None
        if not (scales.size and np.all((scales > 0) & (scales < np.inf))):
            return None
        axis = checked_axis(self.axis, len(shape)) if scales.size > 1 else None
        quantization = Quantization(scales, zero_points, axis)
        quantization.check(shape, dtype)
        return quantization

    def spread(self, g: Writer, values: Operand, x: Operand) -> Operand:
        """The scales or zero points, shaped to broadcast over `x`."""
        if values.size == 1:
            return g.reshape(values, ())
        axis = checked_axis(self.axis, x.rank)
        if not self.block_size:
            require(values.shape == (x.shape[axis],), f"{values} does not fit axis {axis} of {x}")
            return g.along(values, axis, x.rank)
        require(self.block_size > 0, f"the block size must be positive, not {self.block_size}")
        blocks = resized(x.shape, axis, -(-x.shape[axis] // self.block_size))
        require(values.shape == blocks, f"{values} does not fit the blocks of {x}")
        owners = g.div(g.positions(x.shape[axis], 0, 1), self.block_size)
        return g.op(ops.Gather(axis), values, owners)

    def attach(self, g: Writer, x: Operand) -> Operand | None:
        """Plain integers as a quantized operand, if the IR can hold their scaling."""
        is_alike = self.zero_point is None or self.zero_point.dtype == x.dtype
        require(is_alike, f"{x} and its zero point differ in type")
        quantization = self.for_ir(x.shape, x.dtype)
        if quantization is None:
            return None
        if x.data is not None:
            return g.builder.operand(replace(x, quantization=quantization))
        return g.op(ops.Bitcast(x.dtype, quantization), x)

    def dequantize(self, g: Writer, x: Operand) -> Operand:
        if quantized := self.attach(g, x):
            return g.op(ops.Dequantize(), quantized)
        return self.spelled_out(g, x)

    def spelled_out(self, g: Writer, x: Operand) -> Operand:
        """The float32 values of `x`, by plain arithmetic."""
        steps = g.cast(x, np.float32)
        if self.zero_point is not None:
            steps = g.sub(steps, self.spread(g, g.cast(self.zero_point, np.float32), x))
        return g.mul(steps, self.spread(g, g.cast(self.scale, np.float32), x))

    def quantize(self, g: Writer, x: Operand, dtype: DType) -> Operand:
        require(dtype.kind in "iu", f"it cannot quantize to {dtype}")
        quantization = self.for_ir(x.shape, dtype)
        if quantization is not None and x.dtype == np.float32:
            return detach(g, g.op(ops.Quantize(dtype, quantization), x))
        steps = g.div(g.cast(x, self.scale.dtype), self.spread(g, self.scale, x))
        steps = g.op(ops.Round(), g.cast(steps, np.float32))
        if self.zero_point is not None:
            steps = g.add(steps, self.spread(g, g.cast(self.zero_point, np.float32), x))
        return g.cast(g.op(ops.Clip(np.iinfo(dtype).min, np.iinfo(dtype).max), steps), dtype)

    def stored_type(self, stated: DType | None = None) -> DType:
        if self.zero_point is None:
            return np.dtype(np.uint8) if stated is None else stated
        is_alike = stated is None or stated == self.zero_point.dtype
        require(is_alike, "output_dtype is not the zero point's type")
        return self.zero_point.dtype


def detach(g: Writer, x: Operand) -> Operand:
    """A quantized operand as plain integers."""
    return g.op(ops.Bitcast(x.dtype), x)


@lowers("QuantizeLinear", "com.microsoft.QuantizeLinear")
def quantize_linear(
    g: Writer,
    x: Operand,
    scale: Operand,
    zero_point: Operand | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: DType | None = None,
    precision: DType | None = None,
    saturate: int = 1,
) -> Operand:
    if precision is not None or scale.dtype.kind != "f":
        scale = g.cast(scale, np.float32 if precision is None else precision)
    scaling = Scaling(scale, zero_point, axis, block_size)
    return scaling.quantize(g, x, scaling.stored_type(output_dtype))


@lowers("DequantizeLinear", "com.microsoft.DequantizeLinear")
def dequantize_linear(
    g: Writer,
    x: Operand,
    scale: Operand,
    zero_point: Operand | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: DType | None = None,
) -> Operand:
    real = Scaling(scale, zero_point, axis, block_size).dequantize(g, x)
    return g.cast(real, scale.dtype if output_dtype is None else output_dtype)


@lowers("DynamicQuantizeLinear")
def dynamic_quantize_linear(g: Writer, x: Operand) -> list[Operand]:
    low, high = range_with_zero(g, x)
    scale = g.where(g.equal(low, high), 1, g.div(g.sub(high, low), 255))
    stored = np.dtype(np.uint8)
    zero_point = Scaling(scale, None).quantize(g, g.op(ops.Neg(), low), stored)
    return [Scaling(scale, zero_point).quantize(g, x, stored), scale, zero_point]
