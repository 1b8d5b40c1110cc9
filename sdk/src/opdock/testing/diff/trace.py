"""One run of a model, recorded so that its nodes can be looked at afterwards."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from opdock.compiler.pipeline import Compiler
from opdock.compiler.schedule import Planned, Schedule
from opdock.ir import Array, Graph
from opdock.records import cached_property
from opdock.runtime.frame import Frame
from opdock.runtime.loaded import LoadedModel
from opdock.runtime.observer import Observer
from opdock.testing.subgraphs import all_tensors, exposing_all


@dataclass(eq=False)
class Visit:
    """The first time that a run reached a section."""

    compiler: Compiler
    planned: Planned
    arrays: list[Array]
    results: list[Array]

    @cached_property
    def values(self) -> dict[str, Array]:
        """Every tensor, in the model's layout, when each node runs on its own."""
        return all_tensors(self.planned.graph, self.arrays, self.load)

    def schedule(self, graph: Graph, *, fuse: bool = True) -> Schedule:
        """For an excerpt, with each node on the backend that it had in the run."""
        return self.compiler.schedule(graph, fuse=fuse, declined=self.planned.schedule.declined)

    def load(self, graph: Graph) -> Callable[[Sequence[Array]], list[Array]]:
        """Any graph as a function that runs its nodes one by one, on this run's backends."""
        frame = Frame(self.schedule(graph, fuse=False))
        return lambda arrays: frame.run(_copies(arrays))

    def resembles(self, other: "Visit") -> bool:
        """Whether both runs are at the same nodes, with the same shapes."""
        own, others = (
            [(y.name, y.shape, y.dtype) for y in exposing_all(visit.planned.graph).outputs]
            for visit in (self, other)
        )
        return own == others


class _Tracer(Observer):
    def __init__(self, compiler: Compiler) -> None:
        self.visits: dict[tuple[str, ...], Visit] = {}
        self._compiler = compiler

    def section(
        self,
        planned: Planned,
        arrays: Sequence[Array],
        run: Callable[[Sequence[Array]], list[Array]],
    ) -> list[Array]:
        results = run(_copies(arrays))
        if planned.node_names not in self.visits:
            visit = Visit(self._compiler, planned, _copies(arrays), _copies(results))
            self.visits[planned.node_names] = visit
        return results


def trace(model: LoadedModel, arrays: Sequence[Array]) -> tuple[list[Visit], list[Array]]:
    """Run as `model.run` does. Gives the sections in the order of their visits, and the outputs."""
    tracer = _Tracer(model.compiler)
    outputs = model.run(arrays, observer=tracer)
    return list(tracer.visits.values()), outputs


def _copies(arrays: Sequence[Array]) -> list[Array]:
    """A faulty kernel may write to its inputs."""
    return [array.copy() for array in arrays]
