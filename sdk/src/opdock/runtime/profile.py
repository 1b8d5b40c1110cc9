"""Timing each step of a run."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import field
from typing import Any

from opdock.compiler.step import Step
from opdock.compiler.tasks import Task
from opdock.ops.cost import multiply_adds
from opdock.records import dataclass
from opdock.runtime.loaded import LoadedModel
from opdock.runtime.observer import Observer
from opdock.runtime.timing import time_calls


@dataclass(frozen=True)
class Interval:
    """When one step ran, in seconds from the start of that run."""

    step: Step
    start: float
    seconds: float


@dataclass
class StepTime:
    """A step over several runs. One in a loop has many calls in each."""

    step: Step
    calls: int = 0
    """In the last run that reached it."""
    samples: list[float] = field(default_factory=list)
    """Its seconds in each run that reached it."""

    @property
    def seconds(self) -> float:
        return statistics.median(self.samples)

    @property
    def multiply_adds(self) -> int:
        return multiply_adds(self.step.node) * self.calls


@dataclass(frozen=True)
class Profile:
    steps: list[StepTime]
    """In the order in which they first ran, permutes included."""
    timeline: list[Interval]
    """The last run."""

    @property
    def seconds(self) -> float:
        return sum(step.seconds for step in self.steps)


class _Stopwatch(Observer):
    fuses = False

    def __init__(self) -> None:
        self.calls: list[tuple[Task, float, float]] = []

    def task(self, task: Task, run_to_end: Callable[[], None]) -> None:
        start = time.perf_counter()
        run_to_end()
        self.calls.append((task, start, time.perf_counter()))


def profile(
    model: LoadedModel, inputs: Sequence[Any], *, least: int, seconds: float = 0
) -> Profile:
    """Time each step on its own, unfused and synchronized, after one run that is not counted."""
    stopwatch = _Stopwatch()
    calls = stopwatch.calls
    times: dict[Hashable, StepTime] = {}

    def run_once() -> None:
        calls.clear()
        model.run(inputs, observer=stopwatch)
        by_node: dict[Hashable, list[float]] = {}
        for task, start, end in calls:
            node = task.placed[0].node  # one record for all the shapes that it has in a loop
            key: Hashable = node.index, node.name, node.op
            times.setdefault(key, StepTime(task.steps[0]))
            by_node.setdefault(key, []).append(end - start)
        for key, durations in by_node.items():
            times[key].calls = len(durations)
            times[key].samples.append(sum(durations))

    model.run(inputs, observer=stopwatch)
    time_calls(run_once, least=least, seconds=seconds)
    timeline = [
        Interval(task.steps[0], start - calls[0][1], end - start) for task, start, end in calls
    ]
    return Profile(list(times.values()), timeline)
