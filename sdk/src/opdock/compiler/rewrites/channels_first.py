"""Elementwise work that a converter has left channels first, between 1-D convolutions.

PyTorch's converter to TFLite transposes each signal to NHWC for a convolution, and back after it.
Here the work between two of them is done on NHWC too. Each node gets transpositions of its own,
which cancel with its neighbours' and with the converter's. That pays only if fewer are left, so it
is decided for a whole region of connected nodes.

The count holds only where one NHWC backend has all this work. Under NCHW, the converter's
transpositions cancel with the permutes, and between two backends none may cancel at all.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any

from opdock import ops
from opdock.compiler.rewrites.editor import Editor, Rewrite, rewriting
from opdock.compiler.rewrites.patterns import regions
from opdock.compiler.rewrites.placement import PlacementVeto
from opdock.ir import Graph, Layout, LayoutRule, Node, Operand, Operator
from opdock.ir.sizes import same

_TO_NHWC, _FROM_NHWC, _TURN = (0, 2, 3, 1), (0, 3, 1, 2), (0, 2, 1)


def moving_channels_last(graph: Graph, veto: PlacementVeto | None) -> list[Rewrite]:
    """The rewrite for this NHWC graph, if it needs one."""
    moved = {name for region in _paying_regions(graph) for name in region}
    if not moved or (veto and not veto.shares_a_backend(_involved(graph), Layout.NHWC)):
        return []

    @rewriting(Operator)
    def move_channels_last(graph: Editor, node: Node[Any]) -> Operand | None:
        if node.outputs[0].name not in moved or not _works_on_signals(node):
            return None
        y = graph.copy(node, *(x and _as_row(graph, x) for x in node.inputs))
        return graph.transpose(graph.reshape(y, (y.shape[0], *y.shape[2:])), _TURN)

    return [move_channels_last]


def _involved(graph: Graph) -> Iterator[Node[Any]]:
    for node in graph.nodes:
        is_spatial = node.attrs.layout_rule is LayoutRule.SPATIAL
        if is_spatial or node.op in ("Reshape", "Transpose") or _works_on_signals(node):
            yield node


def _as_row(graph: Editor, x: Operand) -> Operand:
    earlier = graph.producer(x, ops.Transpose)
    if earlier and earlier.attrs.axes == _TURN:
        x = earlier.inputs[0]
    else:
        x = graph.transpose(graph.reshape(x, (1, 1, 1, *x.shape)[-3:]), _TURN)
    return graph.reshape(x, (x.shape[0], 1, *x.shape[1:]))


def _works_on_signals(node: Node[Any]) -> bool:
    ranks = [y.rank for y in node.outputs]
    if node.attrs.layout_rule is not LayoutRule.ELEMENTWISE or ranks != [3]:
        return False
    quantizations = (x.quantization for x in (*node.inputs, *node.outputs) if x)
    return not any(q and q.axis is not None for q in quantizations)


def _paying_regions(graph: Graph) -> Iterator[set[str]]:
    """Each as the names of its tensors."""
    saved, passages = _converter_transpositions(graph)
    if not saved:
        return
    work = [node for node in graph.nodes if _works_on_signals(node)]
    links = [(x.name, node.outputs[0].name) for node in work for x in node.variable_inputs]
    inside = passages | {node.outputs[0].name for node in work}
    others = [node for node in graph.nodes if inside.isdisjoint(y.name for y in node.outputs)]
    # What any other node reads or writes would need a new transposition.
    edges = {x.name for node in others for x in (*node.variable_inputs, *node.outputs)}
    edges |= {x.name for x in (*graph.inputs, *graph.outputs)}
    for region in regions(saved, links):
        if sum(saved[name] for name in region) > len(region & edges):
            yield region


def _converter_transpositions(graph: Graph) -> tuple[Counter[str], set[str]]:
    """How many lead to or from each signal, and the results of the reshapes that join the two."""
    moves = [node for node in graph.nodes if isinstance(node.attrs, ops.Transpose)]
    from_nhwc = {node.outputs[0].name for node in moves if node.attrs.axes == _FROM_NHWC}
    to_nhwc = {node.inputs[0].name for node in moves if node.attrs.axes == _TO_NHWC}
    counts, passages = Counter[str](), set()
    for node in graph.nodes:
        if isinstance(node.attrs, ops.Reshape):
            (x,), (y,) = node.inputs, node.outputs
            if x.name in from_nhwc or y.name in to_nhwc:
                image, signal = (x, y) if x.name in from_nhwc else (y, x)
                if same(image.shape, (*signal.shape[:2], 1, *signal.shape[2:])):
                    counts[signal.name] += 1
                    passages.add(y.name)
    return counts, passages
