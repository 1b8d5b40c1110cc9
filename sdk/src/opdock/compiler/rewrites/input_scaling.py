"""A scale and a shift by single numbers go into the convolution that follows them."""

from __future__ import annotations

from typing import Any

import numpy as np

from opdock import ops
from opdock.compiler.rewrites.editor import Editor, rewriting
from opdock.compiler.rewrites.patterns import is_wide_float, line_to
from opdock.compiler.rewrites.weights import has_constant_parameters, scaled_rows
from opdock.ir import Array, Node, Operand
from opdock.ir.sizes import same
from opdock.ops.window import NO_PADS

_LARGEST_FOLDED_SHIFT = 16.0
"""A larger shift may cancel most of the input, which it does exactly only before the sums."""


@rewriting(ops.Conv2D, ops.DepthwiseConv2D)
def fold_input_scaling(graph: Editor, node: Node[Any]) -> Operand | None:
    scaled, weights, bias = node.inputs
    x, slope, intercept = line_to(graph, scaled)
    if x is scaled or not is_wide_float(weights) or not has_constant_parameters(node):
        return None
    # Padding is not shifted, so a shift before a padded convolution stays outside too.
    shifts_first = not same(node.attrs.pads, NO_PADS) or abs(intercept) > _LARGEST_FOLDED_SHIFT
    if slope == 1 and shifts_first:
        return None
    new_weights = scaled_rows(graph, weights, np.array(slope))
    if new_weights is None:
        return None
    if intercept and shifts_first:
        last = graph.uses.writer(scaled)
        assert last is not None
        x = graph.copy(last, x, graph.constant(intercept / slope, x.dtype), attrs=ops.Add())
    elif intercept:
        old_bias = np.zeros((), x.dtype) if bias is None else bias.data
        bias = graph.derive("shifted", _shifted, old_bias, weights.data, np.array(intercept))
    return graph.copy(node, x, new_weights, bias)


def _shifted(bias: Array, weights: Array, shift: Array) -> Array:
    totals = weights.sum((1, 2, 3), np.float64)
    return np.asarray(bias + shift * totals, bias.dtype)
