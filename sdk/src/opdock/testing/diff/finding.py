"""A part of a model on trial, and what is reported if it is wrong."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from opdock.compiler.step import Step
from opdock.ir import Array, Graph, Node
from opdock.testing.allowance import allowance_of
from opdock.testing.cases.sketch import Case
from opdock.testing.subgraphs import Loader, arrays_of
from opdock.testing.trial import Trial


@dataclass(frozen=True)
class Finding:
    """A node that is wrong, with the least of the model that shows it."""

    node: Node[Any]
    backend: str
    problem: str
    case: Case

    @staticmethod
    def of(trial: Trial, backend: str, problem: str) -> "Finding":
        case = Case(trial.graph, tuple(trial.arrays))
        return Finding(trial.graph.nodes[-1], backend, problem, case)


def trial_of(
    graph: Graph, values: Mapping[str, Array], steps: Iterable[Step], reference: Loader
) -> Trial:
    """`graph` is to run as `steps`, and to give the `values` that it gave within the model."""
    arrays, expected = arrays_of(graph.inputs, values), arrays_of(graph.outputs, values)
    return Trial(graph, arrays, expected, reference, allowance_of(steps))
