"""Cutting a loop's body where its values become sizes, for a backend that runs the loop.

That is at each `ReadSizes`, and around each inner loop that `decides`, which is a section of its
own. Any other section before the last has only the nodes that the next of those needs. The rest
wait for the last one, before which every guard has been checked. So a turn that the body does not
fit is given up before it has updated a carried value in place.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from opdock.ir import Graph, Node, Operand
from opdock.ir.sizes import Guard, from_expression, size_of
from opdock.ops.sizes import ReadSizes
from opdock.records import dataclass


@dataclass(frozen=True, eq=False)
class BodySection:
    """As `backend.kernel.Section`, before its nodes are placed."""

    graph: Graph
    reads: tuple[tuple[int, tuple[int, ...]], ...]
    margins: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class _Group:
    reads: list[Node[ReadSizes]]
    nodes: list[Node[Any]]


def sections_of(body: Graph) -> Iterator[BodySection]:
    groups, inputs, guards = _groups(body), body.inputs, body.guards
    for at, group in enumerate(groups):
        later = groups[at + 1 :]
        outputs = _read_later(group, later, body.outputs) if later else body.outputs
        ahead = [*group.nodes, *(node for one in later for node in (*one.reads, *one.nodes))]
        unknown = {symbol for node in ahead if node.attrs.decides for symbol in node.attrs.defines}
        due = [guard for guard in guards if unknown.isdisjoint(guard.expression.symbols)]
        names = [x.name for x in inputs]
        reads = tuple(
            (names.index(read.inputs[0].name), tuple(map(size_of, read.attrs.defines)))
            for read in group.reads
        )
        graph = Graph(inputs, tuple(group.nodes), outputs, body.layout)
        yield BodySection(graph, reads, tuple(_margins(due)))
        inputs, guards = (*inputs, *outputs), tuple(x for x in guards if x not in due)


def _groups(body: Graph) -> list[_Group]:
    groups, waiting = [_Group([], [])], list[Node[Any]]()
    for node in body.nodes:
        if not node.attrs.decides:
            waiting.append(node)
            continue
        if needed := _ancestors(node, waiting):
            groups[-1].nodes.extend(one for one in waiting if one in needed)
            waiting = [one for one in waiting if one not in needed]
            groups.append(_Group([], []))
        if isinstance(node.attrs, ReadSizes):
            groups[-1].reads.append(node)
        else:
            groups[-1].nodes.append(node)
            groups.append(_Group([], []))
    groups[-1].nodes.extend(waiting)
    return groups


def _ancestors(last: Node[Any], nodes: Sequence[Node[Any]]) -> set[Node[Any]]:
    names, found = {x.name for x in last.variable_inputs}, set()
    for node in reversed(nodes):
        if any(y.name in names for y in node.outputs):
            found.add(node)
            names.update(read.name for read in node.variable_inputs)
    return found


def _read_later(
    group: _Group, later: Sequence[_Group], results: Sequence[Operand]
) -> tuple[Operand, ...]:
    readers = (node for one in later for node in (*one.reads, *one.nodes))
    names = {x.name for node in readers for x in node.variable_inputs} | {y.name for y in results}
    return tuple(
        y for node in group.nodes for y in node.outputs if node.attrs.decides or y.name in names
    )


def _margins(guards: Iterable[Guard]) -> Iterator[int]:
    for guard in guards:
        excess = from_expression(guard.expression) - guard.number
        yield from {">=": [excess], "==": [excess, -excess], "!=": [abs(excess) - 1]}[
            guard.relation
        ]
