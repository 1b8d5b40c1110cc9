"""Offering a branch or a loop to a backend, which can take it if it takes every node inside."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from opdock import ops
from opdock.backend.kernel import Partition
from opdock.compiler.backends import ActiveBackend
from opdock.compiler.place import Placer, UnplacedError, offer
from opdock.compiler.step import PlacedGraph, Step
from opdock.compiler.tasks import Task, TaskMaker
from opdock.errors import ConfigError
from opdock.formats.subgraph import hand_out
from opdock.ir import Graph, Node
from opdock.ir.sizes import Evaluation, Symbol, learn, recording

_VARIES = "its body is not the same in every turn"


def offer_control(
    route: Callable[[Placer, Graph], PlacedGraph],
    maker: TaskMaker,
    placer: Placer,
    node: Node[Any],
    backend: ActiveBackend,
) -> Step | str:
    subgraphs = node.attrs.subgraphs
    if any(graph.guards for graph in subgraphs) or len(getattr(node.attrs, "bodies", ())) > 1:
        return _VARIES
    for inner in (inner for graph in subgraphs for inner in graph.nodes):
        if inner.attrs.decides:
            return f"the sizes after {inner} depend on values"
    step = offer(node, backend)
    if isinstance(step, str):
        return step

    with recording(first_turn(node, Evaluation.of_example())) as decided:
        try:
            bodies = [route(placer, graph) for graph in subgraphs]
        except (ConfigError, UnplacedError) as error:  # to be raised if a run gets there
            return str(error).splitlines()[0]
        steps = [one for body in bodies for one in body.steps]
        outcome: Step | str
        if others := [one for one in steps if one.backend is not backend or one.doubts]:
            outcome = f"{others[0].node} may run elsewhere"
        else:
            outcome = _with_its_task(step, bodies, maker)
    return _VARIES if hand_out(decided.guards) else outcome


def first_turn(node: Node[Any], outside: Evaluation) -> dict[Symbol, int]:
    """The symbols' values inside a node's subgraph, as its first turn has them."""
    values = dict(outside.values)
    if isinstance(node.attrs, ops.While):
        values[node.attrs.turn] = 0
        for own, given in zip(node.attrs.bodies[0].inputs, node.inputs, strict=True):
            learn(values, own.shape, outside(given.shape))
    return values


def _with_its_task(step: Step, bodies: list[PlacedGraph], maker: TaskMaker) -> Step:
    partitions = []
    inner: list[Task] = []
    for body in bodies:
        tasks = [maker.node_task(one) for one in body.steps]
        kernels = tuple(task.kernel for task in tasks)
        nodes = tuple(kernel.node for kernel in kernels)
        partitions.append(Partition(nodes, kernels, body.inputs, body.outputs))
        inner += tasks
    task = maker.node_task(step, tuple(partitions))
    return replace(step, task=replace(task, inner=tuple(inner)))
