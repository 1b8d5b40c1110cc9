"""The passes in order."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from opdock.backend.registry import Registry
from opdock.compiler.backends import Backends
from opdock.compiler.compose import compose_moves
from opdock.compiler.control import offer_control
from opdock.compiler.expand import expand
from opdock.compiler.fold import fold
from opdock.compiler.lower import Lowered, lower
from opdock.compiler.partition import partition
from opdock.compiler.permute import insert_permutes
from opdock.compiler.place import Placer
from opdock.compiler.rewrites import rewrite, simplify
from opdock.compiler.rewrites.placement import PlacementVeto
from opdock.compiler.rules import Rules
from opdock.compiler.schedule import Outline, Schedule
from opdock.compiler.step import PlacedGraph
from opdock.compiler.tasks import DeclinedError, TaskMaker
from opdock.errors import BackendError
from opdock.formats.builder import Builder, BuildSetup
from opdock.formats.example_run import RunGraph
from opdock.formats.source import SourceGraph, SourceModel
from opdock.ir import Array, Constants, Graph, Operand
from opdock.ir.sizes import Evaluation, Values, recording, size_of
from opdock.settings import Settings

_log = logging.getLogger(__name__)


class Compiler:
    """Compiles one model's graphs. Plans share its backends, constants and packed weights."""

    def __init__(
        self,
        model: SourceModel,
        settings: Settings,
        registry: Registry,
        stored_blobs: Mapping[str, bytes | memoryview] | None = None,
        *,
        offline: bool = False,
    ) -> None:
        """`stored_blobs` are a compiled file's. They are the `made_blobs` of an `offline` compiler,
        whose plans cannot run, since backends that load blobs open no device for it.
        """
        self.limits = settings.limits
        self._rules = Rules(settings, model)
        self.backends = Backends(settings, registry, offline=offline)
        self._keeps_nodes = model.keeps_nodes
        constants = Constants()
        self.made_blobs: dict[str, bytes] = {}
        blobs = None
        if any(backend.plugin.loads_blobs for backend in self.backends.by_id.values()):
            from opdock.compiler.blobs import Blobs  # few models have any

            record = self.made_blobs if offline else None
            blobs = Blobs(stored_blobs or {}, self.limits.cached_blob_bytes, record)
        self._task_maker = TaskMaker(constants, blobs)
        self._setup = BuildSetup(
            model.layout,
            settings.limits,
            constants,
            self.backends.custom_ops,
            partial(fold, self.backends, constants),
        )

    def lower(
        self,
        source: SourceGraph,
        inputs: Sequence[Operand],
        sizes: Values,
        arrays: Sequence[Array] | None = None,
        run_graph: RunGraph | None = None,
    ) -> Lowered:
        """`sizes` and `arrays` are the example. Without arrays, it stops where it needs a value."""
        setup = replace(self._setup, run_graph=run_graph, rewrite=self.rewrite)
        return lower(source, inputs, setup, sizes, arrays)

    def rewrite(self, graph: Graph, builder: Builder) -> Graph:
        if self._keeps_nodes:
            return simplify(graph, builder)
        return rewrite(graph, builder, PlacementVeto(graph, self.backends, self._rules))

    def route(self, graph: Graph, backends: Backends) -> PlacedGraph:
        """Each node on its backend, with the permutes between them. Nothing is prepared yet."""
        return self._route(Placer(backends, self._rules), graph)

    def schedule(self, graph: Graph, *, fuse: bool = True) -> Schedule:
        """For a graph of fixed shapes."""
        return self.outline(graph, {}, fuse=fuse)[1]

    def outline(
        self, graph: Graph, sizes: Values, *, fuse: bool = True, offers_control: bool = False
    ) -> tuple[Outline, Schedule]:
        """Place a graph as these sizes call for, and give its schedule for them too."""
        declined: dict[tuple[str, str], str] = {}
        offer = partial(offer_control, self._route, self._task_maker) if offers_control else None
        placer = Placer(self.backends, self._rules, declined, offer)
        while True:
            try:
                outline = self._outline(placer, graph, sizes, fuse=fuse)
                schedule = outline.at(Evaluation(sizes))
            except DeclinedError as error:
                declined |= {(x.backend.id, x.node.name): why for x, why in error.reasons.items()}
                continue
            if schedule is None:
                raise BackendError("a backend gave two answers to whether it takes one node")
            tasks = schedule.tasks
            _log.debug(
                "planned %d steps in %d tasks", sum(len(x.placed) for x in tasks), len(tasks)
            )
            return outline, schedule

    def _outline(self, placer: Placer, graph: Graph, sizes: Values, *, fuse: bool) -> Outline:
        with recording(sizes) as decided, np.errstate(all="ignore"):
            placed = self._route(placer, graph)
            outline = Outline(placed, partition(placed, fuse=fuse), self._task_maker, self.limits)
            for symbol in sizes if placer.declined else ():  # at other sizes, it may not decline
                int(size_of(symbol))
        outline.guards = decided.guards
        return outline

    def _route(self, placer: Placer, graph: Graph) -> PlacedGraph:
        graph = expand(graph, placer.backends, self._rules, self._setup)
        placed = insert_permutes(placer.place(graph), placer.backends)
        return compose_moves(placed)
