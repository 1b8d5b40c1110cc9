"""A graph as jobs for the search, with each option just as the compiler would place it."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Sequence
from functools import cache, partial
from typing import Any, TypeAlias

from opdock.compiler.backends import ActiveBackend, Backends
from opdock.compiler.fold import fold
from opdock.compiler.parts import can_run
from opdock.compiler.place import offer
from opdock.compiler.rules import Rules
from opdock.compiler.step import Step
from opdock.formats.builder import BuildSetup
from opdock.ir import HOST, Constants, Graph, Layout, Node, Operand
from opdock.tuning.placement import RuleKey
from opdock.tuning.search import Choice, Job, Option, Site

NodeSeconds: TypeAlias = Callable[[Node[Any], str], float]
"""How long a node takes on the backend with that id."""


class JobMaker:
    """A rule names one of the file's operators, so the nodes that came from it form one unit.

    A unit's choices are the backends that take all its nodes, and `None` for having no rule.
    Nodes whose operator is not `addressable` stay where the order of preference puts them.
    """

    def __init__(
        self,
        graph: Graph,
        backends: Backends,
        rules: Rules,
        seconds: NodeSeconds,
        addressable: Container[RuleKey],
    ) -> None:
        self._graph = graph
        self._seconds = seconds
        setup = BuildSetup(graph.layout, fold=partial(fold, backends, Constants()))
        self._takers = {node: _takers(node, backends, rules, setup) for node in graph.nodes}
        units: dict[RuleKey, list[Node[Any]]] = defaultdict(list)
        for node in graph.nodes:
            if rule_key(node) in addressable:
                units[rule_key(node)].append(node)
        self._choices = {key: self._unit_choices(nodes) for key, nodes in units.items()}

    def jobs(self) -> Iterator[Job]:
        """The caller reads each output as soon as it exists, so that none stays in the frontier."""
        outputs = {y.name for y in self._graph.outputs}
        yield self._caller_job((), self._graph.inputs)
        for node in self._graph.nodes:
            yield self._node_job(node)
            if leaving := [y for y in node.outputs if y.name in outputs]:
                yield self._caller_job(leaving, ())

    def _unit_choices(self, nodes: list[Node[Any]]) -> list[Choice]:
        takers = [self._takers[node] for node in nodes]
        common: list[Choice] = [name for name in takers[0] if all(name in own for own in takers)]
        is_split_by_default = len({next(iter(own)) for own in takers}) > 1
        return [*common, None] if is_split_by_default else common

    def _node_job(self, node: Node[Any]) -> Job:
        takers, inputs = self._takers[node], node.variable_inputs

        @cache
        def option(choice: Choice, origins: tuple[Site, ...]) -> Option:
            backend = takers[choice or next(iter(takers))]
            step = offer(node, backend, [origin.place[1] for origin in origins])
            layout = step.node.layout if isinstance(step, Step) else backend.plugin.layout
            reads, writes = (self._sites(each, backend, layout) for each in (inputs, node.outputs))
            return Option(self._seconds(node, backend.id), reads, writes)

        choices = self._choices.get(rule_key(node), [None])
        return Job(rule_key(node), choices, _names(inputs), _names(node.outputs), option)

    def _caller_job(self, reads: Sequence[Operand], writes: Sequence[Operand]) -> Job:
        option = Option(0, self._sites(reads), self._sites(writes))
        return Job(None, [None], _names(reads), _names(writes), lambda choice, origins: option)

    def _sites(
        self,
        operands: Sequence[Operand],
        backend: ActiveBackend | None = None,
        layout: Layout = Layout.UNKNOWN,
    ) -> tuple[Site, ...]:
        name, memory = (backend.id, backend.memory) if backend else (HOST, HOST)
        order = self._graph.layout if layout is Layout.UNKNOWN else layout
        return tuple(
            Site(name, (memory, order if x.rank == 4 else Layout.UNKNOWN)) for x in operands
        )


def rule_key(node: Node[Any]) -> RuleKey:
    return node.origin if node.index is None else node.index


def _takers(
    node: Node[Any], backends: Backends, rules: Rules, setup: BuildSetup
) -> dict[str, ActiveBackend]:
    """The backends that may run `node`, in order of preference."""
    if (rule := rules.find(node)) and can_run(backends.by_id[rule.backend], node, setup):
        return {rule.backend: backends.by_id[rule.backend]}
    takers = [one for one in backends.preferred if can_run(one, node, setup)]
    # With none, the node's parts are spread over several, and there is nothing to choose.
    return {one.id: one for one in takers or backends.preferred[:1]}


def _names(operands: Sequence[Operand]) -> tuple[str, ...]:
    return tuple(operand.name for operand in operands)
