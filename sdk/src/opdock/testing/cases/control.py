"""Branches and loops. Their bodies are made of the few plain operators that the backend lists.

A loop that goes by its condition needs no operator for that: it carries a row of flags, and moves
them up by one in each turn.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from opdock import ops
from opdock.formats.builder import Builder
from opdock.ir import Graph, Limits, Node, Operand, Operator, Shape
from opdock.ir.sizes import (
    Symbol,
    current_recording,
    recording,
    size_of,
    span,
    symbols_in,
)
from opdock.ir.sizes.turns import turn_below
from opdock.ops.control import Control
from opdock.testing.cases.catalog import cases_of
from opdock.testing.cases.sketch import Sketch
from opdock.testing.cases.values import Values
from opdock.testing.tolerance import MOST_ROUNDING_TURNS

_PLAIN = Values(patterns=())
_SHAPES: tuple[Shape, ...] = ((1,), (3,), (2, 17), (1, 3, 5, 4), (3, 1031))
_UNARY = (ops.Neg, ops.Abs, ops.Relu, ops.Tanh, ops.Sigmoid)
_BINARY = (ops.Maximum, ops.Minimum, ops.Add, ops.Sub)
_ROUNDING = (ops.Tanh, ops.Sigmoid, ops.Add, ops.Sub)
_MOST_FLAGS = 5


@cases_of("If", types=("float32",), count=24)
def branch(case: Sketch) -> Sequence[Operand]:
    condition = case.given("condition", np.array(case.flag("condition")))
    shape, count = case.pick("shape", _SHAPES), case.pick("outputs", (1, 2, 3))
    arguments = [case.tensor(name, shape, _PLAIN) for name in "xy"]
    sides = []
    for name in "true", "false":
        with _subgraph(case, arguments) as inputs:
            outputs = [_computed(case, f"{name} {n}", inputs, shape) for n in range(count)]
            sides.append(_graph(case, inputs, outputs))
    results = tuple(y.result() for y in sides[0].outputs)
    return _add(case, ops.If(sides[0], sides[1], results=results), [condition, *arguments])


@cases_of("While", types=("float32",), count=48)
def loop(case: Sketch) -> Sequence[Operand]:
    with recording({}):  # what is decided about the sizes in these bodies holds in every turn
        return _loop(case, case.pick("turns", (1, 2, 3, 4, 0, 37)), case.pick("shape", _SHAPES))


def _loop(case: Sketch, turns: int, shape: Shape) -> Sequence[Operand]:
    is_counted = turns >= _MOST_FLAGS or not case.flag("has a condition")
    flags = [] if is_counted else _flags(case, turns)
    values = [case.tensor(name, shape, _PLAIN) for name in "xy"[: case.pick("carried", (1, 2))]]
    fixed = [case.tensor("fixed", shape, _PLAIN)]
    if is_counted and turns and _lists(case, ops.Slice) and case.flag("reads a row a turn"):
        fixed.append(case.tensor("rows", (turns * shape[0], *shape[1:]), _PLAIN))
    grown = [case.tensor("grown", shape, _PLAIN)] if _grows(case) else []
    turn = turn_below(max(turns, 1) if is_counted else _MOST_FLAGS, Limits().loop_iterations)
    current_recording().define({turn: 0})

    carried = [*flags, *values, *grown]
    inside = [*flags, *values, *(_with_open_length(x, shape[0]) for x in grown), *fixed]
    with _subgraph(case, inside) as inputs:
        sources = [*inputs[len(flags) :][: len(values)], inputs[len(carried)]]
        if len(fixed) > 1:
            ranges = span(size_of(turn) * shape[0], shape[0]), *map(range, shape[1:])
            sources += case.add(ops.Slice(ranges), inputs[-1])
        may_round = turns <= MOST_ROUNDING_TURNS
        outputs = [*inputs[1 : len(flags)], case.builder.constant(False)] if flags else []
        outputs += [_computed(case, x.name, sources, shape, may_round) for x in values]
        if not may_round and _lists(case, ops.Add):  # exact operators soon repeat their results
            (outputs[0],) = case.add(ops.Add(), inputs[0], inputs[len(carried)])
        if grown:
            outputs += case.add(ops.Concat(0), inputs[len(carried) - 1], outputs[-1])
        stacks = range(case.pick("stacks", (0, 1, 2)))
        outputs += [_computed(case, f"row {n}", sources, shape, may_round) for n in stacks]
        body = _graph(case, inputs, outputs)

    stack = values[0].result((turns, *shape))
    results = [x.result() for x in (*flags, *values)]
    results += [_with_open_length(x, shape[0]) for x in grown]
    results += [stack if is_counted else _with_open_length(stack, turns) for _ in stacks]
    defines = tuple(symbol for y in results for symbol in symbols_in(y.shape))
    attrs = ops.While(
        (body,),
        len(carried),
        turn,
        turns if is_counted else None,
        Limits(),
        results=tuple(results),
        defines=defines,
    )
    return _add(case, attrs, [*carried, *fixed])


def _flags(case: Sketch, turns: int) -> list[Operand]:
    return [case.given(f"flag{n}", np.array(n < turns)) for n in range(max(turns, 2))]


def _grows(case: Sketch) -> bool:
    return _lists(case, ops.Concat) and case.flag("grows", one_in=3)


def _with_open_length(x: Operand, example: int) -> Operand:
    length = Symbol("length")
    current_recording().define({length: example})
    return x.result((size_of(length), *x.shape[1:])).renamed(x.name)


def _computed(
    case: Sketch, name: str, sources: Sequence[Operand], shape: Shape, may_round: bool = True
) -> Operand:
    """One of `sources` as it is, or after an operator or two."""
    listed = [op for op in (*_BINARY, *_UNARY) if _lists(case, op)]
    listed = [op for op in listed if may_round or op not in _ROUNDING]
    y = case.pick(f"{name} source", [*sources, sources[0]])
    for position in range(case.pick(f"{name} length", (1, 0, 1, 2)) if listed else 0):
        op = case.pick(f"{name} operator {position}", listed)
        others = [case.pick(f"{name} other {position}", [*sources, None])] if op in _BINARY else []
        given = (x or case.tensor("constant", shape, _PLAIN, constant=True) for x in others)
        (y,) = case.add(op(), y, *given)
    return y


def _lists(case: Sketch, op: type[Operator]) -> bool:
    return case.type_name in case.claims.types.get(op.__name__, ())


@contextmanager
def _subgraph(case: Sketch, arguments: Sequence[Operand]) -> Iterator[list[Operand]]:
    """Meanwhile, the case's nodes go to a graph of their own. Gives its inputs."""
    outer, case.builder = case.builder, Builder(case.builder.setup)
    try:
        yield [case.builder.operand(x) for x in arguments]
    finally:
        case.builder = outer


def _graph(case: Sketch, inputs: Sequence[Operand], outputs: Sequence[Operand]) -> Graph:
    return Graph(tuple(inputs), (), tuple(outputs), case.layout).rebuilt(case.builder.nodes)


def _add(case: Sketch, attrs: Control, inputs: Sequence[Operand]) -> Sequence[Operand]:
    """Not by `add_control`, which would run an example to learn the sizes that are known here."""
    name = attrs.name.lower()
    outputs = tuple(case.builder.operand(y.renamed(name)) for y in attrs.results)
    case.builder.nodes.append(Node(name, attrs, tuple(inputs), outputs, origin=name))
    return outputs
