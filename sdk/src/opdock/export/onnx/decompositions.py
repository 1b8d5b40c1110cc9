"""What ONNX has no one operator for. A quantized node becomes floats between Q and DQ nodes."""

from dataclasses import replace
from typing import Any

import numpy as np

from opdock import ops
from opdock.export import decompose, quantized
from opdock.export.onnx.recurrent import is_standard
from opdock.export.recurrent import unroll
from opdock.export.translate import Decompositions, Results
from opdock.formats.writer import Writer
from opdock.ir import Node, Operator
from opdock.ops.reduction import Reduction


def _quantized(g: Writer, node: Node[Any]) -> Results:
    stored = [x for x in node.data_operands() if x.quantization is not None]
    if not stored or isinstance(
        node.attrs, (*quantized.CONVERSIONS, ops.Lstm, ops.DynamicFullyConnected)
    ):
        return None
    if node.attrs.moves_data and stored[0].dtype.itemsize > 2:  # too many bits for float32
        return None
    return quantized.through_floats(g, node)


def _dequantize(g: Writer, node: Node[ops.Dequantize]) -> Results:
    (x,) = node.inputs
    if x.quantization is not None:
        is_bias = x.dtype == np.int32 and not x.quantization.zero_points.any()
        if x.dtype.itemsize <= 2 or is_bias:
            return None
    return quantized.dequantize_by_arithmetic(g, node)


def _pad(g: Writer, node: Node[ops.Pad]) -> Results:
    mode = node.attrs.mode
    if mode in ("constant", "edge") or (mode == "reflect" and decompose.reflects_once(node)):
        return None
    return decompose.pad_by_gathering(g, node)


def _pool(g: Writer, node: Node[Any]) -> Results:
    """Engines want pads that are smaller than the window."""
    pairs = zip(node.attrs.pads, node.attrs.window, strict=True)
    return (
        None
        if all(max(pads) < taps for pads, taps in pairs)
        else decompose.pool_after_padding(g, node)
    )


def _resize(g: Writer, node: Node[ops.Resize]) -> Results:
    """Where `nearest` does more than repeat elements, each engine settles its ties its own way."""
    attrs = node.attrs
    plain = replace(attrs, steps=None, shifts=(0.0, 0.0))
    if attrs.mode == "nearest":
        plain = ops.Resize(attrs.size, "nearest")
        if any(new % old for new, old in zip(attrs.size, node.inputs[0].shape[2:], strict=True)):
            return decompose.resize_by_gathering(g, node)
    if not decompose.resizes_alike(node, plain):
        return decompose.resize_by_gathering(g, node)
    return None if plain == attrs else g.op(plain, *node.inputs)


def _softmax(g: Writer, node: Node[ops.Softmax]) -> Results:
    if node.attrs.beta == 1:
        return None
    return g.op(ops.Softmax(node.attrs.axis), g.mul(node.inputs[0], node.attrs.beta))


def _squared_difference(g: Writer, node: Node[Any]) -> Results:
    difference = g.sub(*node.inputs)
    return g.mul(difference, difference)


def _batch_matmul(g: Writer, node: Node[ops.BatchMatMul]) -> Results:
    flags = node.attrs.transpose_a, node.attrs.transpose_b
    if not any(flags):
        return None
    pairs = zip(node.inputs, flags, strict=True)
    a, b = (g.move_axis(x, -1, -2) if flag else x for x, flag in pairs)
    return decompose.like(g, node, ops.BatchMatMul(), a, b)


DECOMPOSITIONS: Decompositions = (
    # These come first, so that the nodes which they add each get their own Q and DQ.
    (ops.FullyConnected, decompose.flatten_rows),
    (ops.BatchMatMul, _batch_matmul),
    (Operator, _quantized),
    (decompose.ARITHMETIC, decompose.widen_integers),
    (Operator, decompose.split_off_activation),
    ((ops.Rnn, ops.Gru, ops.Lstm), lambda g, node: None if is_standard(node) else unroll(g, node)),
    (ops.Quantize, quantized.requantize_through_floats),
    (ops.Dequantize, _dequantize),
    (ops.Pad, _pad),
    ((ops.AveragePool2D, ops.MaxPool2D), _pool),
    (ops.Resize, _resize),
    (Reduction, decompose.reduce_no_axis),
    (ops.PRelu, decompose.expand_for_prelu),
    (ops.Softmax, _softmax),
    (ops.SquaredDifference, _squared_difference),
    (ops.NotEqual, lambda g, node: g.op(ops.Not(), g.equal(*node.inputs))),
    (ops.Rsqrt, lambda g, node: g.div(1, g.op(ops.Sqrt(), *node.inputs))),
)
