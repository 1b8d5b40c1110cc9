"""Permute insertion: an operand gets one copy for each memory and layout that its users need."""

from __future__ import annotations

from dataclasses import replace
from functools import cache
from typing import Any

from opdock import ops
from opdock.backend.kernel import Transfer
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
from opdock.records import changed

_factor = cache(PermuteFactor)


def insert_permutes(
    graph: PlacedGraph, backends: Backends, declined: Declined = NONE_DECLINED
) -> PlacedGraph:
    router = _Router(graph, backends, declined)
    for operand in graph.inputs:
        router.define(operand, HOST, Layout.UNKNOWN)
    for step in graph.steps:
        router.append(step)
    outputs = tuple(router.use(operand, HOST, Layout.UNKNOWN) for operand in graph.outputs)
    return replace(graph, steps=tuple(router.steps), outputs=outputs)


class _Router:
    def __init__(self, graph: PlacedGraph, backends: Backends, declined: Declined) -> None:
        self.steps: list[Step] = []
        self._declined = declined
        self._model_layout = graph.layout
        self._backends = backends
        self._by_id = {step.backend.id: step.backend for step in graph.steps}
        self._defined: dict[str, PermuteFactor] = {}
        self._copies: dict[tuple[str, str, Layout], Operand] = {}
        """By name, memory and layout: factors of backends in one memory share a buffer."""
        self._names = graph.operand_names()

    def append(self, step: Step) -> None:
        backend, layout = step.backend.id, step.node.layout
        node = step.node.with_inputs(lambda operand: self.use(operand, backend, layout))
        self.steps.append(step if node is step.node else changed(step, node=node))
        for operand in node.outputs:
            self.define(operand, backend, layout)

    def define(self, x: Operand, backend: str, layout: Layout) -> None:
        factor = self._defined[x.name] = self._factor(x, backend, layout)
        self._copies[x.name, self._memory(factor), factor.layout] = x

    def use(self, x: Operand, backend: str, layout: Layout) -> Operand:
        if x.data is not None:
            return x
        return self._reach(x.name, self._defined[x.name], self._factor(x, backend, layout))

    def _factor(self, x: Operand, backend: str, layout: Layout) -> PermuteFactor:
        """Its layout is `UNKNOWN` unless the rank is 4, when it never is."""
        if x.rank != 4:
            return _factor(backend, Layout.UNKNOWN)
        return _factor(backend, self._model_layout if layout is Layout.UNKNOWN else layout)

    def _memory(self, factor: PermuteFactor) -> str:
        return HOST if factor.backend == HOST else self._by_id[factor.backend].memory

    def _reach(self, name: str, source: PermuteFactor, destination: PermuteFactor) -> Operand:
        """The copy at `destination`, made from the one at `source` if there is none yet."""
        key = name, self._memory(destination), destination.layout
        if key in self._copies:
            return self._copies[key]
        x = self._copies[name, self._memory(source), source.layout]
        node = self._permute_node(name, x, source, destination)
        if step := self._direct_step(node, source, destination):
            self.steps.append(step)
            self._copies[key] = node.outputs[0]
            return node.outputs[0]
        stop = _factor(HOST, (destination if self._memory(source) == HOST else source).layout)
        self._reach(name, source, stop)
        return self._reach(name, stop, destination)

    def _permute_node(
        self, name: str, x: Operand, source: PermuteFactor, destination: PermuteFactor
    ) -> Node[Any]:
        axes = source.layout.axes_to(destination.layout) if x.rank == 4 else tuple(range(x.rank))
        on_host = self._memory(source) == HOST, self._memory(destination) == HOST
        attrs = ops.Permute(source, destination, axes, *on_host)
        label = self._names.claim(f"{name} to {destination}")
        return Node(label, attrs, (x,), (attrs.infer(x).renamed(label),), destination.layout)

    def _direct_step(
        self, node: Node[Any], source: PermuteFactor, destination: PermuteFactor
    ) -> Step | None:
        memories = {self._memory(source), self._memory(destination)}
        ends = [self._by_id[x.backend] for x in (destination, source) if x.backend != HOST]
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
        if able and HOST in memories and source.layout is destination.layout:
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
