"""A graph that is one task at every shape, and so can run with no schedule.

A decoder has over a hundred inputs and outputs, and never meets a shape twice. To make an operand
for each and to plan their memory would take a third as long as its token. But a sole task needs no
such plan: it reads the caller's arrays and writes new ones, and only its scratch is in an arena.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Self

from opdock.backend.kernel import Kernel
from opdock.compiler.step import PlacedGraph
from opdock.compiler.tasks import Task
from opdock.ir import HOST, Array, DType, Operand, Shape
from opdock.ir.sizes import Evaluation, structure
from opdock.records import dataclass


class SoleTask:
    def __init__(self, graph: PlacedGraph, task: Task) -> None:
        self.task = task
        sources = {x: position for position, x in enumerate(graph.inputs)}
        self.fixed_inputs = {at: constant.buffer for at, constant in task.constants.items()}
        self.sources = [sources.get(x, len(sources)) for x in task.inputs]  # type: ignore[arg-type]
        """For each of the task's inputs, which of the graph's it is. One past those means none."""
        targets = {y: position for position, y in enumerate(task.outputs)}
        self.results = [targets[y] for y in graph.outputs]
        """For each of the graph's outputs, which of the task's it is."""
        # A decoder's caches all have one shape, which is then evaluated once.
        alike: dict[object, Operand] = {}
        self._models = [alike.setdefault((structure(y.shape), y.dtype), y) for y in task.outputs]
        self._distinct = list(alike.values())

    @classmethod
    def of(cls, graph: PlacedGraph, tasks: Sequence[Task]) -> Self | None:
        """`None` unless one task of the host makes each of the graph's outputs, and just those."""
        if len(tasks) != 1 or len(set(graph.outputs)) != len(graph.outputs):
            return None
        task, backend = tasks[0], tasks[0].backend
        if backend.memory != HOST or backend.queues_work or task.gives_new_arrays:
            return None
        return cls(graph, task) if set(task.outputs) == set(graph.outputs) else None

    def at(self, evaluation: Evaluation) -> SoleCall:
        types = {y: (tuple(map(evaluation.size, y.shape)), y.dtype) for y in self._distinct}
        nbytes = {y: math.prod(shape) * dtype.itemsize for y, (shape, dtype) in types.items()}
        return SoleCall(
            self,
            self.task.resized(evaluation),
            [*map(types.__getitem__, self._models)],
            sum(map(nbytes.__getitem__, self._models)),
        )


@dataclass(frozen=True, eq=False)
class SoleCall:
    """A sole task at one shape."""

    sole: SoleTask
    kernel: Kernel
    outputs: Sequence[tuple[Shape, DType]]
    output_bytes: int

    def inputs(self, arrays: Sequence[Array]) -> list[Array | None]:
        """The kernel's buffers, from the graph's inputs."""
        buffers = [*map([*arrays, None].__getitem__, self.sole.sources)]
        for position, constant in self.sole.fixed_inputs.items():
            buffers[position] = constant
        return buffers
