"""A sequence that a Loop carries or an If gives, as PyTorch exports a list, becomes one tensor.

The sequences that are made of each other, or that pass into each other at the border of a
subgraph, are a *family*, and all of a family have one form:

- If they are only appended to and then concatenated along one axis, the tensor is that
  concatenation so far, with the axis first. The items may then differ in its size.
- Otherwise it is the items stacked along a new first axis, and they must have one shape.

Either way an append is a Concat along the first axis, which a backend can do in place. An empty
sequence is a scalar, since nothing tells its items' shape. A loop that starts with one changes its
rank in the first turn, so that turn is written out on its own. If it may append nothing, the loop
starts with a tensor of no items instead.
"""

from collections import ChainMap, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from opdock import ops
from opdock.errors import UnsupportedError
from opdock.formats.builder import Builder
from opdock.formats.onnx.calls import Body, Call
from opdock.formats.onnx.passes.sequences import CHANGES, READS, STARTS, position_in, split_of
from opdock.formats.subgraph import empty_list
from opdock.formats.writer import Writer
from opdock.ir import Operand
from opdock.ir.sizes import same, span
from opdock.ops.checks import checked_axis, require


def as_tensors(body: Body) -> Body:
    """`body` and those within it, with calls on tensors for the families that cross a border."""
    families = _Families(body)
    lowered = {}
    for calls in families.that_cross():
        axis = _joining_axis(calls)
        for call in calls:
            lowered[call] = call.helper(partial(_lower, call, axis), call.inputs, call.outputs)
    return _with_calls(body, lowered) if lowered else body


class _Families:
    """A value is known by its graph and its name, since two subgraphs may use the same names."""

    def __init__(self, body: Body) -> None:
        self._leaders: dict[Hashable, Hashable] = {}
        self._at_borders: list[Hashable] = []
        self._calls: list[tuple[Call, Hashable]] = []
        scope = self._visit(body, ChainMap())
        self._ports = [scope.get(name) for name in (*body.inputs, *body.outputs)]

    def that_cross(self) -> Iterator[list[Call]]:
        """The calls of each. One that leaves the graph is left, to be refused."""
        by_leader = defaultdict(list)
        for call, sequence in self._calls:
            by_leader[self._leader(sequence)].append(call)
        crossing = {*map(self._leader, self._at_borders)} - {*map(self._leader, self._ports)}
        for leader, calls in by_leader.items():
            if leader in crossing and any(call.op in STARTS for call in calls):
                yield calls

    def _visit(self, body: Body, outer: ChainMap[Any, Hashable]) -> ChainMap[Any, Hashable]:
        scope = outer.new_child({name: (body, name) for name in (*body.inputs, *body.producers)})
        for call in body.calls:
            inputs, outputs = ([*map(scope.get, names)] for names in (call.inputs, call.outputs))
            op = "" if call.lowering else call.full_op
            if op in (*CHANGES, "Identity"):
                self._join(inputs[0], outputs[0])
            if op in (*STARTS, *CHANGES, *READS):
                self._calls.append((call, inputs[0] if op in READS else outputs[0]))
            for inner in call.bodies:
                own = self._visit(inner, scope)
                takes, gives = ([*map(own.get, names)] for names in (inner.inputs, inner.outputs))
                ports = (inputs[2:], takes[2:], gives[1:]) if op == "Loop" else (gives,)
                for values in zip(*ports, outputs, strict=False) if op in ("If", "Loop") else ():
                    self._join(*values)
                    self._at_borders += values
        return scope

    def _join(self, *values: Hashable) -> None:
        leaders = [self._leader(value) for value in values if value is not None]
        for leader in leaders:
            self._leaders[leader] = leaders[0]

    def _leader(self, value: Hashable) -> Hashable:
        while (above := self._leaders.get(value, value)) != value:
            self._leaders[value] = self._leaders[above]
            value = above
        return value


def _joining_axis(calls: Sequence[Call]) -> int | None:
    """The axis of the first form, or `None` for the second."""
    axes = set()
    for call in calls:
        is_append = call.op == "SequenceInsert" and not any(call.inputs[2:])
        if call.op == "ConcatFromSequence" and not call.attributes.get("new_axis"):
            axes.add(call.attributes["axis"])
        elif not (is_append or call.op in STARTS):
            return None
    return axes.pop() if len(axes) == 1 else None


def _with_calls(body: Body, lowered: Mapping[Call, Call]) -> Body:
    def changed(call: Call) -> Call:
        if call.bodies:
            return call.with_bodies(partial(_with_calls, lowered=lowered))
        return lowered.get(call, call)

    return replace(body, calls=tuple(map(changed, body.calls)))


def _lower(call: Call, axis: int | None, builder: Builder, inputs: Sequence[Any]) -> Operand:
    g = Writer(builder)
    padded: list[Any] = [*inputs, None, None, None]
    first, second, third = padded[:3]

    def block(item: Operand) -> Operand:
        return g.unsqueeze(item, 0) if axis is None else g.move_axis(item, axis, 0)

    match call.op:
        case "SequenceEmpty" | "SequenceConstruct":
            return _joined(g, [*map(block, inputs)])
        case "SplitToSequence":
            parts = split_of(g, first, second, **call.attributes).listed(g)
            return _joined(g, [block(part()) for part in parts])
        case "SequenceInsert" if third is None:
            return _joined(g, [first, block(second)])
    count = first.shape[0] if first.rank else 0
    match call.op:
        case "SequenceLength":
            return g.constant(count, np.int64)
        case "SequenceInsert":
            at = position_in(g, third, count, count)
            head, tail = g.split(first, 0, [at, count - at]) if first.rank else (first, first)
            return _joined(g, [head, block(second), tail])
    require(first.rank, "the sequence is empty")
    match call.op:
        case "SequenceErase":
            at = position_in(g, second, count, count - 1)
            kept = span(0, at), span(at + 1, count - at - 1)
            return g.concat([g.slice(first, {0: taken}) for taken in kept], 0)
        case "SequenceAt":
            return g.op(ops.Gather(0), first, g.reshape(second, ()))
    return _concatenated(g, first, axis is None, **call.attributes)


def _joined(g: Writer, blocks: Sequence[Operand]) -> Operand:
    blocks = [x for x in blocks if x.rank]
    blocks = [x for x in blocks if not same(x.shape[0], 0)] or blocks[:1]
    if any(x.shape[1:] != blocks[0].shape[1:] for x in blocks):
        raise UnsupportedError(
            "the items of a sequence that a Loop carries or an If gives must have one shape, "
            "unless it is only appended to and concatenated"
        )
    return g.concat(blocks, 0) if blocks else empty_list(g.builder)


def _concatenated(
    g: Writer, x: Operand, is_stacked: bool, *, axis: int, new_axis: int = 0
) -> Operand:
    if new_axis or not is_stacked:
        return g.move_axis(x, 0, axis)
    axis = checked_axis(axis, x.rank - 1)
    count, *shape = x.shape
    shape[axis] *= count
    return g.reshape(g.move_axis(x, 0, axis), shape)
