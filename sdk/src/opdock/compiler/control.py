"""Offering a branch or a loop to a backend, which can take it if it takes every node inside.

The nodes of a loop's body are placed once, by the sizes of its first turn. What a backend decides
about those is a guard on every turn, and is met in one of two ways:

- It follows from a condition on the sizes outside the loop, which becomes a guard of the plan.
- The backend checks it in each turn, with the guards from lowering, and stops where one fails. The
  model is then lowered again, the loop gets another body for that turn, and so the core runs it.
  This needs a loop that `decides`, as only such a one is run on the example while it is lowered.

A body in which values become sizes is handed over in sections, which `body_sections.py` cuts.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from opdock import ops
from opdock.backend.kernel import Section
from opdock.compiler.backends import ActiveBackend
from opdock.compiler.place import Placer, UnplacedError, offer
from opdock.compiler.step import PlacedGraph, Step
from opdock.compiler.tasks import Task, TaskMaker
from opdock.errors import ConfigError
from opdock.formats.size_tensors import can_hold_sizes
from opdock.formats.subgraph import hand_out
from opdock.ir import Graph, Node
from opdock.ir.sizes import Evaluation, Symbol, current_recording, learn, recording
from opdock.ops.control import Control
from opdock.ops.sizes import ReadSizes

_VARIES = "its body is not the same in every turn"


def offer_control(
    route: Callable[[Placer, Graph], PlacedGraph],
    maker: TaskMaker,
    placer: Placer,
    node: Node[Any],
    backend: ActiveBackend,
) -> Step | str:
    subgraphs = node.attrs.subgraphs
    if isinstance(node.attrs, ops.While) and len(subgraphs) > 1:
        return _VARIES
    step = offer(node, backend)
    if isinstance(step, str):
        return step
    may_stop = step.kernel.takes_sections and node.attrs.decides
    for inner in (inner for graph in subgraphs for inner in graph.nodes):
        if inner.attrs.decides and not (may_stop and _can_start_a_section(inner)):
            return f"the sizes after {inner} depend on values"
    guards, sizes = subgraphs[0].guards, first_turn(node, Evaluation.of_example())
    if guards and not (may_stop and Evaluation(sizes).passes(guards)):
        return _VARIES

    while True:
        with recording(sizes) as decided:
            outcome = _with_its_bodies(step, partial(route, placer), maker)
        outside = current_recording()
        more = [x for x in hand_out(decided.guards) if x not in guards and not outside.ensure(x)]
        if isinstance(outcome, str) or not more:
            return outcome
        if not may_stop:
            return _VARIES
        guards = (*guards, *more)
        attrs = replace(node.attrs, bodies=(replace(subgraphs[0], guards=guards),))
        step = replace(step, node=replace(step.node, attrs=attrs))


def _can_start_a_section(node: Node[Any]) -> bool:
    if isinstance(node.attrs, ReadSizes):
        return can_hold_sizes(node.inputs[0])
    return isinstance(node.attrs, ops.While)


def first_turn(node: Node[Any], outside: Evaluation) -> dict[Symbol, int]:
    """The symbols' values inside a node's subgraph, as its first turn has them."""
    values = dict(outside.values)
    if isinstance(node.attrs, ops.While):
        values[node.attrs.turn] = 0
        for own, given in zip(node.attrs.bodies[0].inputs, node.inputs, strict=True):
            learn(values, own.shape, outside(given.shape))
        for inner in node.attrs.bodies[0].nodes:
            if isinstance(inner.attrs, ReadSizes | Control):
                values |= {symbol: symbol.example for symbol in inner.attrs.defines}
    return values


def _with_its_bodies(
    step: Step, route: Callable[[Graph], PlacedGraph], maker: TaskMaker
) -> Step | str:
    from opdock.compiler.body_sections import sections_of  # few models have a branch or a loop

    parts = [part for graph in step.node.attrs.subgraphs for part in sections_of(graph)]
    try:
        bodies = [route(part.graph) for part in parts]
    except (ConfigError, UnplacedError) as error:  # to be raised if a run gets there
        return str(error).splitlines()[0]
    for one in (one for body in bodies for one in body.steps):
        if one.backend is not step.backend or one.doubts:
            return f"{one.node} may run elsewhere"

    partitions = []
    inner: list[Task] = []
    for body, part in zip(bodies, parts, strict=True):
        tasks = [maker.node_task(one) for one in body.steps]
        kernels = tuple(task.kernel for task in tasks)
        nodes = tuple(kernel.node for kernel in kernels)
        partitions.append(
            Section(nodes, kernels, body.inputs, body.outputs, part.reads, part.margins)
        )
        inner += tasks
    task = maker.node_task(step, tuple(partitions))
    return replace(step, task=replace(task, inner=tuple(inner)))
