"""A decoder's graph, changed so that a stream can append to its KV caches in place.

Exporters write a cache as an input to which a Concat adds the new positions. Attention reads the
result, which is also an output, so every token copies the whole cache. The changed graph instead
slices each cache out of a store that has room to spare, and gives only the new positions, which the
stream appends once the run has succeeded. Nothing but Attention then needs the Slice and the
Concat, and a backend that fuses the three reads the cache where it is.

Caches of one shape share a store, one after another along the batch axis. A deep model then has no
more inputs and outputs than a shallow one.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any

from opdock import ops
from opdock.ir import Graph, Node, Operand, Operator, Uses
from opdock.ir.names import UniqueNames
from opdock.ir.sizes import Symbol, size_of, span, structure
from opdock.records import dataclass

POSITIONS = 2
"""The axis along which a cache grows."""


@dataclass(frozen=True, eq=False)
class CacheStore:
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    """Where its caches are among the inputs and the outputs of the original graph."""
    capacity: Symbol
    """The positions that it has room for."""


def with_cache_stores(
    graph: Graph, carried: Iterable[tuple[int, int]]
) -> tuple[Graph, list[CacheStore]]:
    """`carried` pairs the position of an input with that of the output which it comes from.

    The caches leave the graph's inputs and outputs, and each store comes at the end of both.
    """
    operands = (*graph.inputs, *(y for node in graph.nodes for y in node.outputs))
    names = UniqueNames([x.name for x in operands] + [node.name for node in graph.nodes])
    stores: list[CacheStore] = []
    slices: dict[str, Node[Any]] = {}
    joins: list[Node[Any]] = []
    inputs, outputs = dict(enumerate(graph.inputs)), dict(enumerate(graph.outputs))
    held: list[Operand] = []

    def helper(beside: Node[Any], attrs: Operator, operands: Any, result: Operand) -> Node[Any]:
        name = names.claim(beside.name)
        return replace(beside, name=name, attrs=attrs, inputs=tuple(operands), outputs=(result,))

    for group in _appends_by_shape(graph, carried):
        sources, targets, appends = zip(*group, strict=True)
        store = CacheStore(sources, targets, Symbol("capacity"))
        (batch, heads, past, channels), new = (x.shape for x in appends[0].inputs)
        shape = len(group) * batch, heads, size_of(store.capacity), channels
        held.append(Operand(names.claim("store"), shape, appends[0].outputs[0].dtype))
        for slot, (source, target, append) in enumerate(group):
            ranges = span(slot * batch, batch), span(0, heads), span(0, past), span(0, channels)
            slices[append.name] = helper(append, ops.Slice(ranges), held[-1:], inputs.pop(source))
            del outputs[target]
        added = held[-1].result((shape[0], *new[1:])).renamed(names.claim("appended"))
        joins.append(helper(appends[-1], ops.Concat(0), (x.inputs[1] for x in appends), added))
        stores.append(store)

    changed = replace(
        graph,
        inputs=(*inputs.values(), *held),
        outputs=(*outputs.values(), *(join.outputs[0] for join in joins)),
    )
    nodes = [x for node in graph.nodes for x in (slices.get(node.name), node) if x]
    return changed.rebuilt([*nodes, *joins]), stores


def _appends_by_shape(
    graph: Graph, carried: Iterable[tuple[int, int]]
) -> Iterable[list[tuple[int, int, Node[Any]]]]:
    """Each carried pair that is a cache, with the Concat that leads from one to the other."""
    uses = Uses(graph.nodes, graph.outputs)
    attentions = (node for node in graph.nodes if isinstance(node.attrs, ops.Attention))
    attended = {x.name for node in attentions for x in node.inputs[1:3]}
    groups: dict[Hashable, list[tuple[int, int, Node[Any]]]] = {}
    for source, target in carried:
        past, present = graph.inputs[source], graph.outputs[target]
        node = uses.writer(present)
        if node is None or node.attrs != ops.Concat(POSITIONS) or present.name not in attended:
            continue
        if [x.name for x in node.inputs[:-1]] == [past.name] and uses.count(past) == 1:
            attended.remove(present.name)
            kind = past.dtype, structure(tuple(x.shape for x in node.inputs))
            groups.setdefault(kind, []).append((source, target, node))
    return groups.values()
