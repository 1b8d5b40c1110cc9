"""What each node costs on each backend, as a part of a whole run."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

from opdock.ir import Array, Node, whole_name
from opdock.ops import Transpose
from opdock.runtime.loaded import LoadedModel
from opdock.runtime.profile import StepTime, profile
from opdock.runtime.timing import time_calls

_FEWEST_RUNS = 5
_UNMEASURED_SECONDS = 1e3


class NodeTimes:
    def __init__(self) -> None:
        self._seconds: dict[tuple[int | None, str, str], float] = {}

    def measure(
        self, model: LoadedModel, arrays: Sequence[Array], backend_id: str, seconds: float
    ) -> float:
        """Note the times under a plan that prefers one backend, and give that of a whole run."""
        run = partial(model.run, arrays)
        latency = statistics.median(time_calls(run, least=_FEWEST_RUNS, seconds=seconds / 2))
        steps = profile(model, arrays, least=_FEWEST_RUNS, seconds=seconds / 2).steps
        shares: dict[tuple[int | None, str, str], float] = defaultdict(float)
        for timed, share in zip(steps, _shares(latency, steps, backend_id), strict=True):
            node = timed.step.node
            shares[node.index, whole_name(node.name), timed.step.backend.id] += share
        for key, share in shares.items():
            if key[2] == backend_id or key not in self._seconds:
                self._seconds[key] = share
        return latency

    def seconds_of(self, node: Node[Any], backend_id: str) -> float:
        # A Transpose that never ran on a backend was cancelled by a permute there.
        unseen = 0 if isinstance(node.attrs, Transpose) else _UNMEASURED_SECONDS
        return self._seconds.get((node.index, node.name, backend_id), unseen)


def _shares(latency: float, steps: Sequence[StepTime], backend_id: str) -> list[float]:
    """Each step's part of `latency`. Timed one by one, the steps come to more than that.

    A step on its own pays for a call and a wait, the same whatever its size, so that is taken off
    first; the quickest step bounds it. What is left of the excess is the gain from fusing.
    """
    own = [timed for timed in steps if timed.step.backend.id == backend_id]
    excess = max(sum(timed.seconds for timed in steps) - latency, 0)
    quickest = min((timed.seconds / timed.calls for timed in own), default=0)
    wait = min(quickest, excess / max(sum(timed.calls for timed in own), 1))
    work = [
        timed.seconds - (wait * timed.calls if timed.step.backend.id == backend_id else 0)
        for timed in steps
    ]
    discount = latency / sum(work) if sum(work) > latency else 1
    return [seconds * discount for seconds in work]
