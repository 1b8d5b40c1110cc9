"""The work between 1-D convolutions and pools is done at rank 4, as theirs is.

Those run on images of one row. When the nodes between them do too, the layout holds from one
convolution to the next, and what is next to a convolution can be folded into it.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, TypeVar

from opdock import ops
from opdock.compiler.rewrites.editor import Editor, Rewrite, rewriting
from opdock.compiler.rewrites.patterns import connected
from opdock.ir import Graph, LayoutRule, Node, Operand, Operator, Shape
from opdock.ir.sizes import same
from opdock.ops.axis import AlongAxis
from opdock.ops.reduction import Reduction

_Item = TypeVar("_Item")


def raising_1d_work(graph: Graph) -> list[Rewrite]:
    """The rewrites for this graph, if it needs any."""
    height = graph.layout.index("H")
    spatial = [node for node in graph.nodes if node.attrs.layout_rule is LayoutRule.SPATIAL]
    images = [x for node in spatial for x in (node.inputs[0], node.outputs[0]) if x.rank == 4]
    rows = [image.name for image in images if same(image.shape[height], 1)]
    if not rows:
        return []
    signals = connected(rows, _links(graph, height))

    @rewriting(Operator)
    def raise_rank(graph: Editor, node: Node[Any]) -> Operand | None:
        y = node.outputs[0]
        attrs = _raised(node, height) if y.name in signals else None
        if attrs is None:
            return None
        inputs = [x and graph.reshape(x, _as_image(x.shape, height)) for x in node.inputs]
        return graph.reshape(graph.copy(node, *inputs, attrs=attrs), y.shape)

    return [raise_rank]


def _links(graph: Graph, height: int) -> Iterator[tuple[str, str]]:
    """Pairs of tensors with a node between them that can be raised, or that only changes rank."""
    for node in graph.nodes:
        if _raised(node, height) or _only_changes_rank(node, height):
            yield from ((x.name, node.outputs[0].name) for x in node.variable_inputs)


def _inserted(items: tuple[_Item, ...], position: int, item: _Item) -> tuple[_Item, ...]:
    return (*items[:position], item, *items[position:])


def _as_image(shape: Shape, height: int) -> Shape:
    return _inserted((1, 1, 1, *shape)[-3:], height, 1)


def _only_changes_rank(node: Node[Any], height: int) -> bool:
    if not isinstance(node.attrs, ops.Reshape):
        return False
    signal, image = sorted((node.inputs[0].shape, node.outputs[0].shape), key=len)
    return len(signal) == 3 and same(image, _as_image(signal, height))


def _raised(node: Node[Any], height: int) -> Operator | None:
    """The attributes that do the same to images, if the node works at rank 3 and there are any."""
    if [y.rank for y in node.outputs] != [3]:
        return None
    quantizations = (x.quantization for x in (*node.inputs, *node.outputs) if x)
    if any(q and q.axis is not None for q in quantizations):
        return None

    def image_axis(axis: int) -> int:
        return axis + 1 if axis >= height else axis

    match attrs := node.attrs:
        case ops.Slice():
            return replace(attrs, ranges=_inserted(attrs.ranges, height, range(1)))
        case ops.Pad():
            return replace(attrs, pads=_inserted(attrs.pads, height, (0, 0)))
        case Reduction():
            return replace(attrs, axes=tuple(map(image_axis, attrs.axes)))
        case AlongAxis():
            return replace(attrs, axis=image_axis(attrs.axis))
    return attrs if attrs.layout_rule is LayoutRule.ELEMENTWISE else None
