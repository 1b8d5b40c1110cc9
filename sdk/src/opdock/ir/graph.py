"""Nodes, and the graphs that passes hand to each other."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from operator import attrgetter
from typing import Any, Generic, TypeVar, cast

from opdock.ir.layout import Axes, Layout
from opdock.ir.names import node_label
from opdock.ir.operand import Operand
from opdock.ir.operator import LayoutRule, Operator
from opdock.ir.sizes import Evaluation, Guard, Symbol, symbols_in
from opdock.records import changed, dataclass, numerous

_Attributes_co = TypeVar("_Attributes_co", bound=Operator, covariant=True)
_name_of = attrgetter("name")


@numerous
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
    of_sizes: bool = False
    """Whether its results follow from open sizes alone, so that fixed shapes would fold it."""
    alias: str = ""
    """Another name by which a placement rule finds it."""
    is_exempt: bool = False
    """Whether the rule for its operator is met without it."""

    op = cast(str, property(attrgetter("attrs.name")))  # every pass reads it, so it runs no Python

    @property
    def variable_inputs(self) -> list[Operand]:
        """The inputs that are present and not constant."""
        found = []
        for x in self.inputs:  # before Python 3.12, a comprehension takes twice as long
            if x is not None and x.data is None:
                found.append(x)
        return found

    @property
    def follows_layout(self) -> bool:
        """Whether this node's rank-4 operands take the layout of its backend."""
        return bool(self.outputs) and self.attrs.follows_layout(self.outputs[0])

    @property
    def is_open(self) -> bool:
        for x in (*self.outputs, *self.inputs):
            if x is not None and x.is_open:
                return True
        return bool(self.attrs.symbols)

    def at(self, evaluation: Evaluation) -> Node[_Attributes_co]:
        """This node with plain integers for its open sizes."""
        if not self.is_open:
            return self
        inputs = tuple(x and x.at(evaluation) for x in self.inputs)
        outputs = tuple(y.at(evaluation) for y in self.outputs)
        return changed(self, attrs=self.attrs.at(evaluation), inputs=inputs, outputs=outputs)

    def data_operands(self) -> Iterator[Operand]:
        """The operands whose types a kernel's `dtypes` must list."""
        for position, operand in enumerate(self.inputs):
            if operand is not None and position not in self.attrs.auxiliary_inputs:
                yield operand
        for position, operand in enumerate(self.outputs):
            if position not in self.attrs.auxiliary_outputs:
                yield operand

    def with_inputs(self, change: Callable[[Operand], Operand]) -> Node[_Attributes_co]:
        """This node with `change` applied to each input that is present."""
        inputs = tuple([x and change(x) for x in self.inputs])
        return self if inputs == self.inputs else changed(self, inputs=inputs)

    def transposed(self, axes: Axes) -> Node[_Attributes_co]:
        """The same computation on operands transposed by `axes`."""

        def turn(x: Any) -> Any:
            return x.transposed(axes) if x and len(x.shape) == len(axes) else x

        inputs, outputs = tuple(map(turn, self.inputs)), tuple(map(turn, self.outputs))
        return changed(self, attrs=self.attrs.transposed(axes), inputs=inputs, outputs=outputs)

    def in_layout(self, layout: Layout) -> Node[_Attributes_co]:
        """This node as a backend of that layout sees it."""
        if self.layout in (Layout.UNKNOWN, layout):
            return self
        if layout is Layout.UNKNOWN:
            is_spatial = self.attrs.layout_rule is LayoutRule.SPATIAL
            return self if is_spatial else changed(self, layout=layout)
        return changed(self.transposed(self.layout.axes_to(layout)), layout=layout)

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
    guards: tuple[Guard, ...] = ()
    """What must hold of the open sizes for this graph to be the model's."""

    def symbols(self) -> set[Symbol]:
        """Those of all the open sizes in it, and in the subgraphs of its nodes."""
        found = {symbol for guard in self.guards for symbol in guard.expression.symbols}
        found |= symbols_in(*(x.shape for x in self.inputs))
        for node in self.nodes:
            found |= node.attrs.symbols | symbols_in(*(y.shape for y in node.outputs))
            found.update(*(subgraph.symbols() for subgraph in node.attrs.subgraphs))
        return found

    def at(self, evaluation: Evaluation) -> Graph:
        """This graph with plain integers for its open sizes."""
        inputs = tuple(x.at(evaluation) for x in self.inputs)
        outputs = tuple(y.at(evaluation) for y in self.outputs)
        return Graph(inputs, tuple(n.at(evaluation) for n in self.nodes), outputs, self.layout)

    def rebuilt(
        self, nodes: Iterable[Node[Any]], substitutes: Mapping[str, Operand] | None = None
    ) -> Graph:
        """A graph of those `nodes` that the outputs need, reading `substitutes` by name."""

        def substitute(operand: Operand) -> Operand:
            while substitutes and operand.name in substitutes:
                operand = substitutes[operand.name]
            return operand

        outputs = tuple(map(substitute, self.outputs))
        needed = {operand.name for operand in outputs}
        kept = []
        for node in reversed(list(nodes)):
            if not needed.isdisjoint(map(_name_of, node.outputs)) or node.attrs.decides:
                kept.append(node.with_inputs(substitute) if substitutes else node)
                needed.update(map(_name_of, kept[-1].variable_inputs))
        return changed(self, nodes=tuple(reversed(kept)), outputs=outputs)
