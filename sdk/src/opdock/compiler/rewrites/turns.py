"""Slices at a loop's counter, which have another place or size in every turn, become indexing."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from opdock import ops
from opdock.compiler.rewrites.editor import Editor, rewriting
from opdock.compiler.rewrites.patterns import is_one_tensor
from opdock.formats.size_tensors import can_hold_sizes, size_array
from opdock.ir import Node, Operand
from opdock.ir.sizes import Size, length, same
from opdock.ir.sizes.turns import follows_turn


@rewriting(ops.Concat)
def recognise_update(graph: Editor, node: Node[Any]) -> Operand | None:
    """`concat(x[:i], item, x[i + 1:])` is how older converters store an item of a list."""
    if len(node.inputs) != 3:
        return None
    (head, item, tail), axis = node.inputs, node.attrs.axis
    before, after = graph.producer(head, ops.Slice), graph.producer(tail, ops.Slice)
    if not (before and after and is_one_tensor(before.inputs[0], after.inputs[0])):
        return None
    if not follows_turn(head.shape[axis]):
        return None
    x, start, count = before.inputs[0], head.shape[axis], item.shape[axis]
    rest = x.shape[axis] - start - count
    if not (_takes(before, axis, 0, start) and _takes(after, axis, start + count, rest)):
        return None
    places = _places(graph, start, count, 1)
    if places is None:
        return None
    if not same(math.prod(x.shape[:axis]), 1):
        along = graph.reshape(places, [count if at == axis else 1 for at in range(x.rank)])
        repeats = tuple(1 if at == axis else size for at, size in enumerate(item.shape))
        return graph.add(ops.ScatterElements(axis), x, graph.add(ops.Tile(repeats), along), item)
    rows, new_rows = (graph.reshape(part, part.shape[axis:]) for part in (x, item))
    updated = graph.add(ops.ScatterNd(), rows, graph.reshape(places, (count, 1)), new_rows)
    return graph.reshape(updated, node.outputs[0].shape)


@rewriting(ops.Slice)
def gather_at_turn(graph: Editor, node: Node[Any]) -> Operand | None:
    """`x[i : i + 1]`. A backend then has one node for all turns, where it would have one each."""
    (x,), ranges = node.inputs, node.attrs.ranges
    moving = [axis for axis, taken in enumerate(ranges) if follows_turn(taken.start)]
    if len(moving) != 1:
        return None
    (axis,), taken = moving, ranges[moving[0]]
    places = _places(graph, taken.start, length(taken), taken.step)
    if places is None:
        return None
    y = graph.add(ops.Gather(axis), x, places)
    if same(y.shape, node.outputs[0].shape) and _takes(node, axis, taken.start, length(taken)):
        return y
    return graph.add(ops.Slice((*ranges[:axis], range(length(taken)), *ranges[axis + 1 :])), y)


def _takes(node: Node[Any], axis: int, start: int, count: int) -> bool:
    """Whether a Slice takes these indices of one axis, and all of the others."""
    wanted = [(0, size, 1) for size in node.inputs[0].shape]
    wanted[axis] = start, count, 1
    return same(
        tuple((one.start, length(one), one.step) for one in node.attrs.ranges), tuple(wanted)
    )


def _places(graph: Editor, start: int, count: int, step: int) -> Operand | None:
    index_type = np.dtype(np.int64)
    if (
        isinstance(count, Size)
        or not count
        or not can_hold_sizes(Operand("", (count,), index_type))
    ):
        return None
    return graph.size_tensor(
        size_array((start + at * step for at in range(count)), (count,)), index_type
    )
