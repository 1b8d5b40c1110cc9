"""A branch becomes an `If`, or else the nodes of the side that the example takes.

Where the sides' results differ in a size, that is a new symbol which the node defines. Inside a
loop it is instead an expression of the condition, read as 1 or 0, so that the node can be sized
before it runs and the loop can stay with one backend.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from opdock import ops
from opdock.errors import InputError, ModelError
from opdock.formats.builder import Builder, ValueNotKnownError
from opdock.formats.example_run import InputsNotKnownError
from opdock.formats.lower import lower_graph
from opdock.formats.size_tensors import can_hold_sizes
from opdock.formats.source import ControlLowering, SourceGraph
from opdock.formats.subgraph import (
    Subgraph,
    as_condition,
    hand_out,
    holds,
    is_empty_list,
    positions_read,
    without_items,
)
from opdock.formats.tensor_values import known_sizes, sizes_of
from opdock.ir import Graph, Operand, Shape
from opdock.ir.sizes import (
    Evaluation,
    Guard,
    Symbol,
    Values,
    current_recording,
    from_expression,
    recording,
    same,
    size_of,
    structure,
    symbols_in,
)
from opdock.ir.sizes.turns import follows_turn
from opdock.records import dataclass


@dataclass(frozen=True)
class Branch(ControlLowering):
    """The first input picks a graph, which gets the other inputs and gives the outputs."""

    if_true: SourceGraph
    if_false: SourceGraph
    keeps_its_name: bool = False
    """Whether the nodes of a side that is known in advance are named after the branch."""

    @property
    def subgraphs(self) -> tuple[SourceGraph, ...]:
        return self.if_true, self.if_false

    def __call__(self, builder: Builder, inputs: Sequence[Any]) -> Sequence[Operand]:
        given, *arguments = inputs
        # The caller's own switch, as between a decoder's first run and the rest, picks a plan.
        is_switch = builder.is_outermost and builder.writer(given) is None
        condition = as_condition(builder, [given])
        test = known_sizes(builder, condition)
        is_known = test is not None
        # A guard on a loop's turn would give that loop a body for each side.
        wants_node = not is_switch if test is None else builder.changes_by_turn(test.item())
        if wants_node and (sides := self._both_sides(builder, arguments, is_known=is_known)):
            return _as_if(builder, condition, arguments, sides)
        if not is_known:
            builder.example.branch_on(given if is_switch else condition)
        taken = self.if_true if holds(builder, given if is_switch else condition) else self.if_false
        return lower_graph(taken, builder, arguments, is_function=is_known and self.keeps_its_name)

    def _both_sides(
        self, builder: Builder, arguments: Sequence[Operand], *, is_known: bool
    ) -> list[_Side] | None:
        """Unless one does not fit these shapes or needs a value, or their results are unlike.

        If the side `is_known` from the sizes, so should all sizes after it be, and with no guard
        on a turn in which it is not taken.
        """
        with suppress(InputError, ModelError, ValueNotKnownError):
            sides, guards = _sides_and_guards(self.subgraphs, builder, arguments)
            first, second = ([(y.rank, y.dtype) for y in side.graph.outputs] for side in sides)
            decide = any(node.attrs.decides for side in sides for node in side.graph.nodes)
            if is_known and not _are_interchangeable(sides, guards):
                return None
            if any(_outgrows(side, builder, arguments) for side in sides):
                return None
            if first == second and not decide:
                hand_out(guards)
                return sides
        return None


@dataclass(frozen=True)
class _Side:
    graph: Graph
    inputs: dict[int, Operand]
    passed_on: list[int | None]
    """For each output, the position of the argument that it is."""


def _sides_and_guards(
    sources: Sequence[SourceGraph], builder: Builder, arguments: Sequence[Operand]
) -> tuple[list[_Side], Sequence[Guard]]:
    """A side cannot read sizes, so in a loop those that it slices by are read before the branch.

    The loop would otherwise get a body for each side, and no backend could take it.
    """
    while True:
        try:
            with recording(current_recording().examples) as decided:
                return _lowered_sides(sources, builder, arguments), decided.guards
        except InputsNotKnownError as error:
            needed = [x for x in arguments if x.name in error.names]
            is_readable = all(_is_unread_integer(builder, x) for x in needed)
            if builder.is_outermost or not needed or not is_readable:
                raise
        for x in needed:
            sizes_of(builder, x)


def _outgrows(side: _Side, builder: Builder, arguments: Sequence[Operand]) -> bool:
    """Whether a number that a turn reads can make its tensors large, though not its arguments.

    A loop sizes both sides, also for a number that the condition is there to keep out. A slice
    clamps its bounds, and so is safe.
    """
    own = _sizes_by_symbol(_shapes_in(side.graph))
    given = _sizes_by_symbol(x.shape for x in arguments)
    # Only a symbol that is read from values can be negative.
    read = [x for x in own if x.low < 0 and builder.changes_by_turn(size_of(x))]
    return any(
        _grows(own, ends) and not _grows(given, ends)
        for moved in (read, *([x] for x in read))
        for ends in ({x: x.low for x in moved}, {x: x.high for x in moved})
    )


def _shapes_in(graph: Graph) -> Iterator[Shape]:
    for node in graph.nodes:
        yield from (y.shape for y in node.outputs)
        for subgraph in node.attrs.subgraphs:
            yield from _shapes_in(subgraph)


def _sizes_by_symbol(shapes: Iterable[Shape]) -> dict[Symbol, list[int]]:
    distinct = {structure(size): size for shape in shapes for size in shape}
    found: dict[Symbol, list[int]] = {}
    for size in distinct.values():
        for symbol in symbols_in(size):
            found.setdefault(symbol, []).append(size)
    return found


def _grows(sizes_by_symbol: Mapping[Symbol, list[int]], ends: Values) -> bool:
    """Whether a size still changes when some symbols are halfway to these ends."""
    sizes = tuple(size for x in ends for size in sizes_by_symbol.get(x, ()))
    # The turn of an inner loop has no example here.
    others = {x: current_recording().examples.get(x, 1) for x in symbols_in(sizes)}
    halfway = {x: end // 2 for x, end in ends.items()}
    return bool(Evaluation({**others, **ends})(sizes) != Evaluation(others | halfway)(sizes))


def _is_unread_integer(builder: Builder, x: Operand) -> bool:
    in_example = x.result(Evaluation.of_example()(x.shape))
    return can_hold_sizes(in_example) and known_sizes(builder, x) is None


def _lowered_sides(
    sources: Sequence[SourceGraph], builder: Builder, arguments: Sequence[Operand]
) -> list[_Side]:
    inners = [Subgraph(builder, has_example=False) for _ in sources]
    entered = [[inner.captured(at, x) for at, x in enumerate(arguments)] for inner in inners]
    results = [
        lower_graph(source, inner.builder, own)
        for source, inner, own in zip(sources, inners, entered, strict=True)
    ]
    sides = []
    for inner, own, outputs, others in zip(inners, entered, results, results[::-1], strict=True):
        for at, other in enumerate(others[: len(outputs)]):
            # A loop that appends under a condition would else be written out until it first does.
            if is_empty_list(outputs[at]) and other.rank and not builder.is_outermost:
                outputs[at] = without_items(inner.builder, other)
        positions = {x.name: position for position, x in enumerate(own)}
        graph = inner.builder.finish(inner.inputs.values(), outputs)
        sides.append(_Side(graph, inner.inputs, [positions.get(y.name) for y in outputs]))
    return sides


def _are_interchangeable(sides: Sequence[_Side], guards: Sequence[Guard]) -> bool:
    """Whether the sides compute nothing that could be a size, and fit every turn of a loop."""
    computed = (
        y
        for side in sides
        for y, position in zip(side.graph.outputs, side.passed_on, strict=True)
        if position is None
    )
    tests = (from_expression(guard.expression) for guard in guards)
    return not any(map(can_hold_sizes, computed)) and not follows_turn(*tests)


def _as_if(
    builder: Builder, condition: Operand, arguments: Sequence[Operand], sides: Sequence[_Side]
) -> list[Operand]:
    pairs = zip(sides[0].passed_on, sides[1].passed_on, strict=True)
    passed_on = [first if first == second else None for first, second in pairs]
    computed = [at for at, position in enumerate(passed_on) if position is None]
    graphs = [
        replace(side.graph, outputs=tuple(side.graph.outputs[at] for at in computed))
        for side in sides
    ]
    read = sorted(
        {at for g, side in zip(graphs, sides, strict=True) for at in positions_read(g, side.inputs)}
    )
    if_true, if_false = (
        replace(graph, inputs=tuple(side.inputs[position] for position in read))
        for graph, side in zip(graphs, sides, strict=True)
    )

    defines: list[Symbol] = []

    def either(first: int, second: int) -> int:
        if same(first, second):
            return first
        if not builder.is_outermost:
            is_taken: int = sizes_of(builder, condition).item()
            return second + is_taken * (first - second)
        defines.append(Symbol(f"{builder.place[0]}.{len(defines)}"))
        return size_of(defines[-1])

    results = tuple(
        a.result(tuple(map(either, a.shape, b.shape)))
        for a, b in zip(if_true.outputs, if_false.outputs, strict=True)
    )
    attrs = ops.If(if_true, if_false, results=results, defines=tuple(defines))
    inputs = (condition, *(arguments[position] for position in read))
    outputs = iter(builder.add_control(attrs, *inputs) if results else ())
    return [next(outputs) if position is None else arguments[position] for position in passed_on]
