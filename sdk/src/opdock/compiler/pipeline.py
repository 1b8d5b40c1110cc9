"""The passes in order. One that few graphs need is imported when a graph does."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from opdock.backend.registry import Registry
from opdock.compiler.backends import ActiveBackend, Backends
from opdock.compiler.guard_check import GuardCheck
from opdock.compiler.lower import Example, Lowered, lower
from opdock.compiler.partition import Partitioned, PlacedPartition, partition
from opdock.compiler.place import History, Placer
from opdock.compiler.rules import Rules
from opdock.compiler.schedule import Outline, Schedule
from opdock.compiler.step import NONE_DECLINED, Declined, PlacedGraph, Step
from opdock.compiler.tasks import DeclinedError, TaskMaker
from opdock.errors import BackendError
from opdock.formats.builder import Builder, BuildSetup
from opdock.formats.source import SourceGraph, SourceModel
from opdock.garbage import rare_collections
from opdock.ir import Array, Constants, Graph, Node, Operand
from opdock.ir.sizes import Evaluation, Values, recording, size_of
from opdock.log import log
from opdock.records import changed
from opdock.settings import Settings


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
        self.heeded = self.backends
        """No rewrite takes a node away from these."""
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
            partial(_fold, self.backends, constants),
            rules_on_parts=self._rules.on_parts,
            rules_on_any=self._rules.on_any,
        )

    def lower(
        self,
        source: SourceGraph,
        inputs: Sequence[Operand],
        sizes: Values,
        example: Example | None = None,
    ) -> Lowered:
        """Without an example, it stops where it needs a value."""
        with rare_collections():
            return lower(source, inputs, changed(self._setup, rewrite=self.rewrite), sizes, example)

    def rewrite(self, graph: Graph, builder: Builder) -> Graph:
        graph = self._rules.with_aliases(self._rewritten(graph, builder), graph)
        if not self._rules.names_nodes or self._rules.is_tuned:  # no rule of a tuned file binds
            return graph
        from opdock.compiler.exemptions import with_exemptions

        return with_exemptions(graph, self._rules, self.backends, builder.setup)

    def _rewritten(self, graph: Graph, builder: Builder) -> Graph:
        if self._keeps_nodes:
            return graph
        # A compiled file starts sooner without these.
        from opdock.compiler.rewrites.order import rewrite
        from opdock.compiler.rewrites.placement import PlacementVeto

        return rewrite(
            graph, builder, PlacementVeto(graph, self.heeded, self._rules, builder.setup)
        )

    def route(self, graph: Graph, backends: Backends) -> PlacedGraph:
        """Each node on its backend, with the permutes between them. Nothing is prepared yet."""
        return self._route(Placer(backends, self._rules), graph)

    def partitions(self, graph: Graph, sizes: Values) -> tuple[PlacedGraph, list[PlacedPartition]]:
        """As `outline` has them, unless a compiler declines one. Nothing is prepared yet."""
        with recording(sizes), np.errstate(all="ignore"):
            made = self._partition(Placer(self.backends, self._rules), graph, self._is_ruled)
            return made.graph, made.partitions

    def schedule(
        self, graph: Graph, *, fuse: bool = True, declined: Declined = NONE_DECLINED
    ) -> Schedule:
        """For testing a graph of fixed shapes, which may be an excerpt of one that had `declined`.

        No other node is sent elsewhere for being left out of a partition: it then runs alone.
        """
        placer = Placer(self.backends, self._rules, declined)
        return self._first_fitting(placer, graph, {}, fuse, lambda step: True)[1]

    def outline(
        self, graph: Graph, sizes: Values, *, fuse: bool = True, offers_control: bool = False
    ) -> tuple[Outline, Schedule]:
        """Place a graph as these sizes call for, and give its schedule for them too."""
        offer = self._offer_control if offers_control else None
        placer = Placer(self.backends, self._rules, {}, offer)
        with rare_collections():
            return self._first_fitting(placer, graph, sizes, fuse, self._is_ruled)

    def _first_fitting(
        self,
        placer: Placer,
        graph: Graph,
        sizes: Values,
        fuse: bool,
        must_stay: Callable[[Step], bool],
    ) -> tuple[Outline, Schedule]:
        while True:
            try:
                with recording(sizes) as decided, np.errstate(all="ignore"):
                    made = self._partition(placer, graph, must_stay, fuse=fuse)
                    outline = Outline(made.graph, made.partitions, self._task_maker, self.limits)
                    for symbol in sizes if placer.declined else ():
                        int(size_of(symbol))  # at other sizes, a compiler may not decline
                outline.declined = {**placer.declined, **made.dropped}
                schedule = outline.at_checked_sizes(Evaluation(sizes))
            except DeclinedError as error:
                reasons = {(x.backend.id, x.node.name): why for x, why in error.reasons.items()}
                if reasons.keys() <= placer.declined.keys():
                    step, reason = next(iter(error.reasons.items()))
                    problem = f"backend {step.backend.id!r} took {step.node}, but {reason}"
                    raise BackendError(problem) from None
                placer = replace(placer, declined={**placer.declined, **reasons})
                continue
            outline.guards, outline.verdicts = GuardCheck(decided.guards), made.verdicts
            steps = sum(len(task.placed) for task in schedule.tasks)
            log(__name__, "debug", "planned %d steps in %d tasks", steps, len(schedule.tasks))
            return outline, schedule

    def _partition(
        self, placer: Placer, graph: Graph, must_stay: Callable[[Step], bool], *, fuse: bool = True
    ) -> Partitioned:
        def route(dropped: Declined) -> PlacedGraph:
            return self._route(replace(placer, declined={**placer.declined, **dropped}), graph)

        if selecting := [x for x in self.backends.by_id.values() if x.plugin.selects]:
            from opdock.compiler.select import Selection

            return Selection(selecting, must_stay).settle(route, fuse=fuse)
        placed = self._route(placer, graph)
        return Partitioned(placed, partition(placed, fuse=fuse))

    def _offer_control(self, placer: Placer, node: Node[Any], backend: ActiveBackend) -> Step | str:
        from opdock.compiler.control import offer_control

        return offer_control(self._route, self._task_maker, placer, node, backend)

    def _is_ruled(self, step: Step) -> bool:
        """Whether the user has asked for this step's backend."""
        rule = self._rules.find(step.node) if step.rule else None
        return step.rule is not None and (rule is None or rule.required)

    def _route(self, placer: Placer, graph: Graph) -> PlacedGraph:
        histories: Mapping[str, History] = {}
        if any(map(placer.may_expand, graph.nodes)):
            from opdock.compiler.expand import expand

            graph, histories = expand(graph, placer, self._setup)
        placed = placer.place(graph, histories)
        if not placed.is_as_the_caller_has_it:
            from opdock.compiler.permute import insert_permutes

            placed = insert_permutes(placed, placer.backends, placer.declined)
        if sum(step.node.op in ("Transpose", "Permute") for step in placed.steps) < 2:
            return placed
        from opdock.compiler.compose import compose_moves

        return compose_moves(placed)


def _fold(backends: Backends, constants: Constants, node: Node[Any]) -> Sequence[Array] | None:
    from opdock.compiler.fold import fold

    return fold(backends, constants, node)
