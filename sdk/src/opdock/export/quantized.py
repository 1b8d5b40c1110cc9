"""Decompositions of quantized nodes that a format computes in floats."""

from dataclasses import replace
from typing import Any

import numpy as np

from opdock import ops
from opdock.export.translate import Results
from opdock.formats.writer import Writer
from opdock.ir import Node, Operand, Quantization
from opdock.ops.activation import NO_ACTIVATION
from opdock.ops.layers import LAYERS

CONVERSIONS = (ops.Bitcast, ops.Cast, ops.Dequantize, ops.Quantize)
"""The operators to which a quantized operand is more than a way to store real values."""


def through_floats(g: Writer, node: Node[Any]) -> Results:
    """Dequantize the inputs, compute in float32, and quantize the results."""
    attrs, inputs, y = node.attrs, list(node.inputs), node.outputs[0]
    if isinstance(attrs, LAYERS) and inputs[2] is not None:
        inputs[2] = scaled_bias(g, inputs[2], inputs[0], inputs[1])
    if isinstance(attrs, ops.Pad) and y.quantization is not None:
        attrs = replace(attrs, value=float(y.quantization.dequantize(np.array(attrs.value))))
    if hasattr(attrs, "activation") and clamps_alike(attrs.activation, NO_ACTIVATION, y):
        attrs = replace(attrs, activation=NO_ACTIVATION)
    results = g.op_outputs(attrs, *(x and g.dequantized(x) for x in inputs))
    return [quantized_like(g, *pair) for pair in zip(results, node.outputs, strict=True)]


def scaled_bias(g: Writer, bias: Operand, x: Operand, weights: Operand) -> Operand:
    """A quantized layer's bias with the scales that it has by definition, which files state."""
    assert x.quantization is not None
    assert weights.quantization is not None
    scales = x.quantization.scale * weights.quantization.scales
    return g.relabelled(bias, Quantization(scales, 0, axis=0))


def quantized_like(g: Writer, real: Operand, y: Operand) -> Operand:
    return real if y.quantization is None else g.op(ops.Quantize(y.dtype, y.quantization), real)


def clamps_alike(first: ops.Activation, second: ops.Activation, y: Operand) -> bool:
    return first.stored_bounds(y) == second.stored_bounds(y)


def requantize_through_floats(g: Writer, node: Node[ops.Quantize]) -> Results:
    (x,) = node.inputs
    if x.type_name == "float32":
        return None
    return g.op(node.attrs, g.cast(g.dequantized(x), np.float32))


def dequantize_by_arithmetic(g: Writer, node: Node[ops.Dequantize]) -> Operand:
    (x,) = node.inputs
    if x.data is not None:
        return g.constant(
            x.quantization.dequantize(x.data) if x.quantization else x.data, "float32"
        )
    real = g.cast(x, np.float32)
    if x.quantization is None:
        return real
    scales, zero_points = (
        g.along(g.constant(vector, np.float32), x.quantization.axis or 0, max(x.rank, 1))
        for vector in (x.quantization.scales, x.quantization.zero_points)
    )
    return g.reshape(g.mul(g.sub(real, zero_points), scales), x.shape)
