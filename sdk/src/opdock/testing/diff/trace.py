"""One run of a model, recorded so that its nodes can be looked at afterwards."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from opdock.compiler.pipeline import Compiler
from opdock.ir import Array, Graph
from opdock.runtime.arena import Arena, Watcher
from opdock.runtime.executor import Executor, Stage
from opdock.runtime.locks import ForkSafeLock
from opdock.runtime.model import Model, runner_of
from opdock.testing.subgraphs import exposing_all


@dataclass(eq=False)
class Visit:
    """The first time that a run reached a stage."""

    compiler: Compiler
    stage: Stage
    arrays: list[Array]
    results: list[Array]

    @cached_property
    def values(self) -> dict[str, Array]:
        """Every tensor, in the model's layout, when each node runs on its own."""
        graph = exposing_all(self.stage.graph)
        results = self.load(graph)(self.arrays)
        names = (operand.name for operand in (*graph.inputs, *graph.outputs))
        return dict(zip(names, (*self.arrays, *results), strict=True))

    def load(self, graph: Graph) -> Callable[[Sequence[Array]], list[Array]]:
        """Any graph as a function that runs its nodes one by one, on this run's backends."""
        arena = Arena(self.compiler.schedule(graph, fuse=False))
        return lambda arrays: arena.run(_copies(arrays))

    def resembles(self, other: "Visit") -> bool:
        """Whether both runs are at the same nodes, with the same shapes."""
        own, others = (
            [(y.name, y.shape, y.dtype) for y in exposing_all(visit.stage.graph).outputs]
            for visit in (self, other)
        )
        return own == others


def trace(model: Model, arrays: Sequence[Array]) -> tuple[list[Visit], list[Array]]:
    """Run as `model.run` does. Gives the stages in the order of their visits, and the outputs."""
    runner = runner_of(model)
    engine, signature = runner.engine, runner.signature
    visits: dict[Stage, Visit] = {}

    class RecordingStage(Stage):
        def run(self, arrays: Sequence[Array], watch: Watcher | None) -> list[Array]:
            results = super().run(_copies(arrays), watch)
            if self not in visits:
                visits[self] = Visit(engine.compiler, self, _copies(arrays), _copies(results))
            return results

    executor = Executor(engine.compiler, signature.graph, ForkSafeLock(), stage=RecordingStage)
    outputs = engine.run(signature, executor, list(arrays))
    return list(visits.values()), outputs


def _copies(arrays: Sequence[Array]) -> list[Array]:
    """A faulty kernel may write to its inputs."""
    return [array.copy() for array in arrays]
