"""Arithmetic with one constant a channel goes into the weights and the bias that come before it.

This is how batch normalization folds, how MatMul and Add become one FullyConnected, and how
attention's scale goes into its queries.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from opdock import ops
from opdock.compiler.rewrites.editor import Editor, clamps, rewriting
from opdock.compiler.rewrites.patterns import (
    LONGEST_CHAIN,
    MODEST,
    is_modest,
    is_wide_float,
)
from opdock.compiler.rewrites.weights import has_constant_parameters, scaled_rows
from opdock.ir import Array, LayoutRule, Node, Operand, Operator
from opdock.ir.sizes import same, symbols_in
from opdock.ops.layers import LAYERS
from opdock.ops.movement import axis_after_reshape

_WEIGHTED = {
    *(layer.__name__ for layer in LAYERS),
    *("DynamicConv2D", "DynamicFullyConnected", "PackedFullyConnected", "LayerNorm", "RmsNorm"),
}


@rewriting(ops.Add, ops.Sub, ops.Mul, ops.Div)
def fold_output_scaling(graph: Editor, node: Node[Any]) -> Operand | None:
    y, constant = node.inputs
    if y.data is not None and isinstance(node.attrs, ops.Add | ops.Mul):
        constant, y = y, constant
    if constant.data is None or not is_wide_float(y):
        return None
    is_shift = isinstance(node.attrs, ops.Add | ops.Sub)
    way = _way_from_layer(graph, y, constant, is_shift)
    if not way or not same(y.shape, node.outputs[0].shape):
        return None
    layer, *between = way
    parameters = _folded(graph, layer, node, constant.data.reshape(-1))
    if parameters is None:
        return None
    activation = node.attrs.activation
    if not between and hasattr(layer.attrs, "activation"):
        attrs = replace(layer.attrs, activation=activation)
        return graph.copy(layer, layer.inputs[0], *parameters, attrs=attrs)
    y = graph.copy(layer, layer.inputs[0], *parameters)
    for step in between:
        y = graph.copy(step, y, *step.inputs[1:])
    return graph.copy(node, y, attrs=ops.Clip(*activation)) if clamps(node) else y


def _way_from_layer(
    graph: Editor, y: Operand, constant: Operand, is_shift: bool
) -> list[Node[Any]]:
    """The layer whose channels `constant` meets in `y`, and the nodes between, in running order.

    It is empty unless nothing else reads what they give.
    """
    sizes = enumerate(constant.shape, start=y.rank - constant.rank)
    axes = [axis for axis, size in sizes if size != 1]
    between: list[Node[Any]] = []
    if min(axes, default=0) < 0:
        return []
    for _ in range(LONGEST_CHAIN):
        layer = graph.private_producer(y, Operator)
        if layer and layer.op in _WEIGHTED and not isinstance(layer.attrs, ops.Custom):
            is_by_channel = axes in ([], [_channel_axis(graph, layer)])
            return [layer, *reversed(between)] if is_by_channel else []
        node = graph.private_producer(y, ops.Transpose, ops.Reshape, ops.BatchMatMul)
        if node is None or (isinstance(node.attrs, ops.BatchMatMul) and (axes or is_shift)):
            break
        x = node.inputs[0]
        if isinstance(node.attrs, ops.Transpose):
            axes = [node.attrs.axes[axis] for axis in axes]
        else:
            earlier = [axis_after_reshape(y.shape, axis, x.shape, same) for axis in axes]
            if None in earlier:
                break
            axes = [axis for axis in earlier if axis is not None]
        between.append(node)
        y = x
    return []


def _channel_axis(graph: Editor, layer: Node[Any]) -> int:
    is_spatial = layer.attrs.layout_rule is LayoutRule.SPATIAL
    return graph.layout.index("C") if is_spatial else layer.outputs[0].rank - 1


def _folded(
    graph: Editor, layer: Node[Any], node: Node[Any], values: Array
) -> list[Operand | None] | None:
    """The layer's constants, so that they also do `node`, if all the constants are modest."""
    if not has_constant_parameters(layer):
        return None
    _, weights, bias, *packing = layer.inputs
    channels = layer.outputs[0].shape[_channel_axis(graph, layer)]
    if symbols_in(channels):  # as in a normalization over all of an image
        return None
    values = values if values.size == channels else values.repeat(channels)
    if not channels or not is_modest(values) or (bias and not is_modest(bias.data)):
        return None
    if isinstance(node.attrs, ops.Add | ops.Sub):
        shift = np.add if isinstance(node.attrs, ops.Add) else np.subtract
        old_bias = np.zeros_like(values) if bias is None else bias.data
        return [weights, graph.derive(shift, shift, old_bias, values), *packing]
    if isinstance(node.attrs, ops.Div):
        if abs(values).min() < 1 / MODEST:
            return None
        values = 1 / values
    bias = bias and graph.derive(np.multiply, np.multiply, bias.data, values)
    if packing:
        scales, zero_points = packing
        scales = scales and scaled_rows(graph, scales, values)
        return [weights, bias, scales, zero_points] if scales else None
    weights = scaled_rows(graph, weights or graph.constant(np.ones_like(values)), values)
    return [weights, bias] if weights else None
