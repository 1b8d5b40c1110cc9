"""A loop becomes a `While`, whose body is written once for all its turns.

For that, each value that the loop carries gets a role: it is fixed, it is a counter, or it varies,
perhaps in some of its sizes too. At first all are taken to be fixed. The body is lowered on those
assumptions, any that its results break are weakened, and it is lowered again until none breaks.

Fixed values stay constants where they are, and a counter is an expression of the loop's turn. So a
condition like `i < n` tells the number of turns, and a slice at `i` has sizes that are known.
A size that grows by the same step in each turn is such an expression too.

A turn that cannot be written so, as when it changes a value's rank, is written out on its own.

Whether a loop runs at all is decided under a guard, unless that changes with the turns of a loop
around it. A guard would then give the outer loop a second body, so the inner one may have no turns.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from opdock import ops
from opdock.errors import InputError, ModelError
from opdock.formats.builder import Builder, ValueNotKnownError
from opdock.formats.loop_roles import CarriedValue
from opdock.formats.lower import lower_graph
from opdock.formats.source import ControlLowering, SourceGraph
from opdock.formats.subgraph import (
    Subgraph,
    as_condition,
    hand_out,
    holds,
    is_empty_list,
    is_known_outside,
    positions_read,
    without_items,
)
from opdock.formats.tensor_values import known_sizes
from opdock.formats.writer import Writer
from opdock.ir import Array, Graph, Operand, TensorSpec
from opdock.ir.sizes import (
    Evaluation,
    NoBodyFitsError,
    Symbol,
    Turn,
    bounds,
    current_recording,
    greatest,
    least,
    recording,
    resuming,
    same,
    size_of,
)
from opdock.ir.sizes.turns import follows_turn, turn_below, turns_while
from opdock.ops.checks import require
from opdock.records import dataclass

_MOST_BODIES = 8
_MOST_TESTS = 8
_CONDITION = -1
"""Its position among the carried values, before those of the file."""


@dataclass(frozen=True)
class Loop(ControlLowering):
    """While `condition` holds for the carried values, `body` gives their next values.

    The body may give more outputs, described by `scans`. Those are stacked over the iterations
    and follow the carried values among the node's outputs.
    """

    condition: SourceGraph
    body: SourceGraph
    scans: tuple[TensorSpec, ...] = ()

    @property
    def subgraphs(self) -> tuple[SourceGraph, ...]:
        return self.condition, self.body

    def __call__(self, builder: Builder, inputs: Sequence[Any]) -> list[Operand]:
        g, values, count = Writer(builder), list(inputs), len(inputs)
        gives = len(self.body.outputs) - len(self.scans)
        require(gives == count, f"the body takes {count} tensor(s) and gives {gives}")
        stacks: list[list[Operand]] = [[] for _ in self.scans]
        next_attempt: float = 0
        results = None
        for turn in range(builder.setup.limits.loop_iterations + 1):
            going = self.goes_on(builder, values)
            test = known_sizes(builder, going)
            if test is not None and not follows_turn(test.item()) and not test.item():
                break
            try:
                if turn >= next_attempt:
                    results = _Rolled(self, builder, values, going).outputs()
            except _IrregularError as error:
                next_attempt = turn + error.turns
            if results is not None:
                values, rows = results[:count], results[count:]
            elif holds(builder, going):
                builder.setup.limits.check("loop_iterations", turn + 1, "the number of iterations")
                unrolled = lower_graph(self.body, builder, values)
                values, rows = unrolled[:count], [g.unsqueeze(y, 0) for y in unrolled[count:]]
            else:
                break
            for stack, part in zip(stacks, rows, strict=True):
                stack.append(g.plain(part))
            if results is not None:
                break
        if all(stacks):
            return [*values, *(g.concat(parts, 0) for parts in stacks)]
        return [*values, *(_no_rows(g, spec) for spec in self._rows(builder, values))]

    def _rows(self, builder: Builder, values: Sequence[Operand]) -> Sequence[TensorSpec]:
        """What a turn would stack, for a loop that has none. Files often do not declare it."""
        if all(spec.shape is not None and None not in spec.shape for spec in self.scans):
            return self.scans
        trial, rows = Subgraph(builder, has_example=False), self.scans
        ports = enumerate(zip(values, self.body.inputs, self.body.outputs, strict=False))
        failures = InputError, ModelError, ValueNotKnownError
        with recording(current_recording().examples) as decided, suppress(*failures):
            entered = [
                trial.captured(at, x) if before == after else trial.input(at, x.result(), x)
                for at, (x, before, after) in ports
            ]
            results = lower_graph(self.body, trial.builder, entered)[len(values) :]
            rows = tuple(TensorSpec("", y.shape, y.dtype) for y in results)
        hand_out(decided.guards)
        return rows

    def goes_on(self, builder: Builder, values: Sequence[Operand]) -> Operand:
        return as_condition(builder, lower_graph(self.condition, builder, values))


def _no_rows(g: Writer, row: TensorSpec) -> Operand:
    """ONNX does not say what an open size of the rows is then. Here it is 0."""
    sizes = (size if type(size) is int else 0 for size in row.shape or ())
    return g.full_view((0, *sizes), 0, row.dtype)


class _IrregularError(Exception):
    """So many of the next turns must be written out."""

    def __init__(self, turns: float = 1) -> None:
        self.turns = turns


class _NothingCarriedError(Exception):
    """A body changes nothing, but only under guards. Carrying the condition makes it a node."""


@dataclass(frozen=True)
class _Body:
    graph: Graph
    inputs: dict[int, Operand]


class _Rolled:
    """The rest of a loop as one node."""

    _turn: Turn
    _turns: int | None
    """Their number, if it follows from the sizes. It is found again whenever a role changes."""
    _runs_in_example: bool

    def __init__(
        self, loop: Loop, builder: Builder, values: Sequence[Operand], going: Operand
    ) -> None:
        self._loop = loop
        self._builder = builder
        self._going = going
        self._limits = builder.setup.limits
        self._carried = [CarriedValue(position, x, builder) for position, x in enumerate(values)]

    def outputs(self) -> list[Operand]:
        while True:
            most, is_counted = self._count_turns()
            is_decided_now = not follows_turn(most)
            if bounds(most)[1] <= 0 or (is_decided_now and most <= 0):
                raise _IrregularError
            # The body is written only for the turns within the limit, so a longer loop must run
            # and meet it, even if it has nothing but counters.
            limit = self._limits.loop_iterations
            is_counted = is_counted and not (is_decided_now and most > limit)
            self._turn = turn_below(most, limit)
            self._turns = greatest(most, 0) if is_counted else None
            self._runs_in_example = Evaluation.of_example().size(most) > 0
            try:
                outputs = self._with_these_roles()
            except _NothingCarriedError:
                self._turns = None
                outputs = self._with_these_roles()
            if outputs is None:
                continue
            # No output would need the node of a loop that changes nothing, and it never ends.
            is_idle = not self._loop.scans and self._carried_positions() == [_CONDITION]
            if is_idle and holds(self._builder, self._going):
                raise ModelError(
                    self._limits.message("loop_iterations", "the number of iterations")
                )
            return outputs

    def _count_turns(self) -> tuple[int, bool]:
        """The most turns that the condition allows, and whether nothing can stop it sooner.

        The condition is lowered on its own, for any turn. If that takes a guard on the turn, its
        expression is not that of every turn, and tells nothing.
        """
        unbounded = self._limits.loop_iterations + 1
        turn = turn_below(unbounded, unbounded)
        inner = Subgraph(self._builder, has_example=False)
        with recording(self._examples(turn, 0, {})) as decided:
            try:
                entered = [value.entering(inner, size_of(turn)) for value in self._carried]
                tests = _conjuncts(inner.builder, self._loop.goes_on(inner.builder, entered))
            except (ModelError, ValueNotKnownError):
                return unbounded, False
        if hand_out(decided.guards):
            return unbounded, False
        counts = [None if test is None else turns_while(test, turn) for test in tests]
        known = [count for count in counts if count is not None and is_known_outside(count)]
        return least(*known) if known else unbounded, len(known) == len(counts)

    def _with_these_roles(self) -> list[Operand] | None:
        """The outputs, or `None` once a role has been weakened.

        A body may have guards on its own sizes. The example then runs the loop, and a turn that
        no body fits is the example for one more.
        """
        bodies: list[_Body] = []
        turn, arrays = 0, dict[int, Array]()
        while len(bodies) < _MOST_BODIES:
            body = self._body(turn, arrays)
            if body is None:
                return None
            bodies.append(body)
            try:
                return self._as_while(bodies)
            except NoBodyFitsError as error:
                turn = error.turn
                arrays = dict(zip(self._carried_positions(), error.carried, strict=True))
        raise _IrregularError(math.inf)

    def _examples(self, symbol: Symbol, turn: int, arrays: dict[int, Array]) -> dict[Symbol, int]:
        examples = {**current_recording().examples, symbol: turn}
        for value in self._carried:
            examples |= value.example_sizes(arrays.get(value.position))
        return examples

    def _carried_positions(self) -> list[int]:
        """With no known number of turns, the condition and the counters are carried too."""
        if self._turns is not None:
            return [value.position for value in self._carried if value.varies]
        return [_CONDITION, *(value.position for value in self._carried if not value.is_fixed)]

    def _body(self, turn: int, arrays: dict[int, Array]) -> _Body | None:
        """The body as this turn of the example has it, unless it weakens a role."""
        inner = Subgraph(self._builder, has_example=self._runs_in_example)
        count, symbol = len(self._carried), size_of(self._turn)
        with recording(self._examples(self._turn, turn, arrays)) as decided:
            entered = [
                value.entering(inner, symbol, arrays.get(value.position)) for value in self._carried
            ]
            try:
                results = lower_graph(self._loop.body, inner.builder, entered)
                outputs = dict(enumerate(results[:count]))
                if self._turns is None:
                    outputs[_CONDITION] = self._loop.goes_on(inner.builder, results[:count])
            except ModelError as error:
                raise _IrregularError(math.inf if turn else 1) from error
            except (InputError, ValueNotKnownError) as error:
                # The example may never enter the loop, and then its first turn need not be valid.
                if turn > 0 or (isinstance(error, ValueNotKnownError) and self._runs_in_example):
                    raise
                raise _IrregularError from error
        pairs = list(zip(entered, results, strict=False))
        for at, (x, y) in enumerate(pairs):
            if is_empty_list(x) and _may_stay_empty(y):
                self._carried[at] = CarriedValue(at, without_items(self._builder, y), self._builder)
                return None
        if any((x.rank, x.dtype) != (y.rank, y.dtype) for x, y in pairs):
            raise _IrregularError(turn + 1)
        weakened = [
            value.weaken(inner.builder, x, y, symbol)
            for value, (x, y) in zip(self._carried, pairs, strict=True)
        ]
        if any(weakened):
            return None
        positions = self._carried_positions()
        for position in positions:
            if position not in inner.inputs:
                like = outputs[position].result().renamed("carried")
                inner.input(position, like, self._initial(position))
        carried = [outputs[position] for position in positions]
        with resuming(decided):
            graph = inner.builder.finish(inner.inputs.values(), [*carried, *results[count:]])
        return _Body(replace(graph, guards=tuple(hand_out(decided.guards))), inner.inputs)

    def _initial(self, position: int) -> Operand:
        return self._going if position == _CONDITION else self._carried[position].initial

    def _as_while(self, bodies: Sequence[_Body]) -> list[Operand]:
        carried = self._carried_positions()
        read = {position for body in bodies for position in positions_read(body.graph, body.inputs)}
        positions = [*carried, *sorted(read.difference(carried))]
        graphs = tuple(
            replace(body.graph, inputs=tuple(body.inputs[position] for position in positions))
            for body in bodies
        )
        results, defines = self._results(graphs, len(carried))
        attrs = ops.While(
            graphs,
            len(carried),
            self._turn,
            self._turns,
            self._limits,
            results=results,
            defines=defines,
        )
        if attrs.decides and not results:
            raise _NothingCarriedError
        inputs = map(self._initial, positions)
        outputs = self._builder.add_control(attrs, *inputs) if results else ()
        final = dict(zip(carried, outputs, strict=False))
        values = [final.get(x.position) or x.after(self._turns) for x in self._carried]
        return [*values, *outputs[len(carried) :]]

    def _results(
        self, graphs: Sequence[Graph], count: int
    ) -> tuple[tuple[Operand, ...], tuple[Symbol, ...]]:
        """The node's outputs, with a new symbol for each size that is not known outside."""
        defines: list[Symbol] = []

        def outside(size: int | None, *others: int) -> int:
            if size is not None and is_known_outside(size) and all(same(size, n) for n in others):
                return size
            defines.append(Symbol(f"{self._builder.place[0]}.{len(defines)}"))
            return size_of(defines[-1])

        shapes = [x.shape for x in graphs[0].inputs[:count]]
        if self._turns is not None:
            shapes = [value.shape_at(self._turns) for value in self._carried if value.varies]
        results = [
            x.result(tuple(map(outside, shape)))
            for x, shape in zip(graphs[0].inputs, shapes, strict=False)
        ]
        stacked = list(zip(*(graph.outputs[count:] for graph in graphs), strict=True))
        turns = outside(self._turns) if stacked else 0
        for rows in stacked:
            if len({(row.rank, row.dtype) for row in rows}) > 1:
                raise ModelError("a stacked output changes its shape between iterations")
            shape = map(outside, *(row.shape for row in rows))
            results.append(rows[0].result((turns, *shape), rows[0].dtype))
        return tuple(results), tuple(defines)


def _may_stay_empty(items: Operand) -> bool:
    """Whether a turn may add nothing to a list, whose items' shape is known before the loop."""
    if not items.rank or bounds(items.shape[0])[0] > 0:
        return False
    return all(map(is_known_outside, items.shape[1:]))


def _conjuncts(builder: Builder, condition: Operand) -> list[int | None]:
    """The tests that must all hold: each as an expression, or `None` if it depends on values."""
    tests: list[int | None] = []
    pending = [condition]
    while pending and len(tests) < _MOST_TESTS:
        test = pending.pop()
        sizes, writer = known_sizes(builder, test), builder.writer(test)
        if sizes is None and writer and isinstance(writer.attrs, ops.And | ops.Reshape):
            pending += writer.inputs
        else:
            tests.append(None if sizes is None else sizes.item())
    return [*tests, None] if pending else tests
