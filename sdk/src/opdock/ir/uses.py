"""Who writes each tensor of a graph and how, and how often it is read."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Any

from opdock.ir.constants import ArrayIdentity
from opdock.ir.graph import Node
from opdock.ir.operand import Operand
from opdock.ir.sizes import structure


class Uses:
    """An index of some nodes, of a graph or a partition. Each of `outputs` counts as a reader."""

    def __init__(self, nodes: Iterable[Node[Any]], outputs: Iterable[Operand]) -> None:
        self._writers: dict[str, Node[Any]] = {}
        self._counts = dict(Counter(y.name for y in outputs))
        self._note(nodes)

    def writer(self, x: Operand) -> Node[Any] | None:
        """The node that gives `x`, or `None` for an input or a constant."""
        return self._writers.get(x.name)

    def count(self, x: Operand) -> int:
        """How often `x` is read. A node that reads it twice counts twice."""
        return self._counts.get(x.name, 0)

    def private_writer(self, x: Operand) -> Node[Any] | None:
        """The node that gives `x`, if `x` is read only once, so that its reader may absorb it."""
        return self._writers.get(x.name) if self._counts.get(x.name) == 1 else None

    def _note(self, nodes: Iterable[Node[Any]]) -> None:
        counts, writers = self._counts, self._writers
        for node in nodes:
            for x in node.inputs:
                if x is not None and x.data is None:
                    counts[x.name] = counts.get(x.name, 0) + 1
            for y in node.outputs:
                writers[y.name] = node


def computation(node: Node[Any]) -> Hashable:
    """A key that is equal only for nodes that give the same results, if they are repeatable."""
    inputs = [
        x and (x.name if x.data is None else (ArrayIdentity(x.data), x.quantization))
        for x in node.inputs
    ]
    return (structure(node.attrs), *inputs, *[y.quantization for y in node.outputs])
