"""Indices that are broadcast along the last axes move whole rows, and not single elements.

PyTorch's `gather` and `scatter` want an index for each element, so models expand theirs: a graph
network for its messages, and a detector for its best queries.
"""

from __future__ import annotations

from typing import Any

from opdock import ops
from opdock.compiler.rewrites.editor import Editor, rewriting
from opdock.ir import Node, Operand
from opdock.ir.sizes import same


@rewriting(ops.GatherElements)
def gather_rows(graph: Editor, node: Node[Any]) -> Operand | None:
    x, axis = node.inputs[0], node.attrs.axis
    rows = _row_indices(graph, node)
    if rows is None or rows.shape[:axis] != x.shape[:axis]:
        return None
    return graph.copy(node, x, rows, attrs=ops.Gather(axis, batch_axes=axis))


@rewriting(ops.ScatterElements)
def scatter_rows(graph: Editor, node: Node[Any]) -> Operand | None:
    x, _, updates = node.inputs
    rows = None if node.attrs.axis else _row_indices(graph, node)
    if rows is None:
        return None
    column = graph.reshape(rows, (*rows.shape, 1))
    return graph.copy(node, x, column, updates, attrs=ops.ScatterNd(node.attrs.combine))


def _row_indices(graph: Editor, node: Node[Any]) -> Operand | None:
    """The indices without the axes after the node's own, if they repeat along all of those."""
    (x, indices, *_), end = node.inputs, node.attrs.axis + 1
    tile = graph.producer(indices, ops.Tile)
    row = x.shape[end:]
    if tile is None or not row or not same(indices.shape[end:], row):
        return None
    source = tile.inputs[0]
    # With empty rows, the node as written would meet no index that is out of range.
    if not same(source.shape[end:], (1,) * len(row)) or not all(row):
        return None
    rows, repeats = graph.reshape(source, source.shape[:end]), tile.attrs.repeats[:end]
    return rows if same(repeats, (1,) * end) else graph.add(ops.Tile(repeats), rows)
