"""Partitioning: steps are ordered so that each backend's stretches are long, and cut between."""

import heapq
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from opdock.compiler.step import PlacedGraph, Step
from opdock.ir import Operand


@dataclass(frozen=True, eq=False)
class PlacedPartition:
    """Steps that follow each other on one backend, so that no path leaves and re-enters."""

    steps: tuple[Step, ...]
    inputs: tuple[Operand, ...]
    outputs: tuple[Operand, ...]


def partition(graph: PlacedGraph, *, fuse: bool) -> list[PlacedPartition]:
    """Without `fuse`, every step is a partition of its own, and so every operand is exposed."""
    groups = _longest_stretches(graph.steps) if fuse else [[step] for step in graph.steps]
    group_of = {
        y.name: number
        for number, group in enumerate(groups)
        for step in group
        for y in step.node.outputs
    }
    inputs: list[dict[str, Operand]] = [{} for _ in groups]
    for number, group in enumerate(groups):
        for step in group:
            outside = [x for x in step.node.variable_inputs if group_of.get(x.name) != number]
            inputs[number] |= {x.name: x for x in outside}
    exposed = {y.name for y in graph.outputs}.union(*inputs)
    return [
        PlacedPartition(
            tuple(group),
            tuple(group_inputs.values()),
            tuple(y for step in group for y in step.node.outputs if y.name in exposed),
        )
        for group, group_inputs in zip(groups, inputs, strict=True)
    ]


def _longest_stretches(steps: Sequence[Step]) -> list[list[Step]]:
    """Stay on a backend while it has a step that is ready, and otherwise keep the order."""
    producer = {y.name: index for index, step in enumerate(steps) for y in step.node.outputs}
    waiting_for = [
        {producer[x.name] for x in step.node.variable_inputs if x.name in producer}
        for step in steps
    ]
    followers: dict[int, list[int]] = defaultdict(list)
    ready: dict[object, list[int]] = defaultdict(list)

    def make_ready(index: int) -> None:
        step = steps[index]
        heapq.heappush(ready[step if step.crosses_memory else step.backend], index)

    for index, earlier_steps in enumerate(waiting_for):
        for earlier in earlier_steps:
            followers[earlier].append(index)
        if not earlier_steps:
            make_ready(index)

    groups = []
    while ready:
        owner = min(ready, key=lambda candidate: ready[candidate][0])
        group = []
        while ready[owner]:
            index = heapq.heappop(ready[owner])
            group.append(steps[index])
            for follower in followers[index]:
                waiting_for[follower].remove(index)
                if not waiting_for[follower]:
                    make_ready(follower)
        del ready[owner]
        groups.append(group)
    return groups
