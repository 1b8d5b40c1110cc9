"""Expansion: a node with a definition becomes its parts, for a backend that wants those.

Backends are asked in the order of placement. The first that takes either the whole node or some of
the work in its parts decides, so a backend that knows only plain operators keeps getting its nodes.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from opdock.compiler.backends import ActiveBackend, Backends
from opdock.compiler.definitions import DEFINITIONS
from opdock.compiler.place import offer
from opdock.compiler.rules import Rules
from opdock.compiler.step import Step
from opdock.formats.builder import Builder, BuildSetup
from opdock.formats.writer import Writer
from opdock.ir import Graph, Layout, Node, Operand, as_list, part_name


def expand(graph: Graph, backends: Backends, rules: Rules, setup: BuildSetup) -> Graph:
    if not any(type(node.attrs) in DEFINITIONS for node in graph.nodes):
        return graph
    expander = _Expander(graph, backends, rules, setup)
    nodes = [part for node in graph.nodes for part in expander.nodes_for(node)]
    return graph.rebuilt(nodes, expander.substitutes)


def can_run(backend: ActiveBackend, node: Node[Any], layout: Layout) -> bool:
    """Whether `backend` takes `node`, or else all of its parts."""
    if _takes(backend, node):
        return True
    if not _may_want_parts(backend, node):
        return False
    builder = Builder(BuildSetup(layout))
    _define(builder, node)
    return all(can_run(backend, part, layout) for part in builder.nodes)


class _Expander:
    def __init__(self, graph: Graph, backends: Backends, rules: Rules, setup: BuildSetup) -> None:
        self._graph = graph
        self._backends = backends
        self._rules = rules
        self._setup = replace(setup, layout=graph.layout)
        self.substitutes: dict[str, Operand] = {}

    def nodes_for(self, node: Node[Any]) -> Iterator[Node[Any]]:
        """The node itself, or its parts."""
        parts: list[Node[Any]] = []
        results: Sequence[Operand] = ()
        for backend in self._candidates(node):
            if _takes(backend, node):
                break
            if not _may_want_parts(backend, node):
                continue
            results = results or self._write(node, parts)
            working = [part for part in parts if not part.attrs.moves_data] or parts
            if not parts or any(_takes(backend, part) for part in working):
                yield from self._in_place_of(node, parts, results)
                return
        yield node

    def _candidates(self, node: Node[Any]) -> list[ActiveBackend]:
        if type(node.attrs) not in DEFINITIONS:
            return []
        rule = self._rules.find(node)
        return [*([self._backends.by_id[rule.backend]] if rule else []), *self._backends.preferred]

    @cached_property
    def _builder(self) -> Builder:
        """One that gives no name which the graph has."""
        builder = Builder(self._setup)
        for operand in (*self._graph.inputs, *(y for x in self._graph.nodes for y in x.outputs)):
            builder.operand(operand)
        return builder

    def _write(self, node: Node[Any], parts: list[Node[Any]]) -> Sequence[Operand]:
        self._builder.begin(node.name, node.index)
        with self._builder.collecting(parts):
            return _define(self._builder, node)

    def _in_place_of(
        self, node: Node[Any], parts: Sequence[Node[Any]], results: Sequence[Operand]
    ) -> Iterator[Node[Any]]:
        """The parts, named after `node`, and writing its outputs."""
        outputs = dict(zip((y.name for y in results), node.outputs, strict=True))
        self.substitutes |= {outputs[y.name].name: y for y in results if y.data is not None}
        for number, part in enumerate(parts, start=1):
            yield replace(
                part.with_inputs(lambda x: x if x.data is not None else outputs.get(x.name, x)),
                name=node.name if number == len(parts) else part_name(node.name, number),
                origin=node.origin,
                outputs=tuple(outputs.get(y.name, y) for y in part.outputs),
            )


def _takes(backend: ActiveBackend, node: Node[Any]) -> bool:
    return isinstance(offer(node, backend), Step)


def _may_want_parts(backend: ActiveBackend, node: Node[Any]) -> bool:
    """Writing the parts may expand weights, which is wasted on a backend that cannot use them."""
    plain = node.attrs.stands_for
    return type(node.attrs) in DEFINITIONS and (plain is None or plain in backend.plugin.entries)


def _define(builder: Builder, node: Node[Any]) -> Sequence[Operand]:
    return as_list(DEFINITIONS[type(node.attrs)](Writer(builder), node.attrs, *node.inputs))
