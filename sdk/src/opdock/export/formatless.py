"""Decompositions of the operators that no format has."""

from typing import Any

import numpy as np

from opdock import ops
from opdock.formats.definitions import DEFINITIONS, by_definition
from opdock.formats.writer import Writer
from opdock.ir import Array, Node, Operand

_COMBINATIONS = {
    "add": (ops.Sum, 0),
    "max": (ops.ReduceMax, -np.inf),
    "min": (ops.ReduceMin, np.inf),
}


def _by_definition(g: Writer, node: Node[Any]) -> Any:
    return by_definition(g.builder, node)


def _sizes(g: Writer, node: Node[ops.Sizes]) -> Operand:
    return g.constant(np.array(node.attrs.values, node.attrs.dtype).reshape(node.attrs.shape))


def _trees(g: Writer, node: Node[ops.TreeEnsemble]) -> Operand:
    """Every row goes one level down every tree at once. A leaf is a node that links to itself."""
    x, roots, features, thresholds, links, leaves, starts = node.inputs
    (rows, width), inner, (count, run) = x.shape, thresholds.size, leaves.shape

    def table(of_nodes: Array, of_leaves: Any) -> Operand:
        of_leaves = np.broadcast_to(of_leaves, (count, *of_nodes.shape[1:]))
        return g.constant(np.concatenate([of_nodes, of_leaves]).reshape(-1), of_nodes.dtype)

    def look_up(values: Operand, indices: Operand) -> Operand:
        return g.op(ops.Gather(), values, indices)

    def positions(links: Array) -> Array:
        return np.where(links < 0, inner + ~links, links).astype(np.int32)

    following = table(positions(links.data), inner + np.arange(count)[:, None])
    columns, bounds = table(features.data, 0), table(thresholds.data, 0)
    row_starts = g.constant(width * np.arange(rows)[:, None], np.int32)
    elements, at = g.reshape(x, [-1]), g.constant(np.tile(positions(roots.data), (rows, 1)))
    for _ in g.unroll(_depth(links.data)):
        value = look_up(elements, g.add(look_up(columns, at), row_starts))
        is_greater = g.cast(g.less(look_up(bounds, at), value), np.int32)
        way = g.where(g.equal(value, value), is_greater, 2)
        at = look_up(following, g.add(g.mul(at, 3), way))

    reduction, neutral = _COMBINATIONS[node.attrs.combine]
    g.reserve((count, node.attrs.columns))
    dense = np.full((count, node.attrs.columns), neutral, x.dtype)
    np.put_along_axis(dense, starts.data[:, None] + np.arange(run), leaves.data, axis=1)
    reached = look_up(g.constant(dense), g.sub(at, inner))
    return g.reshape(g.op(reduction((1,)), reached), node.outputs[0].shape)


def _depth(links: Array) -> int:
    """The most nodes on any way to a leaf. A node links only to later ones."""
    depths = [0] * len(links)
    for index, targets in reversed(list(enumerate(links.tolist()))):
        depths[index] = 1 + max((depths[target] for target in targets if target >= 0), default=0)
    return max(depths, default=0)


DECOMPOSITIONS = (
    (tuple(getattr(ops, name) for name in DEFINITIONS), _by_definition),
    (ops.Sizes, _sizes),
    (ops.Range, lambda g, node: g.positions(node.attrs.count, dtype=node.attrs.dtype)),
    (ops.TreeEnsemble, _trees),
)
