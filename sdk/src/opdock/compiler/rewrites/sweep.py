"""One pass of some rewrites over a graph, in time that is linear in its size.

Nodes are visited in running order. The first rewrite that gives a replacement for a node makes an
edit: its new nodes come in, and the node goes, with all that only it needed. The new nodes are
visited next, so one rewrite's result is another's material. The index of uses follows each edit,
and the graph is put together once, at the end.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from opdock.compiler.rewrites.editor import Editor, Rewrite, Veto
from opdock.formats.builder import Builder
from opdock.ir import Graph, Layout, Node, Operand, Operator, Uses, as_list
from opdock.records import changed


def sweep(
    graph: Graph, builder: Builder, rewrites: Sequence[Rewrite], veto: Veto | None = None
) -> Graph:
    by_kind: dict[type[Operator], list[Rewrite]] = {}
    uses = _ChangingUses(graph)
    editor = Editor(builder, uses)
    pending, visited = list(reversed(graph.nodes)), []
    written: list[Node[Any]] = []
    with builder.collecting(written):
        while pending:
            node = uses.updated(pending.pop()) if uses.has_changed else pending.pop()
            if (kind := type(node.attrs)) not in by_kind:
                by_kind[kind] = [one for one in rewrites if issubclass(kind, one.kinds)]
            for rewrite in () if node.attrs.decides or node.attrs.subgraphs else by_kind[kind]:
                builder.begin(node.origin, node.index)
                written.clear()
                if (replacement := rewrite.apply(editor, node)) is None:
                    continue
                edit = _Edit(uses, node, as_list(replacement), written)
                if veto is None or not veto(edit.removed, edit.added):
                    edit.commit()
                    pending += reversed(edit.added)
                    break
            else:
                visited.append(node)
    if not uses.has_changed:
        return graph
    nodes = tuple(
        node for node in visited if node.attrs.decides or uses.writer(node.outputs[0]) is node
    )
    return changed(graph, nodes=nodes, outputs=tuple(map(uses.resolved, graph.outputs)))


class _ChangingUses(Uses):
    """An index that follows the edits."""

    def __init__(self, graph: Graph) -> None:
        super().__init__(graph.nodes, graph.outputs)
        self._substitutes: dict[str, Operand] = {}
        self.has_changed = False

    def add(self, nodes: Sequence[Node[Any]]) -> None:
        self._note(nodes)

    def remove(self, node: Node[Any]) -> None:
        self.has_changed = True
        for x in node.variable_inputs:
            self._counts[x.name] = self.count(x) - 1
        for y in node.outputs:
            del self._writers[y.name]

    def substitute(self, old: Operand, new: Operand) -> None:
        """Turn the readers of `old` to `new`. Each shows the change once it is `updated`."""
        self._substitutes[old.name] = new
        self._counts[new.name] = self.count(new) + self._counts.pop(old.name, 0)

    def resolved(self, x: Operand) -> Operand:
        """`x`, or what has been substituted for it."""
        while x.name in self._substitutes:
            x = self._substitutes[x.name]
        return x

    def updated(self, node: Node[Any]) -> Node[Any]:
        """`node`, reading the substitutes of its inputs."""
        if self._substitutes.keys().isdisjoint([x.name for x in node.inputs if x]):
            return node
        node = node.with_inputs(self.resolved)
        self._writers |= {y.name: node for y in node.outputs}
        return node


class _Edit:
    """What it takes for `results`, which the nodes in `written` give, to replace a node."""

    def __init__(
        self, uses: _ChangingUses, node: Node[Any], results: list[Operand], written: list[Node[Any]]
    ) -> None:
        self._uses = uses
        self.added = _needed(written, results)
        self._substitutes = list(zip(node.outputs, results, strict=True))
        if self.added and self.added[-1].outputs == tuple(results):
            # With the names of the old outputs, their readers need no change.
            self.added[-1] = changed(self.added[-1], outputs=node.outputs)
            self._substitutes = []
        self.removed = self._no_longer_needed(node)

    def _no_longer_needed(self, node: Node[Any]) -> list[Node[Any]]:
        changes = Counter(x.name for added in self.added for x in added.variable_inputs)
        for old, new in self._substitutes:
            changes[new.name] += self._uses.count(old)

        def is_read(y: Operand) -> bool:
            return self._uses.count(y) + changes[y.name] > 0

        removed = [node]
        for reader in removed:
            for x in reader.variable_inputs:
                changes[x.name] -= 1
                writer = self._uses.writer(x)
                if writer and not writer.attrs.decides and not any(map(is_read, writer.outputs)):
                    removed.append(writer)
        return removed

    def commit(self) -> None:
        for node in self.removed:
            self._uses.remove(node)
        self._uses.add(self.added)
        for old, new in self._substitutes:
            self._uses.substitute(old, new)


def _needed(nodes: Sequence[Node[Any]], results: Sequence[Operand]) -> list[Node[Any]]:
    return list(Graph((), (), tuple(results), Layout.UNKNOWN).rebuilt(nodes).nodes)
