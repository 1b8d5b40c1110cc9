"""The operators that ONNX defines on quantized integers."""

import math
from functools import partial
from typing import Any, Unpack

import numpy as np

from opdock import ops
from opdock.formats.onnx.lowering.convolution import conv
from opdock.formats.onnx.lowering.matrix import matmul
from opdock.formats.onnx.lowering.qdq import Scaled, lower_quantized
from opdock.formats.onnx.lowering.quantization import Scaling
from opdock.formats.onnx.lowering.table import Lower, lowers
from opdock.formats.onnx.lowering.window import Geometry
from opdock.formats.onnx.lowering.writer import OnnxWriter
from opdock.ir import Operand
from opdock.ops.checks import broadcast, require


def _exact_type(depth: int) -> Any:
    """A float type that holds every sum of so many products of 8-bit differences."""
    return np.float32 if depth * 255 * 255 < 2**24 else np.float64


def _centred(
    g: OnnxWriter, x: Operand, zero_point: Operand | None, axis: int, dtype: Any
) -> Operand:
    require(x.type_name in ("int8", "uint8"), f"{x} must be 8-bit integers")
    x = g.cast(x, dtype)
    if zero_point is None:
        return x
    if zero_point.rank == 1:
        zero_point = g.along(zero_point, axis if zero_point.size > 1 else 0, x.rank)
    return g.sub(x, g.cast(zero_point, dtype))


@lowers("MatMulInteger")
def matmul_integer(
    g: OnnxWriter,
    a: Operand,
    b: Operand,
    a_zero: Operand | None = None,
    b_zero: Operand | None = None,
) -> Operand:
    exact = _exact_type(a.shape[-1])
    sums = matmul(g, _centred(g, a, a_zero, -2, exact), _centred(g, b, b_zero, -1, exact))
    return g.cast(sums, np.int32)


@lowers("ConvInteger")
def conv_integer(
    g: OnnxWriter,
    x: Operand,
    weights: Operand,
    x_zero: Operand | None = None,
    weights_zero: Operand | None = None,
    *,
    group: int = 1,
    **geometry: Unpack[Geometry],
) -> Operand:
    # Over a window, a backend's fast method may be off by more than the last bits of a float32.
    is_pointwise = math.prod(weights.shape[2:]) == 1
    exact = _exact_type(math.prod(weights.shape[1:])) if is_pointwise else np.float64
    x, weights = _centred(g, x, x_zero, 1, exact), _centred(g, weights, weights_zero, 0, exact)
    sums = conv(g, x, weights, group=group, **geometry)
    return g.cast(g.op(ops.Round(), sums), np.int32)


def scaled(x: Operand, scale: Operand, zero_point: Operand | None = None, axis: int = 1) -> Scaled:
    return Scaled(x, Scaling(scale, zero_point, axis))


def scaled_bias(g: OnnxWriter, bias: Operand | None, x: Scaled, weights: Scaled) -> Scaled | None:
    if bias is None:
        return None
    units = g.mul(x.scaling.scale, weights.scaling.scale)
    return scaled(g.expand(bias, broadcast(bias.shape, units.shape)), units, axis=-1)


def qlinear(
    g: OnnxWriter,
    lower: Lower,
    inputs: list[Any],
    scale: Operand,
    zero_point: Operand | None = None,
) -> Operand:
    output = Scaling(scale, zero_point)
    dtype = output.stored_type() if zero_point else inputs[0].stored.dtype
    return lower_quantized(g, lower, inputs, output, dtype)


@lowers("QLinearConv")
def qlinear_conv(
    g: OnnxWriter, *inputs: Any, group: int = 1, **geometry: Unpack[Geometry]
) -> Operand:
    x, weights = scaled(*inputs[:3]), scaled(inputs[3], inputs[4], inputs[5], axis=0)
    bias = scaled_bias(g, next(iter(inputs[8:]), None), x, weights)
    return qlinear(g, partial(conv, group=group, **geometry), [x, weights, bias], *inputs[6:8])


@lowers("QLinearMatMul")
def qlinear_matmul(g: OnnxWriter, *inputs: Any) -> Operand:
    a, a_scale, a_zero, b, b_scale, b_zero, scale, zero_point = inputs
    # Scales of float16 are exact in float32, and the product must not be rounded to them.
    sides = [scaled(a, g.widened(a_scale), a_zero, -2), scaled(b, g.widened(b_scale), b_zero, -1)]
    return qlinear(g, matmul, sides, g.widened(scale), zero_point)


@lowers("com.microsoft.MatMulIntegerToFloat")
def matmul_integer_to_float(
    g: OnnxWriter,
    a: Operand,
    b: Operand,
    a_scale: Operand,
    b_scale: Operand,
    a_zero: Operand | None = None,
    b_zero: Operand | None = None,
    bias: Operand | None = None,
) -> Operand:
    sums = g.cast(matmul_integer(g, a, b, a_zero, b_zero), a_scale.dtype)
    y = g.mul(sums, g.mul(a_scale, b_scale))
    return g.biased(y, bias)
