"""A stored branch or loop, in the form in which the other formats give theirs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from opdock import ops
from opdock.formats.branch import Branch
from opdock.formats.builder import Builder
from opdock.formats.compiled import schema
from opdock.formats.compiled.decoder import Decoder
from opdock.formats.compiled.scope import Scope
from opdock.formats.source import SourceGraph
from opdock.formats.tensor_values import sizes_of
from opdock.ir import Operand, TensorSpec
from opdock.ir.sizes import is_positive
from opdock.ops.checks import require

ReplayGraph = Callable[..., list[Operand]]


def replay_control(
    node: schema.Node,
    inputs: Sequence[Operand],
    decode: Decoder,
    scope: Scope,
    builder: Builder,
    replay: ReplayGraph,
) -> list[Operand]:
    def side(graph: schema.Graph) -> SourceGraph:
        def write(inner: Builder, given: Sequence[Operand]) -> list[Operand]:
            return replay([graph], scope=scope, builder=inner, inputs=given)

        return SourceGraph.written_by(write, len(graph.inputs), len(graph.outputs))

    if node.op == "If":
        if_true, if_false = map(side, node.subgraphs)
        outputs = Branch(if_true, if_false)(builder, inputs)
    else:
        outputs = _loop(node, inputs, decode(schema.WhileAttrs, node.attrs), scope, builder, replay)
    for port, y in zip(node.results, outputs, strict=True):
        scope.learn(port.shape, y.shape)
    pairs = zip(outputs, node.results, strict=True)
    return [builder.relabelled(y, port.quantization) for y, port in pairs]


def _loop(
    node: schema.Node,
    inputs: Sequence[Operand],
    attrs: schema.WhileAttrs,
    scope: Scope,
    builder: Builder,
    replay: ReplayGraph,
) -> list[Operand]:
    """The loop carries a counter before its inputs, which the body's turn stands for."""
    from opdock.formats.loop import Loop  # a branch needs none of it

    count = attrs.carried
    require(0 <= count <= min(len(inputs), len(node.results)), f"it cannot carry {count} tensors")

    def condition(inner: Builder, values: Sequence[Operand]) -> list[Operand]:
        tests = [] if attrs.is_counted else [values[1]]
        if attrs.most_turns is not None:
            left = scope.size(attrs.most_turns) - sizes_of(inner, values[0]).item()
            tests.append(inner.constant(is_positive(left), np.bool_))
        return tests if len(tests) < 2 else [inner.add(ops.And(), *tests)]

    def body(inner: Builder, values: Sequence[Operand]) -> list[Operand]:
        turn, own = sizes_of(inner, values[0]).item(), scope.inner()
        own.learn([attrs.turn], [turn])
        results = replay(node.subgraphs, scope=own, builder=inner, inputs=values[1:])
        fixed = values[1 + count :]
        return [inner.constant(turn + 1, np.int64), *results[:count], *fixed, *results[count:]]

    scans = tuple(_row(port, scope) for port in node.results[count:])
    carried = 1 + len(inputs)
    loop = Loop(
        SourceGraph.written_by(condition, carried, 1),
        SourceGraph.written_by(body, carried, carried + len(scans)),
        scans,
    )
    _, *results = loop(builder, [builder.constant(0, np.int64), *inputs])
    return [*results[:count], *results[len(inputs) :]]


def _row(stack: schema.Port, scope: Scope) -> TensorSpec:
    """What one turn adds to a stacked output, as far as is known before the loop."""
    sizes: list[int | None] = [None] * (len(stack.shape) - 1)
    for axis, entry in enumerate(stack.shape[1:]):
        with suppress(KeyError):
            sizes[axis] = scope.size(entry)
    return TensorSpec("", tuple(sizes), stack.dtype)
