"""A partition's nodes, rewritten as those that a format has."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from opdock import ops
from opdock.export import formatless
from opdock.formats.builder import Builder, BuildSetup
from opdock.formats.writer import Writer
from opdock.ir import (
    Axes,
    Graph,
    LayoutRule,
    Node,
    Operand,
    Operator,
    Quantization,
    as_list,
)
from opdock.ir.sizes import Evaluation, size_of

Results: TypeAlias = Operand | Sequence[Operand] | None
Decomposition: TypeAlias = Callable[[Writer, Node[Any]], Results]
"""Writes a node in other nodes and gives its results, or gives `None` to leave it as it is."""

Decompositions: TypeAlias = Sequence[tuple[Any, Decomposition]]
"""In the order in which they are tried, each after the operator classes that it applies to."""

_IN_ORDER = (0, 1, 2, 3)


def translate(partition: Graph, decompositions: Decompositions) -> Graph:
    """The same computation in `partition.layout`, whatever the layouts of its nodes.

    The inputs keep their names. The outputs are distinct results of nodes, and no operand has the
    name of one of the partition's outputs, so that a writer can give them those.
    """
    if symbols := partition.symbols():  # a file has one shape, so each size takes a guard
        partition = partition.at(Evaluation({symbol: int(size_of(symbol)) for symbol in symbols}))
    builder = _DecomposingBuilder(
        BuildSetup(partition.layout), [*formatless.DECOMPOSITIONS, *decompositions]
    )
    inputs = tuple(map(builder.operand, partition.inputs))
    for y in partition.outputs:
        builder.operand(y)
    tensors = _Tensors(builder, inputs)
    for node in partition.nodes:
        builder.begin(node.name, node.index)
        tensors.add(node)

    outputs: dict[str, Operand] = {}
    for y in map(tensors.in_order, partition.outputs):
        if y in inputs or y.name in outputs or y.data is not None:
            y = builder.add(ops.Reshape(y.shape), y)
        outputs[y.name] = y
    return Graph(inputs, (), tuple(outputs.values()), partition.layout).rebuilt(builder.nodes)


class _DecomposingBuilder(Builder):
    """Applies the first decomposition that fits to each new node, and so to its own nodes too."""

    def __init__(self, setup: BuildSetup, decompositions: Decompositions) -> None:
        super().__init__(setup)
        self._decompositions = decompositions
        self._writer = Writer(self)

    def add_multiple(
        self,
        attrs: Operator,
        *inputs: Operand | None,
        quantizations: Sequence[Quantization | None] = (),
    ) -> tuple[Operand, ...]:
        outputs = super().add_multiple(attrs, *inputs, quantizations=quantizations)
        node = self.nodes[-1]
        for kinds, decompose in self._decompositions:
            if isinstance(attrs, kinds) and (results := decompose(self._writer, node)) is not None:
                return tuple(as_list(results))  # nothing reads the node, so it will be dropped
        return outputs


class _Tensors:
    """Each of the partition's tensors, in the axis orders in which it has been written so far.

    A spatial node works in the format's layout. Its result stays that way through every node that
    works in any layout, so an image is transposed only where it comes in and where it leaves.
    """

    def __init__(self, builder: Builder, inputs: Sequence[Operand]) -> None:
        self._builder = builder
        self._versions = {x.name: {_in_order(x): x} for x in inputs}
        """By the transposition that each has had. The first is the one that was computed."""

    def add(self, node: Node[Any]) -> None:
        if isinstance(node.attrs, ops.Transpose | ops.Permute):
            self._transpose(node.inputs[0], node.attrs.axes, node.outputs[0])
            return
        axes = self._order_for(node)
        inputs = [x and self._get(x, axes if x.rank == 4 else _in_order(x)) for x in node.inputs]
        turned = node if axes == _IN_ORDER else node.transposed(axes)
        quantizations = [y.quantization for y in turned.outputs]
        results = self._builder.add_multiple(turned.attrs, *inputs, quantizations=quantizations)
        for y, result in zip(node.outputs, results, strict=True):
            self._versions[y.name] = {axes if y.rank == 4 else _in_order(y): result}

    def in_order(self, x: Operand) -> Operand:
        return self._get(x, _in_order(x))

    def _order_for(self, node: Node[Any]) -> Axes:
        if node.attrs.layout_rule is LayoutRule.SPATIAL:
            return node.layout.axes_to(self._builder.setup.layout)
        images = [x for x in node.variable_inputs if x.rank == 4 and node.follows_layout]
        orders = (next(iter(self._versions[x.name])) for x in images)
        return next((axes for axes in orders if axes != _IN_ORDER), _IN_ORDER)

    def _get(self, x: Operand, axes: Axes) -> Operand:
        if x.data is not None:
            return self._builder.operand(x.transposed(axes))
        versions = self._versions[x.name]
        if axes not in versions:
            had, computed = next(iter(versions.items()))
            versions[axes] = self._builder.transpose(computed, map(had.index, axes))
        return versions[axes]

    def _transpose(self, x: Operand, axes: Axes, y: Operand) -> None:
        """Every version of `x` is one of `y` too, which is how transpositions cancel."""
        self._versions[y.name] = {_in_order(y): self._get(x, axes)}
        if x.data is None:
            for had, version in self._versions[x.name].items():
                self._versions[y.name][tuple(map(axes.index, had))] = version


def _in_order(x: Operand) -> Axes:
    return tuple(range(x.rank))
