"""The passes in order."""

import logging
from dataclasses import dataclass
from functools import partial

from opdock.backend.registry import Registry
from opdock.compiler.backends import Backends
from opdock.compiler.compose import compose_moves
from opdock.compiler.expand import expand
from opdock.compiler.fold import fold
from opdock.compiler.lower import Cursor, Pause, lower
from opdock.compiler.memory import MemoryPlan, plan_memory
from opdock.compiler.partition import partition
from opdock.compiler.permute import insert_permutes
from opdock.compiler.place import place
from opdock.compiler.rewrites import rewrite, simplify
from opdock.compiler.rewrites.placement import PlacementVeto
from opdock.compiler.rules import Rules
from opdock.compiler.step import PlacedGraph, Step
from opdock.compiler.tasks import Task, TaskMaker
from opdock.formats.builder import Builder, BuildSetup
from opdock.formats.source import SourceGraph, SourceModel
from opdock.ir import Constants, Graph, Operand
from opdock.settings import Settings

_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Schedule:
    """All that is needed to bind and run one graph at one shape."""

    inputs: tuple[Operand, ...]
    tasks: tuple[Task, ...]
    outputs: tuple[Operand, ...]
    memory: MemoryPlan

    @property
    def steps(self) -> list[Step]:
        return [step for task in self.tasks for step in task.steps]


class Compiler:
    """Compiles one model's graphs. Plans share its backends, constants and packed weights."""

    def __init__(self, model: SourceModel, settings: Settings, registry: Registry) -> None:
        self.limits = settings.limits
        self._rules = Rules(settings, model)
        self.backends = Backends(settings, registry)
        self._keeps_nodes = model.keeps_nodes
        constants = Constants()
        self._task_maker = TaskMaker(constants)
        self._setup = BuildSetup(
            model.layout,
            settings.limits,
            constants,
            self.backends.custom_ops,
            partial(fold, self.backends, constants),
        )

    def lower(self, source: SourceGraph, cursor: Cursor) -> tuple[Graph, Pause | None]:
        builder = Builder(self._setup)
        graph, pause = lower(source, cursor, builder)
        return self.rewrite(graph, builder), pause

    def rewrite(self, graph: Graph, builder: Builder) -> Graph:
        if self._keeps_nodes:
            return simplify(graph, builder)
        return rewrite(graph, builder, PlacementVeto(graph, self.backends, self._rules))

    def route(self, graph: Graph, backends: Backends) -> PlacedGraph:
        """Each node on its backend, with the permutes between them. Nothing is prepared yet."""
        graph = expand(graph, backends, self._rules, self._setup)
        placed = place(graph, backends, self._rules)
        placed = insert_permutes(placed, backends)
        return compose_moves(placed)

    def schedule(self, graph: Graph, *, fuse: bool = True) -> Schedule:
        placed = self.route(graph, self.backends)
        runs = partition(placed, fuse=fuse)
        tasks = tuple(task for run in runs for task in self._task_maker.make(run))
        memory = plan_memory(placed.inputs, tasks, placed.outputs)
        for arena in memory.arenas.values():
            self.limits.check("tensor_bytes", arena.nbytes, "the arena's size in bytes")
        results_bytes = sum(y.nbytes for y in placed.outputs)
        self.limits.check("tensor_bytes", results_bytes, "the outputs' size in bytes")
        _log.debug("planned %d steps in %d tasks", len(placed.steps), len(tasks))
        return Schedule(placed.inputs, tasks, placed.outputs, memory)
