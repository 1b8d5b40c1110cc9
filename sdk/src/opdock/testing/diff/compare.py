"""Each node's own error and accumulated error, and the first node that is over its tolerance."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from opdock.compiler.step import Declined
from opdock.ir import Array, Node
from opdock.runtime.loaded import LoadedModel
from opdock.testing.allowance import declarations
from opdock.testing.conformance.faults import FaultError
from opdock.testing.conformance.guarded_frame import GuardedFrame
from opdock.testing.diff.finding import Finding, trial_of
from opdock.testing.diff.partitions import wrong_when_compiled
from opdock.testing.diff.trace import Visit, trace
from opdock.testing.subgraphs import excerpt
from opdock.testing.tolerance import comparable, distance


@dataclass(frozen=True)
class NodeErrors:
    """Each error is the largest among the node's outputs, in stored values."""

    node: Node[Any]
    backend: str
    own: float | None
    """On the inputs that the other side gave it. `None` if it broke the contract instead."""
    accumulated: float | None
    """On the inputs that its own side gave it. `None` once the two runs have parted ways."""
    is_over: bool


@dataclass
class Comparison:
    nodes: list[NodeErrors] = field(default_factory=list)
    outputs: dict[str, float | None] = field(default_factory=dict)
    """The largest error of each output in a plain run. `None` if the shapes differ."""
    first: Finding | None = None
    allowances: dict[str, list[str]] = field(default_factory=dict)
    """What each backend that ran a node declares, if anything."""


def compare(model: LoadedModel, against: LoadedModel, arrays: Sequence[Array]) -> Comparison:
    """Judge the placement of `model` by that of `against`, which is the same file."""
    comparison = Comparison()
    with np.errstate(all="ignore"):
        trusted_visits, expected = trace(against, arrays)
        visits, actual = trace(model, arrays)
        for spec, own, other in zip(model.signature.outputs, actual, expected, strict=True):
            comparison.outputs[spec.name] = _worst(own, other) if own.shape == other.shape else None

        are_in_step = True
        for position, trusted in enumerate(trusted_visits):
            are_in_step = are_in_step and position < len(visits)
            are_in_step = are_in_step and visits[position].resembles(trusted)
            drifted = visits[position].values if are_in_step else None
            declined = visits[position].planned.schedule.declined if are_in_step else {}
            for node in trusted.planned.graph.nodes:
                errors, finding = _judge(model, node, trusted, drifted, declined)
                comparison.nodes.append(errors)
                comparison.first = comparison.first or finding
        for visit in visits:
            comparison.first = comparison.first or wrong_when_compiled(visit)
    backends = {step.backend for visit in visits for step in visit.planned.schedule.steps}
    for backend in sorted(backends, key=lambda backend: backend.id):
        if lines := declarations(backend):
            comparison.allowances[backend.id] = lines
    return comparison


def _judge(
    model: LoadedModel,
    node: Node[Any],
    trusted: Visit,
    drifted: Mapping[str, Array] | None,
    declined: Declined,
) -> tuple[NodeErrors, Finding | None]:
    graph = excerpt(trusted.planned.graph, [node])
    schedule = model.compiler.schedule(graph, declined=declined)
    trial = trial_of(graph, trusted.values, schedule.steps, trusted.load)
    own_steps = (step for step in schedule.steps if step.node.name == node.name)
    backend = next((step.backend.id for step in own_steps), "-")

    def error_of(results: Sequence[Array]) -> float:
        pairs = zip(results, trial.expected, strict=True)
        return max(_worst(comparable([node], x), comparable([node], y)) for x, y in pairs)

    try:
        results = GuardedFrame(schedule).run(trial.arrays)
        own, problem = error_of(results), trial.mismatch(results)
    except FaultError as fault:
        own, problem = None, fault.problem
    if problem and trial.allowance.finite_only and not _are_finite(trial.arrays):
        problem += "; its inputs are not finite, and its kernel declares that they must be"
    accumulated = None if drifted is None else error_of([drifted[y.name] for y in node.outputs])
    finding = Finding.of(trial, backend, problem) if problem else None
    return NodeErrors(node, backend, own, accumulated, finding is not None), finding


def _are_finite(arrays: Sequence[Array]) -> bool:
    return all(np.isfinite(array).all() for array in arrays)


def _worst(actual: Array, expected: Array) -> float:
    return float(distance(actual, expected).max(initial=0))
