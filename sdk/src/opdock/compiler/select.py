"""Selection: before anything is compiled, a backend splits, trims or declines its partitions.

What one backend leaves out changes the next one's partitions. So backends are asked in their order,
and the graph is placed again after each that changes anything. What a backend has kept stays
together from then on, and it is not asked about that again.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeAlias

from opdock.backend.kernel import Partition
from opdock.compiler.backends import ActiveBackend
from opdock.compiler.partition import Partitioned, PlacedPartition, partition
from opdock.compiler.step import Declined, PlacedGraph, Step
from opdock.compiler.stretches import sources_of
from opdock.errors import BackendError, blaming
from opdock.ir.sizes import Evaluation
from opdock.records import dataclass

Kept: TypeAlias = frozenset[frozenset[int]]
"""Sets of positions among a candidate's steps."""

_LEFT_OUT = "it left the node out of its partition"


@dataclass(frozen=True)
class Verdict:
    """An answer that may be another at another shape."""

    candidate: PlacedPartition
    kept: Kept

    def holds_for(self, candidate: PlacedPartition) -> bool:
        """`candidate` is its own at another shape."""
        return _kept_of(_ask(candidate)) == self.kept


class Selection:
    """A step for which `must_stay` holds runs alone if it is left out, and not elsewhere."""

    def __init__(
        self, selecting: Sequence[ActiveBackend], must_stay: Callable[[Step], bool]
    ) -> None:
        self._dropped: dict[tuple[str, str], str] = {}
        self._verdicts: list[Verdict] = []
        self._selecting = selecting
        self._must_stay = must_stay
        self._groups: dict[tuple[str, str], Hashable] = {}
        self._settled: set[Hashable] = set()

    def settle(self, route: Callable[[Declined], PlacedGraph], *, fuse: bool) -> Partitioned:
        """`route` places the graph, given the nodes that have been left out."""
        graph = route(self._dropped)
        while True:
            candidates = partition(graph, fuse=True, groups=self._groups_in(graph))
            dropped_before = len(self._dropped)
            if all(self._keeps_all(backend, candidates) for backend in self._selecting):
                partitions = candidates if fuse else partition(graph, fuse=False)
                return Partitioned(graph, partitions, self._dropped, self._verdicts)
            if len(self._dropped) > dropped_before:
                graph = route(self._dropped)

    def _keeps_all(self, backend: ActiveBackend, candidates: Sequence[PlacedPartition]) -> bool:
        own = [x for x in candidates if x.steps[0].backend is backend]
        changed = [x for x in own if not x.steps[0].crosses_memory and not self._keeps(x)]
        return not changed

    def _keeps(self, candidate: PlacedPartition) -> bool:
        steps, backend = candidate.steps, candidate.steps[0].backend
        if _identity(steps) in self._settled:
            return True
        self._settled.add(_identity(steps))
        is_asked_again = not backend.plugin.open_sizes and any(x.node.is_open for x in steps)
        answer = _ask(candidate.at(Evaluation.of_example()) if is_asked_again else candidate)
        kept = _kept_of(answer)
        if is_asked_again:
            self._verdicts.append(Verdict(candidate, kept))
        left_out = set(range(len(steps))).difference(*kept)
        staying = [{at} for at in left_out if self._must_stay(steps[at])]
        for positions in (*kept, *staying):
            group = _identity([steps[at] for at in positions])
            self._groups |= dict.fromkeys(group, group)
            self._settled.add(group)
        reason = answer if isinstance(answer, str) else _LEFT_OUT
        for at in left_out.difference(*staying):
            self._dropped[backend.id, steps[at].node.name] = reason
        return [*map(len, (*kept, *staying))] == [len(steps)]

    def _groups_in(self, graph: PlacedGraph) -> dict[Step, Hashable]:
        """A permute may be new. It joins its writer's group, or else the one of all its readers."""
        steps = graph.steps
        groups = [self._groups.get((step.backend.id, step.node.name)) for step in steps]
        sources = sources_of(steps)
        readers: dict[int, list[int]] = defaultdict(list)
        for index, own in enumerate(sources):
            for source in own:
                readers[source].append(index)
        for order, neighbours in (range(len(steps)), sources), (range(len(steps))[::-1], readers):
            for index in order:
                step, around = steps[index], neighbours[index]
                if groups[index] is None and step.is_inserted and not step.crosses_memory:
                    found = {
                        groups[x] if steps[x].backend is step.backend else None for x in around
                    }
                    groups[index] = found.pop() if len(found) == 1 else None
        return {step: group for step, group in zip(steps, groups, strict=True) if group}


def _identity(steps: Sequence[Step]) -> frozenset[tuple[str, str]]:
    """What tells a partition when the graph is placed again, perhaps with other permutes."""
    lasting = [step for step in steps if not step.is_inserted] or steps
    return frozenset((step.backend.id, step.node.name) for step in lasting)


def _ask(candidate: PlacedPartition) -> Kept | str:
    backend, nodes = candidate.steps[0].backend, tuple(step.node for step in candidate.steps)
    offered = Partition(nodes, (), candidate.inputs, candidate.outputs)
    with blaming(backend.id, f"to select from the partition at {nodes[0]}"):
        answer = backend.plugin.hooks.opdock_select(partition=offered, context=backend.context)
        if isinstance(answer, str):
            return answer or _LEFT_OUT
        return _checked([nodes] if answer is None else answer, candidate.steps)


def _kept_of(answer: Kept | str) -> Kept:
    return frozenset() if isinstance(answer, str) else answer


def _checked(answer: Any, steps: Sequence[Step]) -> Kept:
    from graphlib import CycleError, TopologicalSorter  # few backends select

    positions = {id(step.node): at for at, step in enumerate(steps)}
    lists = list(answer) if isinstance(answer, Iterable) else [answer]
    if not all(isinstance(nodes, Iterable) for nodes in lists):
        raise BackendError("it must give lists of nodes, such as [partition.nodes], or a reason")
    leaders: dict[int, int] = {}
    kept = []
    for nodes in filter(None, map(list, lists)):
        for node in nodes:
            if id(node) not in positions or positions[id(node)] in leaders:
                raise BackendError(f"it kept {node} twice, or that is not one of partition.nodes")
            leaders[positions[id(node)]] = positions[id(nodes[0])]
        kept.append(frozenset(positions[id(node)] for node in nodes))

    order = TopologicalSorter[int]()
    for at, sources in enumerate(sources_of(steps)):
        own = leaders.get(at, at)
        order.add(own, *{leaders.get(source, source) for source in sources} - {own})
    try:
        order.prepare()
    except CycleError as error:
        first, *others = sorted(set(error.args[1]), key=lambda at: (at not in leaders, at))
        raise BackendError(
            f"the list with {steps[first].node} is no partition: a path leaves it "
            f"and comes back through {steps[others[0]].node}"
        ) from None
    return frozenset(kept)
