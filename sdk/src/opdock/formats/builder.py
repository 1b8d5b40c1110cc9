"""Writing IR nodes: each is checked, given its outputs, and folded if its inputs are known."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import field
from typing import TYPE_CHECKING, Any

import numpy as np

from opdock import ops
from opdock.errors import ModelError, UnsupportedError
from opdock.ir import (
    DTYPES,
    Array,
    Constants,
    Graph,
    Layout,
    LayoutRule,
    Limits,
    Node,
    Operand,
    Operator,
    Quantization,
    UniqueNames,
    as_list,
)
from opdock.ir.names import HELPER_MARK
from opdock.ir.sizes import Size, Symbol, current_recording, greatest, same, symbols_in, unrecorded
from opdock.ir.sizes.size import product
from opdock.ops.checks import none_negative, require
from opdock.ops.custom import ShapeRule
from opdock.records import cached_property, changed, dataclass

if TYPE_CHECKING:
    from opdock.formats.example_run import ExampleRun, RunGraph
    from opdock.ops.control import Control
    from opdock.ops.sizes import Reading


class ValueNotKnownError(Exception):
    """Lowering needs a value that only a run can give, and has no example to run."""

    place = ""
    """The node of the file that needs it."""


@dataclass(frozen=True)
class BuildSetup:
    """What every builder of one model shares."""

    layout: Layout
    limits: Limits = field(default_factory=Limits)
    constants: Constants = field(default_factory=Constants)
    custom_ops: Mapping[str, ShapeRule] = field(default_factory=dict)
    fold: Callable[[Node[Any]], Sequence[Array] | None] = lambda node: None
    """The outputs of a node whose inputs are all constant, or `None` to leave it in the graph."""
    run_graph: RunGraph | None = None
    rewrite: Callable[[Graph, Builder], Graph] = lambda graph, builder: graph
    rules_on_parts: Callable[[str, Collection[str]], bool] = lambda origin, ops: False
    """Whether a placement rule names a numbered node of this operator, or any of these kinds."""
    rules_on_any: Callable[[str, int | None, Collection[str]], bool] = lambda *place: False
    """The same, or whether one names the operator as a whole, by its name or its index."""


class Builder:
    def __init__(
        self, setup: BuildSetup, input_value: Callable[[Operand], Array] | None = None
    ) -> None:
        """`input_value` gives what an input of the graph is in the example, if there is one."""
        self.setup = setup
        self.nodes: list[Node[Any]] = []
        self.sizes_by_name: dict[str, Array] = {}
        """The integers of size tensors, and of tensors that are read: see `tensor_values.py`."""
        self.sizes_by_computation: dict[Hashable, Array] = {}
        self._all_nodes = self.nodes
        self._input_value = input_value
        self._outer_symbols: frozenset[Symbol] | None = None
        """For a subgraph, those of the outermost graph."""
        self._operand_names = UniqueNames()
        self._renumbered: set[str] = set()
        self._node_names = UniqueNames(renumbered=self._renumbered)
        self._node_count = itertools.count(1)
        self._folded_bytes = 0
        self._most_bytes: dict[Hashable, int] = {}
        """For some open sizes, the most that they have been multiplied by in a tensor's bytes."""
        self._writers: dict[str, Node[Any]] = {}
        self.begin("node")

    @cached_property
    def example(self) -> ExampleRun:
        from opdock.formats.example_run import ExampleRun  # most models never need a value

        setup = self.setup
        return ExampleRun(self._all_nodes, setup.layout, setup.run_graph, self._input_value)

    def nested(self, input_value: Callable[[Operand], Array] | None = None) -> Builder:
        """A builder for a subgraph. Its nodes count towards this one's limit."""
        inner = Builder(self.setup, input_value)
        inner._outer_symbols = self._outer_symbols
        if self.is_outermost:
            inner._outer_symbols = frozenset(current_recording().examples)
        inner._node_count = self._node_count
        inner._renumbered |= self._renumbered & {self._origin}
        self.setup.limits.check("nodes", next(self._node_count), "the number of nodes")
        inner.begin(self._origin)
        return inner

    @property
    def is_outermost(self) -> bool:
        return self._outer_symbols is None

    def changes_by_turn(self, size: int) -> bool:
        """Whether a size has a symbol of a loop around the graph that is being written."""
        return self._outer_symbols is not None and not symbols_in(size) <= self._outer_symbols

    @property
    def place(self) -> tuple[str, int | None]:
        """The arguments of the latest `begin`."""
        return self._origin, self._index

    def begin(self, origin: str, index: int | None = None, name: str | None = None) -> None:
        """Start on one of the file's operators. Its nodes are named after it, unless told."""
        self._origin, self._index, self._name = origin, index, origin if name is None else name

    def skip_name(self, count: int = 1) -> None:
        """Leave out the numbers of nodes that a lowering has lost, as for widening its weights.

        `compiler/rules.py` explains why the operator's next node must keep its own.
        """
        for _ in range(count):
            self._node_names.claim(self._name)

    def renumber(self) -> None:
        """Give the operator's further nodes numbers that no stored rule means otherwise: `#r1`."""
        self._renumbered.add(self._name)

    def renumber_if_open(self, sizes: Iterable[int]) -> None:
        """For sizes that call for more nodes where they are open."""
        if Size in map(type, sizes):
            self.renumber()

    @contextmanager
    def unnumbered(self) -> Iterator[None]:
        """For nodes that a lowering has gained, which must leave the others their numbers."""
        own, self._name = self._name, self._name + HELPER_MARK
        try:
            yield
        finally:
            self._name = own

    def finish(self, inputs: Iterable[Operand], outputs: Iterable[Operand]) -> Graph:
        """The graph of the nodes that `outputs` need, rewritten."""
        graph = Graph(tuple(inputs), (), tuple(outputs), self.setup.layout)
        # Sizes that were read from values are forgotten, since a rewrite might else use their
        # symbols in a node that comes before the read.
        self.sizes_by_computation.clear()
        for name in [*self.sizes_by_name]:
            if name not in self._writers or self._writers[name].op != "Sizes":
                del self.sizes_by_name[name]
        return self.setup.rewrite(graph.rebuilt(self.nodes), self)

    def writer(self, x: Operand) -> Node[Any] | None:
        return self._writers.get(x.name)

    @contextmanager
    def collecting(self, nodes: list[Node[Any]]) -> Iterator[None]:
        """For a rewrite: the nodes that are added meanwhile go to the end of `nodes`."""
        own, self.nodes = self.nodes, nodes
        try:
            yield
        finally:
            self.nodes = own

    def avoid(self, names: Iterable[str]) -> None:
        """For adding to a graph that another builder made: give no operand one of its `names`."""
        self._operand_names = UniqueNames(names)

    def operand(self, operand: Operand) -> Operand:
        """Check an operand from outside, and give it a name that is unique in this graph."""
        self._check(operand)
        return operand.renamed(self._operand_names.claim(operand.name))

    def _output(
        self, result: Operand, name: str, quantization: Quantization | None = None
    ) -> Operand:
        """What an `infer` has described, checked and named, and perhaps quantized another way."""
        name, quantization = self._operand_names.claim(name), quantization or result.quantization
        output = Operand(name, result.shape, result.dtype, quantization)
        self._check(output)
        return output

    def _check(self, operand: Operand) -> None:
        shape, dtype = operand.shape, operand.dtype
        if dtype not in DTYPES:
            name = "".join(dtype.names or ()) or dtype
            raise UnsupportedError(f"tensors of type {name} are not supported")
        if operand.quantization is not None:
            operand.quantization.check(shape, dtype)
        self.setup.limits.check("rank", len(shape), "a tensor's rank")
        # Without its empty axes, since kernels multiply the others together all the same.
        nbytes, open_sizes = dtype.itemsize, []
        for size in shape:
            if type(size) is Size:
                open_sizes.append(size.expression)
            elif size < 0:
                raise ModelError(f"{operand} has a negative size")
            else:
                nbytes *= size or 1
        if nbytes > self._most_bytes.get(key := tuple(open_sizes), 0):
            self._check_bytes(operand, nbytes)
            self._most_bytes[key] = nbytes

    def _check_bytes(self, operand: Operand, fixed_bytes: int) -> None:
        limits, what = self.setup.limits, "a tensor's size in bytes"
        open_sizes: list[int] = [size for size in operand.shape if type(size) is Size]
        if len(open_sizes) < 2:  # whether one is empty then matters to the fixed sizes alone
            limits.check("tensor_bytes", fixed_bytes, what)
        if not open_sizes:
            return
        require(none_negative(open_sizes), "{} has a negative size", operand)
        if len(open_sizes) > 1:
            open_sizes = [greatest(size, 1) for size in open_sizes]
        count = product(open_sizes)
        # A loop checks in each turn what its turns change. A guard would keep it from backends.
        with unrecorded() if self.changes_by_turn(count) else nullcontext():
            if count > limits.tensor_bytes // fixed_bytes:
                limits.check("tensor_bytes", count * fixed_bytes, what)

    def constant(
        self, values: Any, dtype: Any = None, quantization: Quantization | None = None
    ) -> Operand:
        """`values` may be an open size, or a tuple or list of sizes."""
        is_vector = isinstance(values, tuple | list)
        if isinstance(values, Size) or (is_vector and Size in map(type, values)):
            from opdock.formats.tensor_values import open_constant

            return open_constant(self, values, np.dtype(np.int64 if dtype is None else dtype))
        data = np.asarray(values, dtype).view()
        data.flags.writeable = False
        name = f"{self._origin}:constant"
        return self.operand(Operand(name, data.shape, data.dtype, quantization, data))

    def derive(self, recipe: Hashable, compute: Callable[..., Array], *sources: Array) -> Operand:
        """The constant `compute(*sources)`, which plans share. `recipe` stands for `compute`."""
        self.reserve(expected := sources[0].nbytes)
        result = self.setup.constants.derive(recipe, compute, *sources)
        self.reserve(max(result.nbytes - expected, 0))
        return self.constant(result)

    def reserve(self, nbytes: int) -> None:
        """Count a constant that is about to be computed towards the limit on them all."""
        self._folded_bytes += nbytes
        self.setup.limits.check("tensor_bytes", self._folded_bytes, "the size of folded constants")

    def add(
        self, attrs: Operator, *inputs: Operand | None, quantization: Quantization | None = None
    ) -> Operand:
        """Add a node with one output, which is quantized as the first input unless told."""
        if not attrs.moves_data or quantization is None:
            return self.add_multiple(attrs, *inputs, quantizations=[quantization])[0]
        return self.requantize(self.add_multiple(attrs, *inputs)[0], quantization)

    def add_multiple(
        self,
        attrs: Operator,
        *inputs: Operand | None,
        quantizations: Sequence[Quantization | None] = (),
    ) -> tuple[Operand, ...]:
        """Add a node with any number of outputs."""
        inputs = _all_ports(attrs, inputs)
        if inputs and inputs[0] is not None:
            attrs = attrs.normalized(inputs[0])
        results = self._infer(attrs, inputs)
        if attrs.layout_rule is LayoutRule.ELEMENTWISE and results[0].rank == 4:
            inputs = tuple(x and self._of_rank_4(x) for x in inputs)

        name = self._node_names.claim(self._name)
        stated = itertools.chain(quantizations, itertools.repeat(None))
        outputs = tuple(map(self._output, results, itertools.repeat(name), stated))
        layout = self._layout_of(attrs, outputs[0])
        node = Node(name, attrs, inputs, outputs, layout, self._index, self._origin)
        return self._fold(node) or self._append(node).outputs

    def add_bookkeeping(self, attrs: Operator, *inputs: Operand) -> Operand:
        """Add a node that only open sizes call for. It leaves the numbering of the others alone."""
        name = f"{self._origin}:sizes"
        (result,) = self._infer(attrs.normalized(*inputs) if inputs else attrs, inputs)
        y = self._output(result, name)
        self._append(Node(y.name, attrs, inputs, (y,), self._layout_of(attrs, y), self._index))
        return y

    def add_control(self, attrs: Control, *inputs: Operand) -> tuple[Operand, ...]:
        """Add a branch or a loop. If it decides anything, the example runs it first."""
        name = self._node_names.claim(self._name)
        outputs = tuple(y.renamed(self._operand_names.claim(name)) for y in attrs.results)
        node = Node(name, attrs, inputs, outputs, index=self._index, origin=self._origin)
        if attrs.decides:
            self.example.results(node)
            for symbol in attrs.defines:
                symbol.example = current_recording().examples[symbol]
        for y in outputs:
            self._check(y)
        return self._append(node).outputs

    def add_reading(self, attrs: Reading, x: Operand) -> None:
        """Add a node that reads the values of `x` in every run."""
        self.nodes.append(Node(self._origin, attrs, (x,), (), index=self._index))

    def reshape(self, x: Operand, shape: Iterable[int]) -> Operand:
        """A `Reshape`, unless nothing changes. A constant becomes a view."""
        sizes = tuple(size if isinstance(size, Size) else int(size) for size in shape)
        if same(sizes, x.shape):
            return x
        attrs = ops.Reshape(sizes).normalized(x)
        if same(attrs.shape, x.shape):
            return x
        if x.data is None and not self._is_of_sizes(x):
            return self.add(attrs, x)
        if x.data is None or attrs.symbols:
            with self.unnumbered():  # at fixed sizes it would be a view
                return self.add(attrs, x)
        result = self._output(attrs.infer(x), x.name)
        # A view of the file takes no memory, aligned or not.
        data = x.data if x.data.flags.c_contiguous else self.setup.constants.contiguous(x.data)
        return changed(result, data=data.reshape(result.shape))

    def transpose(self, x: Operand, axes: Iterable[int]) -> Operand:
        """A `Transpose`, unless nothing changes. A constant becomes a view."""
        order, unchanged = tuple(map(int, axes)), list(range(len(x.shape)))
        if sorted(order) != unchanged:  # some are negative, or they are wrong
            attrs = ops.Transpose(order).normalized(x)
            attrs.infer(x)
            order = attrs.axes
        if list(order) == unchanged:
            return x
        if x.data is None:
            return self.add(ops.Transpose(order), x)
        return x.transposed(order).renamed(self._operand_names.claim(x.name))

    def requantize(self, x: Operand, quantization: Quantization | None) -> Operand:
        """`x` under another quantization of the same type, unless nothing changes."""
        if quantization in (None, x.quantization):
            return x
        assert quantization is not None
        return self.add(ops.Quantize(x.dtype, quantization), x)

    def relabelled(self, x: Operand, quantization: Quantization | None) -> Operand:
        """The same stored values under another quantization."""
        if x.quantization == quantization:
            return x
        if x.data is not None:
            return self.operand(changed(x, quantization=quantization))
        return self.add_multiple(ops.Cast(x.dtype), x, quantizations=[quantization])[0]

    def _layout_of(self, attrs: Operator, result: Operand) -> Layout:
        return self.setup.layout if attrs.follows_layout(result) else Layout.UNKNOWN

    def _of_rank_4(self, x: Operand) -> Operand:
        return x if x.rank == 4 else self.reshape(x, (1,) * (4 - x.rank) + x.shape)

    def _infer(self, attrs: Operator, inputs: tuple[Operand | None, ...]) -> list[Operand]:
        layout = self.setup.layout
        is_turned = layout is not Layout.NHWC and attrs.layout_rule is LayoutRule.SPATIAL
        if is_turned:
            there = layout.axes_to(Layout.NHWC)
            inputs = tuple(x.transposed(there) if x and x.rank == 4 else x for x in inputs)
        results = as_list(attrs.infer(*inputs))
        if not results:
            raise ModelError(f"{attrs.name} must have an output")
        if is_turned:
            return [result.transposed(Layout.NHWC.axes_to(layout)) for result in results]
        return results

    def _fold(self, node: Node[Any]) -> tuple[Operand, ...]:
        if node.variable_inputs:
            if not self.sizes_by_name:
                return ()
            from opdock.formats.tensor_values import folded_on_sizes

            return folded_on_sizes(self, node)
        if not node.attrs.is_repeatable or node.is_open:
            return ()
        self.reserve(sum(output.nbytes for output in node.outputs))
        arrays = self.setup.fold(node) or ()
        return tuple(changed(x, data=data) for x, data in zip(node.outputs, arrays, strict=False))

    def _append(self, node: Node[Any]) -> Node[Any]:
        if node.attrs.is_repeatable and self.follows_from_sizes(node):
            node = changed(node, of_sizes=True)
        self.nodes.append(node)
        for y in node.outputs:
            self._writers[y.name] = node
        self.setup.limits.check("nodes", next(self._node_count), "the number of nodes")
        return node

    def follows_from_sizes(self, node: Node[Any]) -> bool:
        variables = node.variable_inputs
        return all(map(self._is_of_sizes, variables)) if variables else node.is_open

    def _is_of_sizes(self, x: Operand) -> bool:
        return (writer := self._writers.get(x.name)) is not None and writer.of_sizes


def _all_ports(attrs: Operator, inputs: tuple[Operand | None, ...]) -> tuple[Operand | None, ...]:
    """`inputs`, checked in number, with `None` for each optional one left off the end."""
    least, most = attrs.arity()
    if not least <= len(inputs) <= (len(inputs) if most is None else most):
        raise ModelError(f"{attrs.name} cannot take {len(inputs)} input(s)")
    if None in (inputs if most is None and least else inputs[:least]):
        raise ModelError(f"a required input of {attrs.name} is absent")
    return inputs + (None,) * ((most or 0) - len(inputs))
