"""What the rewrites share: looking back from a node, and putting another in its place."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from opdock import ops
from opdock.formats.builder import Builder
from opdock.formats.source import Rewrite
from opdock.formats.writer import Writer
from opdock.ir import Graph, Layout, Node, Operand, Operator
from opdock.ops.activation import NO_ACTIVATION

LONGEST_CHAIN = 8
MODEST = 1e4
"""A factor beyond this might take weights, or what is computed before it, out of range."""


class Line(NamedTuple):
    """slope * x + intercept"""

    x: Operand
    slope: float = 1.0
    intercept: float = 0.0


class Editor:
    def __init__(self, graph: Graph, builder: Builder) -> None:
        self.g = Writer(builder)
        """Writes nodes before the one in hand, and constants that last from shape to shape."""
        self._layout = graph.layout
        self._readers = graph.consumers()
        self.nodes = {node.outputs[0].name: node for node in graph.nodes}

    def producer(self, x: Operand, *kinds: type[Operator]) -> Node[Any] | None:
        """The node that gives `x`, if it is of one of these kinds and clamps nothing."""
        node = self.nodes.get(x.name)
        if node is None or not isinstance(node.attrs, kinds):
            return None
        return node if getattr(node.attrs, "activation", NO_ACTIVATION) == NO_ACTIVATION else None

    def private_producer(self, x: Operand, *kinds: type[Operator]) -> Node[Any] | None:
        """The same, if only one node reads `x`."""
        return self.producer(x, *kinds) if len(self._readers.get(x.name, ())) == 1 else None

    def line(self, y: Operand) -> Line:
        """`y` as a function of what comes before its arithmetic with single numbers."""
        line = Line(y)
        for _ in range(LONGEST_CHAIN):
            node = self.private_producer(line.x, ops.Add, ops.Sub, ops.Mul, ops.Div)
            if node is None or (step := as_line(node)) is None:
                break
            intercept = line.slope * step.intercept + line.intercept
            line = Line(step.x, line.slope * step.slope, intercept)
        return line

    def put(
        self,
        place: Node[Any],
        attrs: Operator,
        *inputs: Operand | None,
        like: Node[Any] | None = None,
    ) -> None:
        """Give the output of `place` by this operator instead, under the name of `like`."""
        node = replace(like or place, attrs=attrs, inputs=inputs, outputs=place.outputs)
        layout = self._layout if node.follows_layout else Layout.UNKNOWN
        self.nodes[place.outputs[0].name] = replace(node, layout=layout)


def rewriting(*kinds: type[Operator]) -> Callable[[Callable[[Editor, Node[Any]], None]], Rewrite]:
    """Make a rewrite of a function that looks at each float node of these kinds in turn."""

    def decorate(visit: Callable[[Editor, Node[Any]], None]) -> Rewrite:
        def rewrite(graph: Graph, builder: Builder) -> Graph:
            if not any(isinstance(node.attrs, kinds) for node in graph.nodes):
                return graph
            editor = Editor(graph, builder)
            nodes: list[Node[Any]] = []
            for node in graph.nodes:
                y = node.outputs[0]
                if y.dtype.kind == "f" and (current := editor.producer(y, *kinds)):
                    builder.begin(node.origin, node.index)
                    with builder.collecting(nodes):
                        visit(editor, current)
                nodes.append(node)
            return graph.rebuilt(editor.nodes.get(node.outputs[0].name, node) for node in nodes)

        return rewrite

    return decorate


def number(x: Operand) -> float | None:
    """The value of a constant that is one finite number."""
    if x.data is None or x.size != 1 or x.dtype.kind != "f" or not np.isfinite(x.data).all():
        return None
    return float(x.data.item())


def same(a: Operand, b: Operand) -> bool:
    return a.name == b.name


def as_line(node: Node[Any]) -> Line | None:
    """An Add, Sub, Mul or Div with a single number."""
    a, b = node.inputs
    is_first = number(b) is not None
    x, value = (a, number(b)) if is_first else (b, number(a))
    if value is None or x.shape != node.outputs[0].shape:
        return None
    match node.attrs:
        case ops.Add():
            return Line(x, 1.0, value)
        case ops.Sub():
            return Line(x, 1.0, -value) if is_first else Line(x, -1.0, value)
        case ops.Mul():
            return Line(x, value)
    return Line(x, 1 / value) if is_first and value else None
