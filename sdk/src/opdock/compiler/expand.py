"""Expansion: a node becomes its parts, for a backend that wants those and not the node.

Backends are asked in the order of placement. The first that takes either the whole node or some of
the work in its parts decides, so a backend that knows only plain operators keeps getting its nodes.
The last part of the work that it takes has the node's name, and the others are numbered after it.

Neighbours that are rewritten alike undo each other's last step: one converts its result back to
uint8, and the next converts that to int8 again. Such pairs are left out.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from opdock import ops
from opdock.compiler.backends import ActiveBackend
from opdock.compiler.parts import Parts, PartWriter, changes_sign, is_alike
from opdock.compiler.place import History, Placer
from opdock.formats.builder import BuildSetup
from opdock.ir import Graph, Node, Operand, part_name


def expand(graph: Graph, placer: Placer, setup: BuildSetup) -> tuple[Graph, dict[str, History]]:
    """The new graph, and by a node's name what its placement needs to know of this pass."""
    expander = _Expander(graph, placer, setup)
    nodes: list[Node[Any]] = []
    for node in graph.nodes:
        if placer.may_expand(node):
            nodes += expander.nodes_for(node, _candidates(node, placer))
        else:
            nodes.append(node)
    if placer.backends.rewritten_ops:
        _skip_round_trips(nodes, set(graph.nodes), expander.substitutes)
    return graph.rebuilt(nodes, expander.substitutes), expander.histories


def _candidates(node: Node[Any], placer: Placer) -> list[ActiveBackend]:
    rule, backends = placer.rules.find(node), placer.backends
    ruled = [backends.by_id[name] for name in rule.backends] if rule else []
    return list(dict.fromkeys([*ruled, *backends.preferred]))


class _Expander:
    def __init__(self, graph: Graph, placer: Placer, setup: BuildSetup) -> None:
        self.substitutes: dict[str, Operand] = {}
        self.histories: dict[str, History] = {}
        self._placer = placer
        self._writer = PartWriter(graph, setup)

    def nodes_for(self, node: Node[Any], backends: Sequence[ActiveBackend]) -> Iterator[Node[Any]]:
        """The node itself, or its parts."""
        history = self.histories.setdefault(node.name, History())
        chosen = self._choose(node, backends, history)
        history.doubts += self._writer.doubts
        self._writer.doubts = []
        if chosen is None:
            yield node
            return
        backend, parts = chosen
        rule = history.rule or self._placer.rules.find(node)
        rewrites = history.rewrites + parts.rewrites
        later = backends[backends.index(backend) + 1 :]
        names, declined = self._names(node, backend, parts), self._declined(node, backend, parts)
        taken = {
            names[x] for x in names if not self._writer.refusal(backend, x) and x not in declined
        }
        for part in self._in_place_of(node, parts, names):
            own = self.histories.setdefault(part.name, History())
            own.rule, own.rewrites = rule, rewrites
            yield from [part] if part.name in (node.name, *taken) else self.nodes_for(part, later)

    def _choose(
        self, node: Node[Any], backends: Sequence[ActiveBackend], history: History
    ) -> tuple[ActiveBackend, Parts] | None:
        for backend in backends:
            if self._writer.refusal(backend, node) is None:
                if (backend.id, node.name) in self._placer.declined:
                    continue
                return None
            parts = self._writer.first_wanted(
                backend, node, (), partial(self._declined, node, backend)
            )
            if isinstance(parts, Parts):
                return backend, parts
            if parts:
                history.after_rewriting[backend.id] = parts
        return None

    def _declined(
        self, node: Node[Any], backend: ActiveBackend, parts: Parts
    ) -> dict[Node[Any], str]:
        declined, names = self._placer.declined, self._names(node, backend, parts)
        return {x: declined[key] for x in names if (key := (backend.id, names[x])) in declined}

    def _names(self, node: Node[Any], backend: ActiveBackend, parts: Parts) -> dict[Node[Any], str]:
        names = {part: part_name(node.name, at) for at, part in enumerate(parts.nodes, start=1)}
        return names | dict.fromkeys(self._writer.taken(backend, parts)[-1:], node.name)

    def _in_place_of(
        self, node: Node[Any], parts: Parts, names: dict[Node[Any], str]
    ) -> Iterator[Node[Any]]:
        """The parts under these names, and writing the outputs of `node`."""
        written = {y.name for part in parts.nodes for y in part.outputs}
        outputs: dict[str, Operand] = {}
        for result, output in zip(parts.results, node.outputs, strict=True):
            if result.name in written and result.name not in outputs:
                outputs[result.name] = output
            else:
                self.substitutes[output.name] = outputs.get(result.name, result)
        for part in parts.nodes:
            yield replace(
                part.with_inputs(lambda x: x if x.data is not None else outputs.get(x.name, x)),
                name=names[part],
                index=node.index,
                origin=node.origin,
                alias=node.alias,
                is_exempt=node.is_exempt,
                outputs=tuple(outputs.get(y.name, y) for y in part.outputs),
            )


def _skip_round_trips(
    nodes: Sequence[Node[Any]], original: set[Node[Any]], substitutes: dict[str, Operand]
) -> None:
    """Where a part gives a tensor in a form that it has had before, read that one instead."""
    forms: dict[tuple[type, str], list[Operand]] = {}
    for node in nodes:
        if node in original or not (isinstance(node.attrs, ops.Reshape) or changes_sign(node)):
            continue
        (x,), (y,), kind = node.inputs, node.outputs, type(node.attrs)
        while x.name in substitutes:
            x = substitutes[x.name]
        known = forms.setdefault((kind, x.name), [x])
        if earlier := next((form for form in known if is_alike(form, y)), None):
            substitutes[y.name] = earlier
        else:
            known.append(y)
            forms[kind, y.name] = known
