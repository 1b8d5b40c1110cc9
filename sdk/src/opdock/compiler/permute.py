"""Permute insertion: an operand gets one copy for each memory and layout that its users need."""

from collections.abc import Sequence
from dataclasses import field, replace
from typing import Any

from opdock import ops
from opdock.backend.contract import Context
from opdock.backend.kernel import Kernel
from opdock.compiler.backends import ActiveBackend, Backends
from opdock.compiler.place import offer
from opdock.compiler.step import NONE_DECLINED, Declined, PlacedGraph, Step
from opdock.errors import UnsupportedError
from opdock.ir import (
    HOST,
    Layout,
    Node,
    Operand,
    PermuteFactor,
    moves_elements,
)
from opdock.records import dataclass


@dataclass(frozen=True)
class _Site:
    """Where an operand is. Factors with equal sites share one buffer."""

    memory: str
    order: Layout
    """`UNKNOWN` unless the rank is 4, when it is never `UNKNOWN`."""
    backend: ActiveBackend | None = field(default=None, compare=False)

    @property
    def factor(self) -> PermuteFactor:
        return PermuteFactor(self.backend.id if self.backend else HOST, self.order)


class Transfer(Kernel):
    """A plain copy between a device and the host, which every device's context can do."""

    def prepare(self, node: Node[ops.Permute], context: Context) -> None:
        self._context = context

    def run(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        if self.node.attrs.source_on_host:
            self._context.upload(outputs[0], inputs[0])
        else:
            self._context.download(inputs[0], outputs[0])


def insert_permutes(
    graph: PlacedGraph, backends: Backends, declined: Declined = NONE_DECLINED
) -> PlacedGraph:
    router = _Router(graph, backends, declined)
    for operand in graph.inputs:
        router.define(operand, None, Layout.UNKNOWN)
    for step in graph.steps:
        router.append(step)
    outputs = tuple(router.use(operand, None, Layout.UNKNOWN) for operand in graph.outputs)
    return replace(graph, steps=tuple(router.steps), outputs=outputs)


class _Router:
    def __init__(self, graph: PlacedGraph, backends: Backends, declined: Declined) -> None:
        self._declined = declined
        self.steps: list[Step] = []
        self._model_layout = graph.layout
        self._backends = backends
        self._copies: dict[str, dict[_Site, Operand]] = {}
        """For each operand, its defining site first."""
        self._names = graph.operand_names()

    def append(self, step: Step) -> None:
        backend, layout = step.backend, step.node.layout
        node = step.node.with_inputs(lambda operand: self.use(operand, backend, layout))
        self.steps.append(step if node is step.node else replace(step, node=node))
        for operand in node.outputs:
            self.define(operand, backend, layout)

    def define(self, operand: Operand, backend: ActiveBackend | None, layout: Layout) -> None:
        self._copies[operand.name] = {self._site(operand, backend, layout): operand}

    def use(self, operand: Operand, backend: ActiveBackend | None, layout: Layout) -> Operand:
        if operand.data is not None:
            return operand
        copies = self._copies[operand.name]
        return self._reach(operand.name, next(iter(copies)), self._site(operand, backend, layout))

    def _site(self, operand: Operand, backend: ActiveBackend | None, layout: Layout) -> _Site:
        if operand.rank != 4:
            layout = Layout.UNKNOWN
        elif layout is Layout.UNKNOWN:
            layout = self._model_layout
        return _Site(backend.memory if backend else HOST, layout, backend)

    def _reach(self, name: str, source: _Site, destination: _Site) -> Operand:
        """The copy at `destination`, made from the one at `source` if there is none yet."""
        copies = self._copies[name]
        if destination in copies:
            return copies[destination]
        node = self._permute_node(name, copies[source], source, destination)
        if step := self._direct_step(node, source, destination):
            self.steps.append(step)
            copies[destination] = node.outputs[0]
            return node.outputs[0]
        stop = _Site(HOST, destination.order if source.memory == HOST else source.order)
        self._reach(name, source, stop)
        return self._reach(name, stop, destination)

    def _permute_node(self, name: str, x: Operand, source: _Site, destination: _Site) -> Node[Any]:
        axes = source.order.axes_to(destination.order) if x.rank == 4 else tuple(range(x.rank))
        on_host = source.memory == HOST, destination.memory == HOST
        attrs = ops.Permute(source.factor, destination.factor, axes, *on_host)
        label = self._names.claim(f"{name} to {destination.factor}")
        return Node(label, attrs, (x,), (attrs.infer(x).renamed(label),), destination.order)

    def _direct_step(self, node: Node[Any], source: _Site, destination: _Site) -> Step | None:
        memories = {source.memory, destination.memory}
        ends = [site.backend for site in (destination, source) if site.backend]
        able = [backend for backend in ends if memories <= {HOST, backend.memory}]
        if memories == {HOST}:
            able += [backend for backend in self._backends.preferred if backend.memory == HOST]
        if len(memories) == 1:
            able = [backend for backend in able if (backend.id, node.name) not in self._declined]
        if len(memories) == 1 and not moves_elements(node.inputs[0].shape, node.attrs.axes):
            reshape = replace(node, attrs=ops.Reshape(node.outputs[0].shape), layout=Layout.UNKNOWN)
            for backend in able:
                if isinstance(step := offer(reshape, backend), Step):
                    return step
        if memories == {HOST}:
            return self._host_step(node, able)
        for backend in able:
            if not isinstance(kernel := backend.kernel_for(node), str):
                return Step(node, backend, kernel)
        if able and HOST in memories and source.order is destination.order:
            return Step(node, able[0], Transfer)
        return None

    def _host_step(self, node: Node[Any], able: list[ActiveBackend]) -> Step:
        for backend in able:
            if not isinstance(kernel := backend.kernel_for(node), str):
                return Step(node, backend, kernel)
        task = f"permuting {node.inputs[0].name!r} from {node.attrs.source}"
        reference = self._backends.reference(task)
        if isinstance(kernel := reference.kernel_for(node), str):
            raise UnsupportedError(f"no backend takes {task}; {reference.id}: {kernel}")
        return Step(node, reference, kernel)
