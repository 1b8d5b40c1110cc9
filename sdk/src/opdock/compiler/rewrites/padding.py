"""A Pad of zeros goes into the convolution that follows, as exports from TensorFlow need."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from opdock import ops
from opdock.compiler.rewrites.editor import Editor, rewriting
from opdock.ir import Layout, Node, Operand, permuted
from opdock.ir.sizes import same
from opdock.ops.window import WindowOperator

_CONVOLUTIONS = ("Conv2D", "DepthwiseConv2D", "DynamicConv2D", "HybridConv2D")


@rewriting(WindowOperator)
def fold_padding(graph: Editor, node: Node[Any]) -> Operand | None:
    if node.op not in _CONVOLUTIONS:
        return None
    padded, weights, bias = node.inputs
    pad = graph.producer(padded, ops.Pad)
    if pad is None or not pad.attrs.fills_with_zeros(padded):
        return None
    batch, channels, *spatial = permuted(pad.attrs.pads, graph.layout.axes_to(Layout.NCHW))
    if not same((*batch, *channels), (0, 0, 0, 0)):
        return None
    # A kernel may skip its own padding, where an infinite weight would have made NaN of a zero.
    if weights.data is None or not np.isfinite(weights.data).all():
        return None
    pairs = zip(spatial, node.attrs.pads, strict=True)
    pads = tuple((outer[0] + own[0], outer[1] + own[1]) for outer, own in pairs)
    return graph.copy(node, pad.inputs[0], weights, bias, attrs=replace(node.attrs, pads=pads))
