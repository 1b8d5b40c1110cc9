"""Elementwise work comes before a broadcast, which then often has nothing left to do."""

from __future__ import annotations

from typing import Any

from opdock import ops
from opdock.compiler.rewrites.editor import Editor, rewriting
from opdock.ir import LayoutRule, Node, Operand, Operator
from opdock.ir.sizes import same
from opdock.ops.checks import may_refuse_values
from opdock.ops.movement import repeats_to


@rewriting(Operator)
def delay_broadcast(graph: Editor, node: Node[Any]) -> Operand | None:
    if node.attrs.layout_rule is not LayoutRule.ELEMENTWISE:
        return None
    y = node.outputs[0]
    inputs = tuple(x and _before_broadcast(graph, x) for x in node.inputs)
    if inputs == node.inputs or y.quantization:
        return None
    if may_refuse_values(node):  # an empty result would not have met them
        return None
    small = graph.copy(node, *inputs)
    if same(small.shape, y.shape):
        return small
    tiled = graph.add(ops.Tile(tuple(map(repeats_to, small.shape, y.shape))), small)
    return graph.reshape(tiled, y.shape)


def _before_broadcast(graph: Editor, y: Operand) -> Operand:
    """What `y` is made of, if a Tile gives it by repeating only axes of size 1."""
    tile = graph.producer(y, ops.Tile)
    if tile is None:
        return y
    x: Operand = tile.inputs[0]
    axes = zip(x.shape, tile.attrs.repeats, strict=True)
    return x if all(same(size, 1) or same(repeats, 1) for size, repeats in axes) else y
