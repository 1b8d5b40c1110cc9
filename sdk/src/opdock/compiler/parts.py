"""A node in other operators, for a backend that refuses it: by a rewrite, or by its definition.

A part that the backend refuses is written again in the same way, so rewrites combine: a uint8 mean
becomes an int8 mean, and that a pool. No rewrite is applied to what came of itself, so this ends.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from opdock import ops
from opdock.backend.claims import RewriteEntry
from opdock.compiler.backends import ActiveBackend
from opdock.compiler.place import as_seen_by
from opdock.compiler.rewrites.editor import Editor
from opdock.compiler.step import Doubt
from opdock.errors import BackendError, ModelError, UnsupportedError, blaming
from opdock.formats.builder import Builder, BuildSetup
from opdock.formats.definitions import by_definition, has_definition
from opdock.ir import Graph, Node, Operand, Quantization, Uses
from opdock.ir.sizes import same
from opdock.records import cached_property, dataclass


@dataclass(frozen=True)
class Parts:
    nodes: tuple[Node[Any], ...]
    results: tuple[Operand, ...]
    """What stands for each of the node's outputs."""
    rewrites: tuple[RewriteEntry, ...] = ()
    """All that had a hand in it."""

    @property
    def work(self) -> list[Node[Any]]:
        """The nodes for whose sake a backend would want these parts."""
        plain = [node for node in self.nodes if not changes_sign(node)]
        computing = [node for node in plain if not isinstance(node.attrs, _REARRANGING)]
        return [node for node in computing if not node.attrs.moves_data] or (
            computing or plain or list(self.nodes)
        )


_REARRANGING = (ops.Reshape, ops.Transpose, ops.Sizes)


class PartWriter:
    """Writes parts whose names `graph` does not have."""

    def __init__(self, graph: Graph, setup: BuildSetup) -> None:
        self.doubts: list[Doubt] = []
        """The refusals so far that may not hold at another shape."""
        self._graph = graph
        self._setup = replace(setup, layout=graph.layout)
        self._refusals: dict[tuple[ActiveBackend, Node[Any]], str | None] = {}
        self._after_rewriting: dict[tuple[ActiveBackend, Node[Any]], str] = {}
        self._defined: tuple[Node[Any], Parts] | None = None

    @classmethod
    def around(cls, node: Node[Any], setup: BuildSetup) -> PartWriter:
        """For a node on its own."""
        return cls(Graph(tuple(node.variable_inputs), (node,), node.outputs, setup.layout), setup)

    def refusal(self, backend: ActiveBackend, node: Node[Any]) -> str | None:
        if (backend, node) not in self._refusals:
            seen = as_seen_by(backend, node)
            answer = backend.kernel_for(seen)
            self._refusals[backend, node] = answer if isinstance(answer, str) else None
            if isinstance(answer, str) and backend.must_be_asked_again(seen):
                self.doubts.append((backend, seen))
        return self._refusals[backend, node]

    def taken(self, backend: ActiveBackend, parts: Parts) -> list[Node[Any]]:
        """What `backend` takes of the work."""
        return [node for node in parts.work if self.refusal(backend, node) is None]

    def first_wanted(
        self,
        backend: ActiveBackend,
        node: Node[Any],
        used: Sequence[object] = (),
        declined: Callable[[Parts], Mapping[Node[Any], str]] = lambda parts: {},
    ) -> Parts | str | None:
        """The first way to write `node` of which `backend` takes some work.

        Failing that, why its first rewrite came to nothing. Those in `used` are not tried.
        """
        reasons = []
        for way in self._ways(backend, node, used):
            if isinstance(way, str):
                reasons.append(way)
                continue
            taken, late = self.taken(backend, way), declined(way)
            if not way.nodes or any(part not in late for part in taken):
                return way
            if way.rewrites:
                known = (part for part in way.work if backend.plugin.has_kernel(part.op))
                nearest = next(iter(taken), None) or next(known, way.work[0])
                deeper = self._after_rewriting.get((backend, nearest))
                reasons.append(deeper or self.refusal(backend, nearest) or late[nearest])
        if reasons:
            self._after_rewriting[backend, node] = reasons[0]
        return next(iter(reasons), None)

    def _ways(
        self, backend: ActiveBackend, node: Node[Any], used: Sequence[object]
    ) -> Iterator[Parts | str]:
        is_plain = not (node.of_sizes or node.attrs.subgraphs or node.attrs.decides)
        for entry in backend.plugin.find_rewrites(node) if is_plain else ():
            if entry.rewrite not in used and (way := self._rewritten(backend, entry, node)):
                later = (*used, entry.rewrite)
                yield way if isinstance(way, str) else self._refined(backend, way, later)
        if _may_want_definition(backend, node):
            yield self._refined(backend, self._definition(node), used)

    def _refined(self, backend: ActiveBackend, parts: Parts, used: Sequence[object]) -> Parts:
        if not backend.plugin.rewrites:
            return parts
        nodes, rewrites = list[Node[Any]](), parts.rewrites
        substitutes: dict[str, Operand] = {}
        for part in parts.nodes:
            finer = self.refusal(backend, part) and self.first_wanted(backend, part, used)
            if isinstance(finer, Parts):
                substitutes.update(zip((y.name for y in part.outputs), finer.results, strict=True))
                nodes += finer.nodes
                rewrites += finer.rewrites
            else:
                nodes.append(part)
        return self._parts(nodes, parts.results, rewrites, substitutes) if substitutes else parts

    def _rewritten(
        self, backend: ActiveBackend, entry: RewriteEntry, node: Node[Any]
    ) -> Parts | str | None:
        """A rewrite that was not meant for the node's types does not apply, and is no error."""
        nodes: list[Node[Any]] = []
        self._builder.begin(node.name, node.index)
        with blaming(backend.id, f"to rewrite {node}"), self._builder.collecting(nodes):
            try:
                given = entry.rewrite(self._editor, node)
            except (ModelError, UnsupportedError) as error:
                return str(error)
            if given is None:
                return None
            results: list[Any] = list(given) if isinstance(given, Sequence) else [given]
            problem = _mismatch(results, node.outputs)
        if any(y.name == own.name for y in results for own in node.outputs):
            return None
        return problem or self._parts(nodes, results, (entry,))

    def _definition(self, node: Node[Any]) -> Parts:
        """Kept for the next backend that asks, since it may expand weights."""
        if self._defined is None or self._defined[0] is not node:
            nodes: list[Node[Any]] = []
            self._builder.begin(node.name, node.index)
            with self._builder.collecting(nodes):
                given = by_definition(self._builder, node)
            self._defined = node, self._parts(nodes, given, ())
        return self._defined[1]

    def _parts(
        self,
        nodes: Sequence[Node[Any]],
        results: Sequence[Operand],
        rewrites: tuple[RewriteEntry, ...],
        substitutes: dict[str, Operand] | None = None,
    ) -> Parts:
        graph = Graph((), (), tuple(results), self._graph.layout).rebuilt(nodes, substitutes)
        return Parts(graph.nodes, graph.outputs, rewrites)

    @cached_property
    def _builder(self) -> Builder:
        builder = Builder(self._setup)
        operands = (x for node in self._graph.nodes for x in (*node.inputs, *node.outputs) if x)
        builder.avoid({x.name for x in (*self._graph.inputs, *operands)})
        return builder

    @cached_property
    def _editor(self) -> Editor:
        return Editor(self._builder, Uses(self._graph.nodes, self._graph.outputs))


