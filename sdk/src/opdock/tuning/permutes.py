"""The permutes that the compiler would insert between two sites, and their measured times."""

import statistics
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np

from opdock import ops
from opdock.backend.contract import HOST_CONTEXT, IFunction
from opdock.backend.kernel import Kernel
from opdock.compiler.backends import Backends
from opdock.compiler.partition import PlacedPartition
from opdock.compiler.permute import insert_permutes
from opdock.compiler.step import PlacedGraph, Step
from opdock.compiler.tasks import TaskMaker
from opdock.errors import blaming
from opdock.ir import HOST, Constants, Graph, Node, Operand
from opdock.runtime.timing import time_calls
from opdock.tuning.search import Place, Site

_RUNS = 7


def time_permute(step: Step) -> float:
    """The seconds that a permute takes alone, waiting for it included."""
    (x,), (y,), own = step.node.inputs, step.node.outputs, step.backend.context
    (task,) = TaskMaker(Constants()).make(PlacedPartition((step,), (x,), (y,)))

    def buffer(operand: Operand, memory: str) -> Any:
        context = HOST_CONTEXT if memory == HOST else own
        view = context.view(context.allocate(context.nbytes(operand)), 0, operand)
        context.upload(view, np.ones(operand.shape, operand.dtype))
        return view

    def run_and_sync(bound: IFunction) -> None:
        bound.run()
        own.sync()

    with blaming(step.backend.id, f"in {task}"):
        outputs = [buffer(y, step.output_memory)]
        if nbytes := task.kernel.scratch_bytes:
            outputs.append(buffer(y.result((nbytes,), np.uint8), step.backend.memory))
        bound = task.kernel.bind([buffer(x, step.input_memory)], outputs)
        return statistics.median(time_calls(lambda: run_and_sync(bound), least=_RUNS))


class Routes:
    """The `Route` of a graph's tensors. Each is measured when the search first asks for it."""

    def __init__(
        self, graph: Graph, backends: Backends, seconds: Callable[[Step], float] = time_permute
    ) -> None:
        self._layout = graph.layout
        self._backends = backends
        self._seconds = seconds
        written = (y for node in graph.nodes for y in node.outputs)
        self._operands = {operand.name: operand for operand in (*graph.inputs, *written)}
        self._measured: dict[Hashable, dict[Place, float]] = {}

    def __call__(self, name: str, source: Site, destination: Site) -> Mapping[Place, float]:
        operand = self._operands[name]
        key = (operand.shape, operand.dtype, source, destination)
        if key not in self._measured:
            *stops, last = self._steps(operand, source, destination)
            times = {(step.output_memory, step.node.layout): self._seconds(step) for step in stops}
            self._measured[key] = {**times, destination.place: self._seconds(last)}
        return self._measured[key]

    def _steps(self, operand: Operand, source: Site, destination: Site) -> list[Step]:
        """What the compiler puts between a stand-in for the writer and one for the reader."""
        if operand.rank == 4:
            operand = operand.transposed(self._layout.axes_to(source.place[1]))
        writer = self._stand_in(source, (), (operand,))
        reader = self._stand_in(destination, (operand,), ())
        inputs, outputs = (() if end else (operand,) for end in (writer, reader))
        graph = PlacedGraph(inputs, (*writer, *reader), outputs, self._layout)
        steps = insert_permutes(graph, self._backends).steps
        return list(steps[len(writer) : len(steps) - len(reader)])

    def _stand_in(
        self, site: Site, inputs: tuple[Operand, ...], outputs: tuple[Operand, ...]
    ) -> list[Step]:
        """A step at `site`, or none if that is the caller's."""
        if site.backend == HOST:
            return []
        node = Node("stand-in", ops.Relu(), inputs, outputs, site.place[1])
        return [Step(node, self._backends.by_id[site.backend], Kernel)]
