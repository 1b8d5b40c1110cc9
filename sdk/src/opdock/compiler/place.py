"""Placement: each node goes to its rule's backend, or to the first that takes it."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from opdock.compiler.arrivals import transposed_images
from opdock.compiler.backends import ActiveBackend, Backends
from opdock.compiler.rules import Rules
from opdock.compiler.step import PlacedGraph, Step
from opdock.errors import ConfigError, UnsupportedError
from opdock.ir import Graph, Layout, Node
from opdock.ops import Custom

_MOST_NODES_NAMED = 3


class UnplacedError(UnsupportedError):
    """Lists every operator that no backend takes. `problems` has lines for each operator."""

    def __init__(self, problems: Mapping[str, Sequence[str]]) -> None:
        super().__init__(problems)
        self.problems = problems

    def __str__(self) -> str:
        lines = [f"  {op}: {line}" for op, lines in self.problems.items() for line in lines]
        return "\n".join([f"no backend takes {', '.join(self.problems)}", *lines])


def place(graph: Graph, backends: Backends, rules: Rules) -> PlacedGraph:
    steps: list[Step] = []
    layouts = transposed_images(graph)
    unplaced: dict[tuple[str, str], list[Node[Any]]] = {}
    for node in graph.nodes:
        arriving = [layouts.get(x.name, graph.layout) for x in node.variable_inputs]
        outcome = _choose(node, arriving, backends, rules)
        if isinstance(outcome, str):
            unplaced.setdefault((node.op, outcome), []).append(node)
            continue
        steps.append(outcome)
        if outcome.node.layout is not Layout.UNKNOWN:
            layouts |= {output.name: outcome.node.layout for output in node.outputs}
    if unplaced:
        problems: dict[str, list[str]] = {}
        for (op, reasons), nodes in unplaced.items():
            problems.setdefault(op, []).append(f"{reasons} ({_name_some(nodes)})")
        raise UnplacedError(problems)
    return PlacedGraph(graph.inputs, tuple(steps), graph.outputs, graph.layout)


def offer(node: Node[Any], backend: ActiveBackend, arriving: Sequence[Layout] = ()) -> Step | str:
    """The step that runs `node` on `backend`, or the reason why there is none."""
    plugin = backend.plugin
    if plugin.flexible_layout and plugin.layout not in (node.layout, *arriving):
        node = node.in_layout(Layout.UNKNOWN)
    node = node.in_layout(plugin.layout)
    entry = plugin.find_kernel(node)
    return entry if isinstance(entry, str) else Step(node, backend, entry.kernel)


def _choose(
    node: Node[Any], arriving: Sequence[Layout], backends: Backends, rules: Rules
) -> Step | str:
    if isinstance(node.attrs, Custom) and node.attrs.refusal:
        return node.attrs.refusal
    refusals: dict[str, str] = {}
    if rule := rules.find(node):
        for backend_id in rule.backends:
            outcome = offer(node, backends.by_id[backend_id], arriving)
            if isinstance(outcome, Step):
                return replace(outcome, rule=rule.label, refusals=refusals)
            refusals[backend_id] = outcome
        problem = f"{rule.label} cannot be met for {node}: {outcome}"
        if rule.required:
            takers = [b.id for b in backends.by_id.values() if isinstance(offer(node, b), Step)]
            raise ConfigError(problem + (f"; try {' or '.join(takers)}" if takers else ""))
        warnings.warn(problem, stacklevel=1)
    for backend in backends.preferred:
        outcome = offer(node, backend, arriving)
        if isinstance(outcome, Step):
            return replace(outcome, refusals=refusals) if refusals else outcome
        refusals[backend.id] = outcome
    return "; ".join(f"{backend_id}: {reason}" for backend_id, reason in refusals.items())


def _name_some(nodes: Sequence[Node[Any]]) -> str:
    named = ", ".join(repr(node.name) for node in nodes[:_MOST_NODES_NAMED])
    rest = len(nodes) - _MOST_NODES_NAMED
    return f"at {named}" + (f" and {rest} more" if rest > 0 else "")
