"""Placement: each node goes to its rule's backend, or to the first that takes it."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import field, replace
from typing import Any

from opdock.backend.claims import RewriteEntry
from opdock.backend.kernel import Kernel
from opdock.compiler.arrivals import transposed_images
from opdock.compiler.backends import ActiveBackend, Backends
from opdock.compiler.rules import Rules
from opdock.compiler.step import Declined, Doubt, PlacedGraph, Step
from opdock.errors import ConfigError, UnsupportedError
from opdock.formats.definitions import has_definition
from opdock.ir import HOST, Graph, Layout, Node, whole_name
from opdock.ops import Custom
from opdock.records import dataclass
from opdock.settings import Rule

_MOST_NODES_NAMED = 3


class UnplacedError(UnsupportedError):
    """Lists every operator that no backend takes. `problems` has lines for each operator."""

    def __init__(self, problems: Mapping[str, Sequence[str]]) -> None:
        super().__init__(problems)
        self.problems = problems

    def __str__(self) -> str:
        lines = [f"  {op}: {line}" for op, lines in self.problems.items() for line in lines]
        return "\n".join([f"no backend takes {', '.join(self.problems)}", *lines])


@dataclass
class History:
    """What expansion found out about a node."""

    doubts: list[Doubt] = field(default_factory=list)
    after_rewriting: dict[str, str] = field(default_factory=dict)
    """Why each backend that could rewrite the node took none of the work even so."""
    rewrites: tuple[RewriteEntry, ...] = ()
    rule: Rule | None = None
    """For a part of an expanded node, the node's. Only the part with its name must meet it."""


_NO_HISTORY = History()


class _Search:
    """For one node's backend. It gathers the refusals on the way."""

    def __init__(
        self, node: Node[Any], arriving: Sequence[Layout], history: History, declined: Declined
    ) -> None:
        self.refusals: dict[str, str] = {}
        self._node = node
        self._arriving = arriving
        self._history = history
        self._declined = declined
        self._doubts = tuple(history.doubts)

    def first_taker(self, candidates: Iterable[ActiveBackend]) -> Step | None:
        refusals, history = self.refusals, self._history
        for backend in candidates:
            seen = as_seen_by(backend, self._node, self._arriving)
            kernel = backend.kernel_for(seen)
            if isinstance(kernel, str):
                later = history.after_rewriting.get(backend.id)
                refusals[backend.id] = f"{kernel}; rewritten, {later}" if later else kernel
                if backend.must_be_asked_again(seen):
                    self._doubts += ((backend, seen),)
            elif reason := self._declined.get((backend.id, seen.name)):
                refusals[backend.id] = reason
            else:
                return Step(seen, backend, kernel, refusals, None, self._doubts, history.rewrites)
        return None


@dataclass(frozen=True)
class Placer:
    backends: Backends
    rules: Rules
    declined: Declined = field(default_factory=dict)
    offer_control: Callable[[Placer, Node[Any], ActiveBackend], Step | str] | None = None
    """Without it, the core runs every branch and loop."""

    def may_expand(self, node: Node[Any]) -> bool:
        """Whether a backend might want the node in other operators."""
        return has_definition(node) or node.op in self.backends.rewritten_ops

    def place(self, graph: Graph, histories: Mapping[str, History] = {}) -> PlacedGraph:
        steps: list[Step] = []
        layouts = transposed_images(graph)
        unplaced: dict[tuple[str, str], list[Node[Any]]] = {}
        for node in graph.nodes:
            arriving = [layouts.get(x.name, graph.layout) for x in node.variable_inputs]
            outcome = self._choose(node, arriving, histories.get(node.name, _NO_HISTORY))
            if isinstance(outcome, str):
                unplaced.setdefault((node.op, outcome), []).append(node)
                continue
            steps.append(outcome)
            if (layout := outcome.node.layout) is not graph.layout and layout is not Layout.UNKNOWN:
                layouts |= {output.name: layout for output in node.outputs}
        if unplaced:
            problems: dict[str, list[str]] = {}
            for (op, reasons), nodes in unplaced.items():
                problems.setdefault(op, []).append(f"{reasons} ({_name_some(nodes)})")
            raise UnplacedError(problems)
        return PlacedGraph(graph.inputs, tuple(steps), graph.outputs, graph.layout)

    def _choose(self, node: Node[Any], arriving: Sequence[Layout], history: History) -> Step | str:
        if isinstance(node.attrs, Custom) and node.attrs.refusal:
            return node.attrs.refusal
        if node.attrs.subgraphs:
            return self._choose_for_control(node)
        search = _Search(node, arriving, history, self.declined)
        rule = history.rule or self.rules.find(node)
        while rule:
            if step := search.first_taker(self.backends.by_id[name] for name in rule.backends):
                return replace(step, rule=rule.label)
            if not node.of_sizes and not (history.rule and whole_name(node.name) != node.name):
                self._report_unmet(rule, node, search.refusals[rule.backends[-1]])
            rule = None if rule is (general := self.rules.for_operator(node)) else general
        step = search.first_taker(self.backends.preferred)
        if step is None and node.of_sizes:  # as its constants would be folded at a fixed shape
            step = search.first_taker([self.backends.reference(f"computing the sizes of {node}")])
        return step or "; ".join(f"{name}: {reason}" for name, reason in search.refusals.items())

    def _choose_for_control(self, node: Node[Any]) -> Step:
        refusals: dict[str, str] = {}
        rule = self.rules.find(node)
        named = [self.backends.by_id[name] for name in rule.backends] if rule else None
        for backend in named or self.backends.preferred:
            if self.offer_control and backend.plugin.open_sizes and backend.memory == HOST:
                declined = self.declined.get((backend.id, node.name))
                outcome = declined or self.offer_control(self, node, backend)
                if isinstance(outcome, Step):
                    return replace(outcome, refusals=refusals, rule=rule.label if rule else None)
                refusals[backend.id] = outcome
        return Step(node, self.backends.core, Kernel, refusals)

    def _report_unmet(self, rule: Rule, node: Node[Any], reason: str) -> None:
        problem = f"{rule.label} cannot be met for {node}: {reason}"
        if self.rules.binds(rule, node):
            others = [x for x in self.backends.by_id.values() if x.id not in rule.backends]
            takers = [backend.id for backend in others if isinstance(offer(node, backend), Step)]
            raise ConfigError(problem + (f"; try {' or '.join(takers)}" if takers else ""))
        warnings.warn(problem, stacklevel=1)


def offer(node: Node[Any], backend: ActiveBackend, arriving: Sequence[Layout] = ()) -> Step | str:
    """The step that runs `node` on `backend`, or the reason why there is none."""
    node = as_seen_by(backend, node, arriving)
    kernel = backend.kernel_for(node)
    return kernel if isinstance(kernel, str) else Step(node, backend, kernel)


def as_seen_by(
    backend: ActiveBackend, node: Node[Any], arriving: Sequence[Layout] = ()
) -> Node[Any]:
    plugin = backend.plugin
    if node.layout is plugin.layout:
        return node
    if plugin.flexible_layout and plugin.layout not in arriving:
        node = node.in_layout(Layout.UNKNOWN)
    return node.in_layout(plugin.layout)


def _name_some(nodes: Sequence[Node[Any]]) -> str:
    named = ", ".join(repr(node.name) for node in nodes[:_MOST_NODES_NAMED])
    rest = len(nodes) - _MOST_NODES_NAMED
    return f"at {named}" + (f" and {rest} more" if rest > 0 else "")
