"""Cutting a graph where a run learns something that the rest depends on.

Within a section, every size is known before it starts, so its memory can be laid out. Tensors
pass from one section to the next on the host, in the model's own layout.
"""

from __future__ import annotations

from typing import Any, TypeAlias

from opdock import ops
from opdock.ir import Graph, Node, Operand
from opdock.ir.sizes import Symbol
from opdock.ir.sizes.turns import follows_turn
from opdock.ops.checks import may_refuse_values
from opdock.ops.sizes import Reading

Piece: TypeAlias = Graph | Node[Any]
"""A section, or a node that the core does in passing."""


def cut(graph: Graph, *, at_control: bool) -> list[Piece]:
    """The last piece is the section that gives the graph's outputs.

    With `at_control`, every branch and loop is a section of its own.
    """
    early = _decided_before_the_run(graph)
    groups: list[list[Node[Any]]] = [[]]
    for node in sorted(graph.nodes, key=lambda node: node not in early):
        if node.attrs.decides or _counts_turns(node) or (at_control and node.attrs.subgraphs):
            groups += [[node], []]
        else:
            groups[-1].append(node)
    if len(groups) == 1:
        return [graph]

    pieces: list[Piece] = [_section(graph, groups.pop(), graph.outputs)]
    needed = {x.name for x in pieces[0].inputs}
    for nodes in filter(None, reversed(groups)):
        written = (y for node in nodes for y in node.outputs)
        if _is_done_in_passing(nodes[0]):
            pieces.append(nodes[0])
        else:
            outputs = tuple(y for y in written if nodes[0].attrs.decides or y.name in needed)
            pieces.append(_section(graph, nodes, outputs))
        needed.update(x.name for x in pieces[-1].inputs)
    return pieces[::-1]


def _decided_before_the_run(graph: Graph) -> set[Node[Any]]:
    """The nodes between sections that need only inputs and sizes, with the nodes that they need.

    In front, they cut nothing in two, and a guard that fails there has wasted no work. A node
    that may refuse its values must not pass a decision, which may be what keeps those from it.
    """
    at_hand = {x.name for x in graph.inputs}
    unknown: set[Symbol] = set()
    movable, follows_decision = [], False
    for node in graph.nodes:
        is_ready = all(x.name in at_hand for x in node.variable_inputs)
        is_light = node.of_sizes or isinstance(node.attrs, Reading)
        is_safe = not (follows_decision and may_refuse_values(node))
        if is_ready and is_light and is_safe and unknown.isdisjoint(node.attrs.symbols):
            movable.append(node)
            at_hand.update(y.name for y in node.outputs)
        else:
            unknown.update(getattr(node.attrs, "defines", ()))
            follows_decision |= node.attrs.decides
    early, needed = set(), set[str]()
    for node in reversed(movable):
        if node.attrs.decides or _counts_turns(node) or any(y.name in needed for y in node.outputs):
            early.add(node)
            needed.update(x.name for x in node.variable_inputs)
    return early


def _is_done_in_passing(node: Node[Any]) -> bool:
    is_overwrite = node.attrs.decides and node.op == "Overwrite"
    return is_overwrite or isinstance(node.attrs, Reading) or _counts_turns(node)


def _counts_turns(node: Node[Any]) -> bool:
    """Given to a section as an input, such a tensor does not make each turn another shape."""
    return isinstance(node.attrs, ops.Sizes) and follows_turn(node.attrs.values)


def _section(graph: Graph, nodes: list[Node[Any]], outputs: tuple[Operand, ...]) -> Graph:
    written = {y.name for node in nodes for y in node.outputs}
    read = [*(x for node in nodes for x in node.variable_inputs), *outputs]
    inputs = {x.name: x for x in read if x.data is None and x.name not in written}
    return Graph(tuple(inputs.values()), tuple(nodes), outputs, graph.layout)
