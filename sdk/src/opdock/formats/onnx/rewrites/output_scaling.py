"""Arithmetic with one constant a channel goes into the weights and the bias that come before it.

This is how batch normalization folds, how MatMul and Add become one FullyConnected, and how
attention's scale goes into its queries.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from opdock import ops
from opdock.formats.onnx.rewrites.editor import LONGEST_CHAIN, MODEST, Editor, rewriting
from opdock.formats.writer import Writer
from opdock.ir import LayoutRule, Node, Operand, Operator, Quantization
from opdock.ops.catalog import LAYERS
from opdock.ops.movement import axis_after_reshape

_WEIGHTED = (*LAYERS, ops.DynamicFullyConnected, ops.LayerNorm)


@rewriting(ops.Add, ops.Sub, ops.Mul, ops.Div)
def fold_output_scaling(editor: Editor, node: Node[Any]) -> None:
    y, constant = node.inputs
    if y.data is not None and isinstance(node.attrs, ops.Add | ops.Mul):
        constant, y = y, constant
    if constant.data is None or y.dtype == np.float16 or y.shape != node.outputs[0].shape:
        return
    is_shift = isinstance(node.attrs, ops.Add | ops.Sub)
    layer = _layer_before(editor, y, constant, is_shift)
    if layer is None or not np.isfinite(constant.data).all():
        return
    x, weights, bias = layer.inputs
    if any(parameter and parameter.data is None for parameter in (weights, bias)):
        return
    g, channels = editor.g, (layer.outputs[0].shape[_channel_axis(layer)],)
    vector = g.expand(g.reshape(constant, [constant.size]), channels)
    if is_shift:
        bias = g.op(node.attrs, bias or g.full(channels, 0, y.dtype), vector)
    elif weights := _scaled(g, node.attrs, weights or g.full(channels, 1, y.dtype), vector):
        bias = bias and g.op(node.attrs, bias, vector)
    else:
        return
    editor.put(layer, layer.attrs, x, weights, bias)
    last = editor.nodes[y.name]
    editor.put(node, last.attrs, *last.inputs, like=last)


def _layer_before(
    editor: Editor, y: Operand, constant: Operand, is_shift: bool
) -> Node[Any] | None:
    """The layer whose channels `constant` meets in `y`, if nothing else sees what lies between."""
    sizes = enumerate(constant.shape, start=y.rank - constant.rank)
    axes = [axis for axis, size in sizes if size != 1]
    for _ in range(LONGEST_CHAIN):
        if layer := editor.private_producer(y, *_WEIGHTED):
            return layer if axes in ([], [_channel_axis(layer)]) else None
        node = editor.private_producer(y, ops.Transpose, ops.Reshape, ops.BatchMatMul)
        if node is None or (isinstance(node.attrs, ops.BatchMatMul) and (axes or is_shift)):
            return None
        x = node.inputs[0]
        if isinstance(node.attrs, ops.Transpose):
            axes = [node.attrs.axes[axis] for axis in axes]
        else:
            earlier = [axis_after_reshape(y.shape, axis, x.shape) for axis in axes]
            if None in earlier:
                return None
            axes = [axis for axis in earlier if axis is not None]
        y = x
    return None


def _channel_axis(layer: Node[Any]) -> int:
    return 1 if layer.attrs.layout_rule is LayoutRule.SPATIAL else layer.outputs[0].rank - 1


def _scaled(g: Writer, scale: Operator, weights: Operand, vector: Operand) -> Operand | None:
    """The weights times or over one number for each row. Quantized ones get other scales."""
    factors, own = g.values(vector), weights.quantization
    if own is None:
        is_finite = isinstance(scale, ops.Mul) or factors.all()
        return g.op(scale, weights, g.along(vector, 0, weights.rank)) if is_finite else None
    if not factors.size or not np.all((factors > 1 / MODEST) & (factors < MODEST)):
        return None
    scales = own.scales * factors if isinstance(scale, ops.Mul) else own.scales / factors
    return g.builder.operand(
        replace(weights, quantization=Quantization(scales, own.zero_points, 0))
    )
