"""A network with float16 weights computes in float32, which is what processors are fast at.

Each of its nodes gets a Cast to float32 before it and a Cast back after it, and a reader takes the
float32 value from before that second Cast. A Cast to float16 that the file itself asks for still
rounds, and float16 arithmetic that is not connected to such weights stays as it is. So
does a lookup in a table of embeddings, since a run reads few of its rows.
"""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np

from opdock import ops
from opdock.compiler.rewrites.editor import Editor, Replacement, Rewrite, rewriting
from opdock.compiler.rewrites.patterns import connected
from opdock.ir import Graph, Node, Operand, Operator
from opdock.ir.constants import as_float32
from opdock.ops.layers import LAYERS

_HALF, _SINGLE = np.dtype(np.float16), np.dtype(np.float32)
_WEIGHTED = (*LAYERS, ops.PackedFullyConnected, ops.BatchMatMul, ops.Gru, ops.Lstm, ops.Rnn)


def widening_half_precision(graph: Graph) -> Rewrite:
    # A lowering may have widened a layer already, so any result of the file's operator counts.
    layers = {(node.origin, node.index) for node in graph.nodes if _has_weights(node)}
    parts = (node for node in graph.nodes if (node.origin, node.index) in layers)
    results = [y.name for node in parts for y in node.outputs if y.dtype == _HALF]
    network = connected(results, (link for node in graph.nodes for link in pairwise(_halves(node))))

    @rewriting(Operator)
    def widen(graph: Editor, node: Node[Any]) -> Replacement:
        is_bound_to_its_types = isinstance(node.attrs, ops.Bitcast | ops.Custom)
        if is_bound_to_its_types or network.isdisjoint(_halves(node)):
            return None
        if isinstance(node.attrs, ops.Cast | ops.Dequantize):
            return _converted(graph, node)
        is_lookup = isinstance(node.attrs, ops.Gather) and node.inputs[0].data is not None
        if is_lookup or not any(x and x.dtype == _HALF for x in node.inputs):
            return None
        results = graph.copy_multiple(node, *(x and _widened(graph, x) for x in node.inputs))
        return [
            y if y.dtype == old.dtype else graph.add(ops.Cast(old.dtype), y)
            for y, old in zip(results, node.outputs, strict=True)
        ]

    return widen


def _has_weights(node: Node[Any]) -> bool:
    return isinstance(node.attrs, _WEIGHTED) and node.inputs[1].data is not None


def _halves(node: Node[Any]) -> list[str]:
    return [x.name for x in (*node.variable_inputs, *node.outputs) if x.dtype == _HALF]


def _converted(graph: Editor, conversion: Node[Any]) -> Operand | None:
    wide = _before_narrowing(graph, conversion.inputs[0])
    if wide is None or conversion.outputs[0].dtype == _SINGLE:
        return wide
    return graph.copy(conversion, wide)


def _widened(graph: Editor, x: Operand) -> Operand:
    if x.dtype != _HALF:
        return x
    if x.data is not None:
        return graph.derive("float32", as_float32, x.data)
    return _before_narrowing(graph, x) or graph.add(ops.Cast(_SINGLE), x)


def _before_narrowing(graph: Editor, x: Operand) -> Operand | None:
    """The float32 value that one of the file's operators computed, and gave as the float16 `x`."""
    cast = graph.producer(x, ops.Cast)
    if cast is None or x.dtype != _HALF or cast.inputs[0].dtype != _SINGLE:
        return None
    wide: Operand = cast.inputs[0]
    writer = graph.uses.writer(wide)
    is_one_operator = writer and (writer.origin, writer.index) == (cast.origin, cast.index)
    return wide if is_one_operator else None
