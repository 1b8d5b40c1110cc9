"""Nodes, and the graphs that passes hand to each other."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from opdock.ir.layout import Axes, Layout
from opdock.ir.names import node_label
from opdock.ir.operand import Operand
from opdock.ir.operator import LayoutRule, Operator

_Attributes_co = TypeVar("_Attributes_co", bound=Operator, covariant=True)


@dataclass(frozen=True, eq=False)
class Node(Generic[_Attributes_co]):
    """One use of an operator. An optional input that is absent is `None`."""

    name: str
    attrs: _Attributes_co
    inputs: tuple[Any, ...]
    """Each is an `Operand`, or `None` where the operator allows it."""
    outputs: tuple[Operand, ...]
    layout: Layout = Layout.UNKNOWN
    """The layout of this node's rank-4 operands."""
    index: int | None = None
    """The position of the file's operator that this node came from."""
    origin: str = ""
    """That operator's name. An operator may become several nodes."""

    @property
    def op(self) -> str:
        return self.attrs.name

    @property
    def variable_inputs(self) -> list[Operand]:
        """The inputs that are present and not constant."""
        return [x for x in self.inputs if x is not None and x.data is None]

    @property
    def follows_layout(self) -> bool:
        """Whether this node's rank-4 operands take the layout of its backend."""
        is_aware = self.attrs.layout_rule is not LayoutRule.ORDER_DEPENDENT
        return is_aware and self.outputs[0].rank == 4

    def data_operands(self) -> Iterator[Operand]:
        """The operands whose types a kernel's `dtypes` must list."""
        for position, operand in enumerate(self.inputs):
            if operand is not None and position not in self.attrs.auxiliary_inputs:
                yield operand
        for position, operand in enumerate(self.outputs):
            if position not in self.attrs.auxiliary_outputs:
                yield operand

    def with_inputs(self, change: Callable[[Operand], Operand]) -> "Node[_Attributes_co]":
        """This node with `change` applied to each input that is present."""
        inputs = tuple(None if x is None else change(x) for x in self.inputs)
        return self if inputs == self.inputs else replace(self, inputs=inputs)

    def transposed(self, axes: Axes) -> "Node[_Attributes_co]":
        """The same computation on operands transposed by `axes`."""

        def turn(operand: Operand) -> Operand:
            return operand.transposed(axes) if operand.rank == len(axes) else operand

        outputs = tuple(map(turn, self.outputs))
        return replace(self.with_inputs(turn), attrs=self.attrs.transposed(axes), outputs=outputs)

    def in_layout(self, layout: Layout) -> "Node[_Attributes_co]":
        """This node as a backend of that layout sees it."""
        if self.layout in (Layout.UNKNOWN, layout):
            return self
        if layout is Layout.UNKNOWN:
            is_spatial = self.attrs.layout_rule is LayoutRule.SPATIAL
            return self if is_spatial else replace(self, layout=layout)
        return replace(self.transposed(self.layout.axes_to(layout)), layout=layout)

    def __str__(self) -> str:
        return node_label(self.index, self.name, self.op)


@dataclass(frozen=True, eq=False)
class Graph:
    """Nodes in an order in which they can run, with shapes in the model's own axis order."""

    inputs: tuple[Operand, ...]
    nodes: tuple[Node[Any], ...]
    outputs: tuple[Operand, ...]
    layout: Layout
    """The layout of the model's own rank-4 tensors."""

    def rebuilt(
        self, nodes: Iterable[Node[Any]], substitutes: Mapping[str, Operand] | None = None
    ) -> "Graph":
        """A graph of those `nodes` that the outputs need, reading `substitutes` by name."""

        def substitute(operand: Operand) -> Operand:
            while substitutes and operand.name in substitutes:
                operand = substitutes[operand.name]
            return operand

        outputs = tuple(map(substitute, self.outputs))
        needed = {operand.name for operand in outputs}
        kept = []
        for node in reversed(list(nodes)):
            if any(output.name in needed for output in node.outputs):
                kept.append(node.with_inputs(substitute))
                needed.update(operand.name for operand in kept[-1].variable_inputs)
        return Graph(self.inputs, tuple(reversed(kept)), outputs, self.layout)
