"""A graph that is placed once, and the schedule that it gives for each shape."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import field, replace
from typing import TYPE_CHECKING, Self

from opdock.backend.kernel import Transfer
from opdock.compiler.guard_check import GuardCheck
from opdock.compiler.memory import MemoryPlan, plan_memory
from opdock.compiler.partition import PlacedPartition
from opdock.compiler.step import Declined, PlacedGraph, Step
from opdock.compiler.tasks import Task, TaskMaker
from opdock.errors import BackendError
from opdock.ir import Graph, Limits, Operand
from opdock.ir.sizes import Evaluation, Values, current_recording
from opdock.records import cached_property, dataclass

if TYPE_CHECKING:
    from opdock.compiler.select import Verdict
    from opdock.compiler.sole_task import SoleCall, SoleTask


@dataclass(frozen=True, eq=False)
class Schedule:
    """All that is needed to bind and run one graph at one shape."""

    inputs: tuple[Operand, ...]
    tasks: tuple[Task, ...]
    outputs: tuple[Operand, ...]
    memory: MemoryPlan
    partitions: Sequence[PlacedPartition] = ()
    """The same steps as the tasks have, with their sizes left open."""
    declined: Declined = field(default_factory=dict)

    @property
    def steps(self) -> list[Step]:
        return [step for task in self.tasks for step in task.steps]


class Planned:
    """A graph at one shape, with its schedule."""

    def __init__(
        self,
        graph: Graph,
        sizes: Values,
        make_schedule: Callable[[], Schedule],
        first_call: SoleCall | None = None,
    ) -> None:
        self.sizes = sizes
        self.first_call = first_call
        """Serves the first run, so that only a shape that comes again gets a schedule."""
        self._make_schedule = make_schedule
        self._open_graph = graph

    @classmethod
    def scheduled(cls, graph: Graph, sizes: Values, schedule: Schedule) -> Self:
        return cls(graph, sizes, lambda: schedule)

    @cached_property
    def schedule(self) -> Schedule:
        return self._make_schedule()

    @cached_property
    def graph(self) -> Graph:
        return self._open_graph.at(Evaluation(self.sizes))

    @property
    def node_names(self) -> tuple[str, ...]:
        """The same at every shape, and in every turn of a loop."""
        return tuple(node.name for node in self._open_graph.nodes)


class Outline:
    """The partitions of a placed graph, for every shape that passes `guards`.

    A partition gets its tasks once if its sizes are fixed or its backend takes open ones. Any
    other backend is asked about its nodes again, and makes their tasks again, for each shape.
    """

    def __init__(
        self,
        graph: PlacedGraph,
        partitions: Sequence[PlacedPartition],
        maker: TaskMaker,
        limits: Limits,
    ) -> None:
        self.guards = GuardCheck()
        self.verdicts: Sequence[Verdict] = ()
        self.declined: Declined = {}
        self._graph = graph
        self._maker = maker
        self._limits = limits
        self._doubts = [doubt for step in graph.steps for doubt in step.doubts]
        self._partitions = partitions
        has_symbols = bool(current_recording().examples)
        self._open = {part for part in partitions if _is_open(part, has_symbols)}
        once = [
            x for x in partitions if x.steps[0].backend.plugin.open_sizes or x not in self._open
        ]
        self._made = dict(zip(once, maker.make_all(once), strict=True))

    @cached_property
    def _sole_task(self) -> SoleTask | None:
        if len(self._partitions) != 1 or self._partitions[0] not in self._open:
            return None
        from opdock.compiler.sole_task import SoleTask  # for a second shape

        return SoleTask.of(self._graph, self._made.get(self._partitions[0], ()))

    def sole_call(self, evaluation: Evaluation) -> SoleCall | None:
        """If there is one, `at` gives a schedule too."""
        if self._sole_task is None or not self._holds(evaluation):
            return None
        call = self._sole_task.at(evaluation)
        self._check_limits([call.kernel.scratch_bytes], call.output_bytes)
        return call

    def at(self, evaluation: Evaluation) -> Schedule | None:
        """`None` if some node belongs elsewhere at this shape."""
        if not self._holds(evaluation):
            return None
        asked = {
            part: _asked_again(part, evaluation)
            for part in self._partitions
            if part not in self._made
        }
        if None in asked.values():
            return None
        made = dict(zip(asked, self._maker.make_all([*filter(None, asked.values())]), strict=True))
        for part, once in self._made.items():
            made[part] = [task.at(evaluation) for task in once] if part in self._open else once
        tasks = [task for part in self._partitions for task in made[part]]

        inputs = tuple([x.at(evaluation) for x in self._graph.inputs])
        outputs = tuple([y.at(evaluation) for y in self._graph.outputs])
        memory = plan_memory(inputs, tasks, outputs)
        self._check_limits(
            [arena.nbytes for arena in memory.arenas.values()],
            sum(y.nbytes for y in outputs if not y.is_open),
        )
        return Schedule(inputs, tuple(tasks), outputs, memory, self._partitions, self.declined)

    def at_checked_sizes(self, evaluation: Evaluation) -> Schedule:
        """For a shape at which the backends have already said that they take their nodes."""
        if (schedule := self.at(evaluation)) is None:
            raise BackendError("a backend gave two answers to whether it takes one node")
        return schedule

    def _holds(self, evaluation: Evaluation) -> bool:
        """Whether what was decided about the nodes' places would be decided again."""
        if not self.guards.passes(evaluation.values):
            return False
        for backend, node in self._doubts:
            if not isinstance(backend.kernel_for(node.at(evaluation)), str):
                return False
        for verdict in self.verdicts:
            candidate = _asked_again(verdict.candidate, evaluation)
            if candidate is None or not verdict.holds_for(candidate):
                return False
        return True

    def _check_limits(self, arena_bytes: Sequence[int], output_bytes: int) -> None:
        self._limits.check("tensor_bytes", max(arena_bytes), "the arena's size in bytes")
        self._limits.check("tensor_bytes", output_bytes, "the outputs' size in bytes")


def _is_open(part: PlacedPartition, has_symbols: bool) -> bool:
    nodes = [step.node for step in part.steps]
    if not has_symbols:  # a size is then open only in the node that defines it
        nodes = [node for node in nodes if node.attrs.decides or node.attrs.subgraphs]
    return any(node.is_open or node.attrs.subgraphs for node in nodes)


def _asked_again(part: PlacedPartition, evaluation: Evaluation) -> PlacedPartition | None:
    fixed, steps = part.at(evaluation), []
    for placed, step in zip(part.steps, fixed.steps, strict=True):
        is_asked = step is not placed and step.kernel is not Transfer
        kernel = step.backend.kernel_for(step.node) if is_asked else step.kernel
        if isinstance(kernel, str):
            return None
        steps.append(step if kernel is step.kernel else replace(step, kernel=kernel))
    return replace(fixed, steps=tuple(steps))
