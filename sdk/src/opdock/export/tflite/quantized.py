"""Which quantized nodes TFLite has kernels for. The others are computed in floats."""

from typing import Any

import numpy as np

from opdock import ops
from opdock.export import quantized
from opdock.export.tflite.options import padding_name, resize_options
from opdock.export.translate import Results
from opdock.formats.writer import Writer
from opdock.ir import Node, Operand, Quantization
from opdock.ops.layers import LAYERS

_BETWEEN_ANY_SCALES = (
    *(ops.Add, ops.Clip, ops.LeakyRelu),
    *(ops.Mean, ops.Mul, ops.Relu, ops.Sub),
)
_WITHIN_ONE_SCALE = (ops.AveragePool2D, ops.Maximum, ops.Minimum, ops.Resize)
# The real range that the result's type must span.
_INTO_ONE_RANGE = {ops.Sigmoid: (0, 1), ops.Softmax: (0, 1), ops.Tanh: (-1, 1)}


def compute(g: Writer, node: Node[Any]) -> Results:
    stored = [x for x in node.data_operands() if x.quantization is not None]
    if not stored or isinstance(node.attrs, (*quantized.CONVERSIONS, ops.Lstm)):
        return None
    return None if _has_kernel(node) else quantized.through_floats(g, node)


def quantize(g: Writer, node: Node[ops.Quantize]) -> Results:
    if _is_usual(node.inputs[0]) and _is_usual(node.outputs[0]):
        return None
    return quantized.requantize_through_floats(g, node)


def dequantize(g: Writer, node: Node[ops.Dequantize]) -> Results:
    (x,) = node.inputs
    if x.data is None and (_is_usual(x) or x.dtype == np.float16):
        return None
    return quantized.dequantize_by_arithmetic(g, node)


def _is_usual(x: Operand) -> bool:
    """One scale, and 8 bits or else 16 without a zero point."""
    if x.quantization is None or x.quantization.axis is not None:
        return False
    return x.dtype.itemsize == 1 or (x.dtype == np.int16 and x.quantization.zero_point == 0)


def _has_kernel(node: Node[Any]) -> bool:
    attrs, x, y = node.attrs, node.inputs[0], node.outputs[0]
    if attrs.moves_data and not isinstance(attrs, ops.MaxPool2D | ops.ReduceMax | ops.ReduceMin):
        return y.dtype != np.int16 or _is_usual(y)
    if isinstance(attrs, LAYERS):
        return _is_usual(x) and _is_usual(y) and _are_usual_weights(node)
    if not all(map(_is_usual, node.data_operands())):
        return False
    if isinstance(attrs, ops.AveragePool2D) and padding_name(node) is None:
        return False
    if isinstance(attrs, ops.Resize) and attrs.mode == "linear" and not resize_options(node):
        return False
    if isinstance(attrs, _WITHIN_ONE_SCALE):
        return len({operand.quantization for operand in node.data_operands()}) == 1
    if y.dtype.itemsize > 1:
        return attrs.moves_data or isinstance(attrs, ops.Add | ops.Mul | ops.Relu | ops.Sub)
    if isinstance(attrs, ops.HardSwish) and y.quantization is not None:
        return bool(x.quantization.scale < 128 * y.quantization.scale)
    if real_range := _INTO_ONE_RANGE.get(type(attrs)):
        low, high = real_range
        scale = (high - low) / 256
        return y.quantization == Quantization(scale, np.iinfo(y.dtype).min - low / scale)
    return attrs.moves_data or isinstance(attrs, _BETWEEN_ANY_SCALES)


def _are_usual_weights(node: Node[Any]) -> bool:
    x, weights, bias = node.inputs
    if bias is not None and bias.data is None and bias.quantization is None:
        return False
    if x.dtype == np.uint8:
        return weights.dtype == np.uint8 and weights.quantization.axis is None
    return bool(weights.dtype == np.int8 and not weights.quantization.zero_points.any())
