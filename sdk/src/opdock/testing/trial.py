"""Inputs for a graph, what they should give, and how a result falls short of that."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from opdock.ir import Array, Graph
from opdock.records import cached_property
from opdock.testing.allowance import STRICT, Allowance
from opdock.testing.drift import drift_of
from opdock.testing.rounding_bias import bias_of
from opdock.testing.subgraphs import Loader
from opdock.testing.tolerance import Tolerance, comparable, distance, tolerance_of

# The measured drift is that of a few samples of noise, and others may go further.
_DRIFT_MARGIN = 2


@dataclass
class Trial:
    graph: Graph
    arrays: Sequence[Array]
    expected: Sequence[Array]
    reference: Loader
    """For the further runs that a doubtful result calls for."""
    allowance: Allowance = STRICT
    allows_drift: bool = False
    """Set when `expected` is from the backend's own nodes, each of which is known to be right."""

    def mismatch(self, results: Sequence[Array]) -> str | None:
        """How `results` differ from what is expected, if they do by more than the tolerance."""
        for position, result in enumerate(results):
            if result.shape != (shape := self.expected[position].shape):
                return f"output {position} has the shape {list(result.shape)}, not {list(shape)}"
            if result.tobytes() == self.expected[position].tobytes():
                continue
            if problem := self._too_far(position, result) or self._biased(position, result):
                return problem
        return None

    def _too_far(self, position: int, result: Array) -> str | None:
        nodes, output = self.graph.nodes, self.graph.outputs[position]
        actual, expected = comparable(nodes, result), comparable(nodes, self.expected[position])
        tolerance = tolerance_of(nodes, self.arrays, output, expected, self.allowance)
        broken = tolerance.broken(actual, expected)
        if broken.any() and self.allows_drift:
            drift = _DRIFT_MARGIN * self._drift[position]
            tolerance = replace(tolerance, absolute=max(tolerance.absolute, drift))
            broken = tolerance.broken(actual, expected)
        if not broken.any():
            return None
        return (
            f"{np.count_nonzero(broken)} of {broken.size} element(s) of output {position}, "
            f"{output}, are wrong; {_worst(actual, expected, broken, tolerance)}"
        )

    def _biased(self, position: int, result: Array) -> str | None:
        bias = bias_of(
            self.graph,
            self.arrays,
            position,
            result,
            self.expected[position],
            self.reference,
            self.allowance.tolerance_steps,
        )
        return bias and f"output {position}, {self.graph.outputs[position]}, is biased: {bias}"

    @cached_property
    def _drift(self) -> list[float]:
        return drift_of(self.graph, self.arrays, self.reference, self.allowance)


def _worst(actual: Array, expected: Array, broken: Array, tolerance: Tolerance) -> str:
    errors = np.where(broken, distance(actual, expected) + 1, 0)
    worst = np.unravel_index(errors.argmax(), errors.shape)
    allowed = tolerance.allowed(expected[worst]) if np.isfinite(expected[worst]) else 0
    bound = f"give or take {allowed:.2g}" if allowed else "exactly"
    return f"at {list(map(int, worst))} it has {actual[worst]!s} for {expected[worst]!s}, {bound}"
