"""Partitioning: a graph is cut between the stretches of its backends."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import field
from typing import TYPE_CHECKING

from opdock.compiler.step import Declined, PlacedGraph, Step
from opdock.ir import Operand
from opdock.ir.sizes import Evaluation
from opdock.records import dataclass

if TYPE_CHECKING:
    from opdock.compiler.select import Verdict


@dataclass(frozen=True, eq=False)
class PlacedPartition:
    """Steps that follow each other on one backend, so that no path leaves and re-enters."""

    steps: tuple[Step, ...]
    inputs: tuple[Operand, ...]
    outputs: tuple[Operand, ...]

    def at(self, evaluation: Evaluation) -> PlacedPartition:
        return PlacedPartition(
            tuple(step.at(evaluation) for step in self.steps),
            tuple(x.at(evaluation) for x in self.inputs),
            tuple(y.at(evaluation) for y in self.outputs),
        )


@dataclass(frozen=True, eq=False)
class Partitioned:
    graph: PlacedGraph
    partitions: list[PlacedPartition]
    dropped: Declined = field(default_factory=dict)
    """The nodes that backends have left out of their partitions."""
    verdicts: Sequence[Verdict] = ()


def partition(
    graph: PlacedGraph, *, fuse: bool, groups: Mapping[Step, Hashable] = {}
) -> list[PlacedPartition]:
    """Without `fuse`, every step is a partition of its own, and so every operand is exposed.

    Steps that have the same one of `groups` are a partition of their own, if they can be.
    """
    stretches = _stretches(graph.steps, groups) if fuse else [[step] for step in graph.steps]
    stretch_of = {
        y.name: number
        for number, steps in enumerate(stretches)
        for step in steps
        for y in step.node.outputs
    }
    inputs: list[dict[str, Operand]] = [{} for _ in stretches]
    for number, steps in enumerate(stretches):
        for step in steps:
            for x in step.node.variable_inputs:
                if stretch_of.get(x.name) != number:
                    inputs[number][x.name] = x
    exposed = {y.name for y in graph.outputs}.union(*inputs)
    return [
        PlacedPartition(
            tuple(steps),
            tuple(own_inputs.values()),
            tuple(y for step in steps for y in step.node.outputs if y.name in exposed),
        )
        for steps, own_inputs in zip(stretches, inputs, strict=True)
    ]


def _stretches(steps: Sequence[Step], groups: Mapping[Step, Hashable]) -> list[list[Step]]:
    backends = {step.backend for step in steps}
    if len(backends) == 1 and not groups and not steps[0].backend.is_apart:
        return [list(steps)]
    from opdock.compiler.stretches import long_stretches

    return long_stretches(steps, groups)
