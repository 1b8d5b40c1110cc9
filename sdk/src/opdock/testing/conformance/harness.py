"""The backend under test and the reference, each initialized once for any number of graphs."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

from opdock import ops
from opdock.backend.registry import Registry
from opdock.compiler.fold import fold
from opdock.compiler.memory import plan_memory
from opdock.compiler.partition import PlacedPartition
from opdock.compiler.parts import Parts, PartWriter
from opdock.compiler.pipeline import Compiler
from opdock.compiler.place import UnplacedError, offer
from opdock.compiler.schedule import Outline, Schedule
from opdock.compiler.step import Step
from opdock.compiler.tasks import TaskMaker
from opdock.errors import BackendError, ConfigError
from opdock.formats.builder import BuildSetup
from opdock.formats.source import Signature, SourceGraph, SourceModel
from opdock.ir import Array, Constants, Graph, Layout, Node
from opdock.ir.sizes import Values
from opdock.runtime.frame import Frame
from opdock.runtime.locks import ForkSafeLock
from opdock.runtime.routine import Planning, Routine, Run
from opdock.settings import ConfigSource, Settings, resolve_settings
from opdock.testing.allowance import STRICT, Allowance, allowance_of, declarations
from opdock.testing.conformance.faults import RefusedError
from opdock.testing.subgraphs import has_subgraphs

_MOST_OFFERS_KEPT = 128  # a case is asked about several times, and a rewrite takes a while
_NO_MODEL = SourceModel("python", Layout.NHWC, Signature(SourceGraph((), (), ()), (), ()))


class Harness:
    """Each node must run on the backend. Only some parts of a rewritten one may fall back."""

    def __init__(self, settings: Settings) -> None:
        reference = Registry().require_reference("the conformance kit")
        self.settings = settings
        self._compiler = Compiler(_NO_MODEL, _with_fallback(settings, reference.id), Registry())
        self._reference = Compiler(_NO_MODEL, Settings((reference.id,), threads=1), Registry())
        self.backend = self._compiler.backends.preferred[0]
        self.declarations = declarations(self.backend)
        self._has_finite_only = any(x.finite_only for x in self.backend.plugin.claims())
        self.reference_id = reference.id
        self._setup = BuildSetup(
            Layout.NHWC, fold=partial(fold, self._reference.backends, Constants())
        )
        self._offer = lru_cache(_MOST_OFFERS_KEPT)(self._offered)
        self._serials = itertools.count(1)

    def close(self) -> None:
        self._reference.backends.close()
        self._compiler.backends.close()

    def refusal(self, graph: Graph) -> str | None:
        """Why the backend would not take all of `graph`, found without preparing anything."""
        for node in graph.nodes:
            if isinstance(outcome := self._offer(node, graph.layout), str):
                return outcome
        return None

    def takes(self, node: Node[Any], layout: Layout) -> bool:
        try:
            return not isinstance(self._offer(node, layout), str)
        except BackendError:
            return True  # a `validate` that raises is a fault, which checking the node reports

    def takers(self, graph: Graph) -> set[object]:
        """The kernels and the rewrites that the last node goes to."""
        steps = self._offer(graph.nodes[-1], graph.layout)
        return set() if isinstance(steps, str) else {y for x in steps for y in _takers(x)}

    def allowance(self, graph: Graph) -> Allowance:
        """What the backend declares for the nodes of `graph` that it takes."""
        if not self.declarations:
            return STRICT
        bodies = [body for node in graph.nodes for body in node.attrs.subgraphs]
        inner = [node for body in bodies for node in body.nodes if not node.is_open]
        offers = (self._offer(node, graph.layout) for node in (*graph.nodes, *inner))
        return allowance_of(
            step for steps in offers if not isinstance(steps, str) for step in steps
        )

    def needs_finite_inputs(self, graph: Graph) -> bool:
        return self._has_finite_only and self.allowance(graph).finite_only

    def unshared(self, graph: Graph) -> Graph:
        """`graph` under new node names, so that no kernel prepared earlier is used for it."""
        serial = next(self._serials)
        nodes = tuple(replace(node, name=f"{node.name}_{serial}") for node in graph.nodes)
        return replace(graph, nodes=nodes)

    def plan(self, graph: Graph, *, fuse: bool = True) -> Schedule:
        if is_permutes(graph):
            return self._plan_permutes(graph)
        try:
            if has_subgraphs(graph):
                _, schedule = self.outline(graph, {})
            else:
                schedule = self._compiler.schedule(graph, fuse=fuse)
        except UnplacedError as error:
            raise RefusedError(self.refusal(graph) or str(error)) from None
        steps = [step for task in schedule.tasks for step in task.steps]
        names = {node.name for node in graph.nodes}
        for step in steps:
            if step.node.name in names and step.backend is not self.backend:
                raise RefusedError(step.refusals.get(self.backend.id, "it took none of the work"))
        if not any(step.backend is self.backend and step.node.origin for step in steps):
            raise RefusedError("the compiler left no node to run")
        return schedule

    def outline(self, graph: Graph, sizes: Values) -> tuple[Outline, Schedule]:
        """As a model plans `graph`, which may have open sizes, branches and loops."""
        return self._compiler.outline(graph, sizes, offers_control=True)

    def load_reference(self, graph: Graph) -> Callable[[Sequence[Array]], list[Array]]:
        if has_subgraphs(graph):
            routine = Routine(graph, Planning(self._reference, ForkSafeLock()))
            return lambda arrays: routine.run(arrays, {}, Run(self.settings.limits))
        if is_permutes(graph):
            nodes = (replace(node, attrs=ops.Transpose(node.attrs.axes)) for node in graph.nodes)
            graph = replace(graph, nodes=tuple(nodes))
        return Frame(self._reference.schedule(graph)).run

    def _offered(self, node: Node[Any], layout: Layout) -> list[Step] | str:
        """What the backend runs of `node`, or why it runs nothing."""
        takes_control = self.backend.plugin.open_sizes and self.backend.context.host_memory
        if node.attrs.subgraphs and not takes_control:
            return "branches and loops go only to a backend in host memory with open_sizes"
        is_permute = isinstance(node.attrs, ops.Permute)
        step = self._offer_permute(node) if is_permute else offer(node, self.backend)
        if isinstance(step, Step):
            return [step]
        if node.op not in self.backend.plugin.rewrites:
            return step
        writer = PartWriter.around(node, replace(self._setup, layout=layout))
        parts = writer.first_wanted(self.backend, node)
        if not isinstance(parts, Parts):
            return f"{step}; rewritten, {parts}" if parts else step
        offers = (offer(part, self.backend) for part in parts.nodes)
        return [replace(x, rewrites=parts.rewrites) for x in offers if isinstance(x, Step)]

    def _offer_permute(self, node: Node[Any]) -> Step | str:
        node = replace(node, layout=node.attrs.destination.layout)
        kernel = self.backend.kernel_for(node)
        return kernel if isinstance(kernel, str) else Step(node, self.backend, kernel)

    def _plan_permutes(self, graph: Graph) -> Schedule:
        """The compiler would cancel them, and cannot start or end in a device's memory."""
        tasks = []
        for node in graph.nodes:
            if isinstance(step := self._offer_permute(node), str):
                raise RefusedError(step)
            tasks += TaskMaker(Constants()).make(
                PlacedPartition((step,), node.inputs, node.outputs)
            )
        return Schedule(graph.inputs, tuple(tasks), graph.outputs, plan_memory((), (), ()))


def _with_fallback(settings: Settings, reference_id: str) -> Settings:
    (choice,) = settings.backends or ()
    registry = Registry()
    plugin = registry.get(choice) if isinstance(choice, str) else registry.add(choice)
    return replace(settings, backends=(choice, reference_id)) if plugin.rewrites else settings


def _takers(step: Step) -> Iterable[object]:
    return [entry.rewrite for entry in step.rewrites] or [step.kernel]


def is_permutes(graph: Graph) -> bool:
    return bool(graph.nodes) and all(isinstance(node.attrs, ops.Permute) for node in graph.nodes)


@contextmanager
def open_harness(
    backend: object, threads: int | None = None, config: ConfigSource | None = None
) -> Iterator[Harness]:
    """Of `config`, only the threads and the backends' own tables apply."""
    given = resolve_settings([backend], threads, config)
    if len(given.backends or ()) != 1:
        raise ConfigError(f"the kit tests one backend at a time, not {backend!r}")
    harness = Harness(
        Settings(given.backends, given.threads, backend_options=given.backend_options)
    )
    try:
        yield harness
    finally:
        harness.close()
