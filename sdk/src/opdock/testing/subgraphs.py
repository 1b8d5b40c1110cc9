"""Graphs that show what happens inside another."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from opdock.ir import Array, Graph, Node, Operand

Loader: TypeAlias = Callable[[Graph], Callable[[Sequence[Array]], list[Array]]]
"""Plans a graph on some backends, and gives a function from its inputs to its outputs."""


def has_subgraphs(graph: Graph) -> bool:
    return any(node.attrs.subgraphs for node in graph.nodes)


def exposing_all(graph: Graph) -> Graph:
    """`graph` with every node's outputs for its own."""
    return replace(graph, outputs=tuple(y for node in graph.nodes for y in node.outputs))


def all_tensors(graph: Graph, arrays: Sequence[Array], load: Loader) -> dict[str, Array]:
    """The inputs and each node's results, by name."""
    whole = exposing_all(graph)
    names = (x.name for x in (*whole.inputs, *whole.outputs))
    return dict(zip(names, (*arrays, *load(whole)(arrays)), strict=True))


def arrays_of(operands: Iterable[Operand], tensors: Mapping[str, Array]) -> list[Array]:
    return [tensors[x.name] if x.data is None else x.data for x in operands]


def excerpt(graph: Graph, nodes: Sequence[Node[Any]]) -> Graph:
    """Some of `graph`'s nodes on their own. It gives the results that none of them reads."""
    written = {y.name: y for node in nodes for y in node.outputs}
    read = {x.name: x for node in nodes for x in node.variable_inputs}
    inputs = tuple(x for name, x in read.items() if name not in written)
    outputs = tuple(y for name, y in written.items() if name not in read)
    return Graph(inputs, tuple(nodes), outputs, graph.layout)


def stretch(graph: Graph, nodes: Sequence[Node[Any]]) -> Graph:
    """An excerpt that also gives what the rest of `graph` reads, as a partition of it would."""
    inside = set(nodes)
    read = {x.name for node in graph.nodes if node not in inside for x in node.variable_inputs}
    part = excerpt(graph, nodes)
    wanted = read.union(y.name for y in (*graph.outputs, *part.outputs))
    return replace(part, outputs=tuple(y for y in exposing_all(part).outputs if y.name in wanted))


def shortest_failing(
    nodes: Sequence[Node[Any]], fails: Callable[[Sequence[Node[Any]]], object]
) -> Sequence[Node[Any]]:
    """Of `nodes`, which fail, a stretch that fails too and no longer does if either end is cut off.

    The last call of `fails` that was true, if any was, is the one for that stretch.
    """

    def trimmed(kept: Sequence[Node[Any]], from_the_end: bool) -> Sequence[Node[Any]]:
        cut = len(kept) // 2
        while cut:
            shorter = kept[:-cut] if from_the_end else kept[cut:]
            if fails(shorter):
                kept = shorter
                cut = min(cut, len(kept) // 2)
            else:
                cut //= 2
        return kept

    while True:
        shorter = trimmed(trimmed(nodes, from_the_end=True), from_the_end=False)
        if len(shorter) == len(nodes):
            return nodes
        nodes = shorter