def can_run(backend: ActiveBackend, node: Node[Any], setup: BuildSetup) -> bool:
    """Whether `backend` takes `node`, all of its definition, or some of a rewrite of it."""
    if not isinstance(backend.kernel_for(as_seen_by(backend, node)), str):
        return True
    writer = PartWriter.around(node, setup)
    parts = writer.first_wanted(backend, node)
    if not isinstance(parts, Parts):
        return False
    return bool(parts.rewrites) or not any(writer.refusal(backend, x) for x in parts.nodes)


def changes_sign(node: Node[Any]) -> bool:
    """Whether `node` goes between uint8 and int8, and keeps every real value."""
    if not isinstance(node.attrs, ops.Quantize):
        return False
    signed, unsigned = sorted((*node.inputs, *node.outputs), key=lambda x: x.type_name)
    if (signed.type_name, unsigned.type_name) != ("qint8", "quint8"):
        return False
    own: Any = signed.quantization
    return unsigned.quantization == Quantization(own.scales, own.zero_points + 128, own.axis)


def is_alike(x: Operand, y: Operand) -> bool:
    return (x.dtype, x.quantization) == (y.dtype, y.quantization) and same(x.shape, y.shape)


def _may_want_definition(backend: ActiveBackend, node: Node[Any]) -> bool:
    """Writing the parts may expand weights, which is wasted on a backend that cannot use them."""
    plain, plugin = node.attrs.stands_for, backend.plugin
    if not has_definition(node):
        return False
    return plain is None or plain in plugin.rewrites or plugin.has_kernel(plain)


def _mismatch(results: Sequence[Any], outputs: Sequence[Operand]) -> str | None:
    if len(results) != len(outputs) or not all(isinstance(y, Operand) for y in results):
        raise BackendError(f"it gave {results!r}, not {len(outputs)} operand(s) or None")
    for result, output in zip(results, outputs, strict=True):
        if result.shape != output.shape:
            raise BackendError(f"it gave {result} for {output}")
        if result.type_name != output.type_name:
            return f"it gives {result.type_name} for {output.type_name}"
        if result.quantization != output.quantization:
            return "its result needs quantization=node.outputs[0].quantization"
    return None
