"""Writing IR nodes: each is checked, given its outputs, and folded if its inputs are known.

A lowering often needs what a tensor holds, and there are three ways to know it:

- A constant has its data.
- A *size tensor* is a few integers that follow from shapes. The builder keeps their expressions,
  and folds arithmetic on them. Its node stays in the graph only if something reads it as data.
- Any other is computed for the example inputs, and a node is added that reads it in every run.
  `sizes` makes a symbol of each integer, so one graph serves all values. `value` gives the
  example's own, and a run with others needs another graph.
"""

import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import field
from operator import methodcaller
from typing import Any

import numpy as np

from opdock import ops
from opdock.errors import ModelError, UnsupportedError
from opdock.formats.example_run import ExampleRun, RunGraph
from opdock.formats.size_tensors import (
    can_hold_sizes,
    casts_floats_to_sizes,
    folded_sizes,
    folds_on_sizes,
    size_array,
)
from opdock.ir import (
    DTYPES,
    Array,
    Constants,
    DType,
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
from opdock.ir.sizes import (
    Size,
    Symbol,
    current_recording,
    greatest,
    same,
    size_of,
    symbols_in,
    unrecorded,
)
from opdock.ir.sizes.size import product
from opdock.ops.checks import none_negative, require
from opdock.ops.control import Control
from opdock.ops.custom import ShapeRule
from opdock.ops.sizes import Expect, Reading, ReadSizes
from opdock.records import changed, dataclass

_DEEPEST_SIZE_ARITHMETIC = 16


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
    rewrite: Callable[[Graph, "Builder"], Graph] = lambda graph, builder: graph


class Builder:
    def __init__(
        self, setup: BuildSetup, input_value: Callable[[Operand], Array] | None = None
    ) -> None:
        """`input_value` gives what an input of the graph is in the example, if there is one."""
        self.setup = setup
        self.nodes: list[Node[Any]] = []
        self.example = ExampleRun(self.nodes, setup.layout, setup.run_graph, input_value)
        self.non_zero_counts: dict[str, int] = {}
        """By the name of a mask. Each read of a size cuts the graph, so none is made twice."""
        self._outer_symbols: frozenset[Symbol] | None = None
        """For a subgraph, those of the outermost graph."""
        self._operand_names = UniqueNames()
        self._node_names = UniqueNames()
        self._node_count = itertools.count(1)
        self._folded_bytes = 0
        self._most_bytes: dict[Hashable, int] = {}
        """For some open sizes, the most that they have been multiplied by in a tensor's bytes."""
        self._writers: dict[str, Node[Any]] = {}
        self._sizes: dict[str, Array] = {}
        self.begin("node")

    def nested(self, input_value: Callable[[Operand], Array] | None = None) -> "Builder":
        """A builder for a subgraph. Its nodes count towards this one's limit."""
        inner = Builder(self.setup, input_value)
        inner._outer_symbols = self._outer_symbols
        if self.is_outermost:
            inner._outer_symbols = frozenset(current_recording().examples)
        inner._node_count = self._node_count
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

    @contextmanager
    def unnumbered(self) -> Iterator[None]:
        """For nodes that a lowering has gained, which must leave the others their numbers."""
        own, self._name = self._name, f"{self._name}:helper"
        try:
            yield
        finally:
            self._name = own

    def finish(self, inputs: Iterable[Operand], outputs: Iterable[Operand]) -> Graph:
        """The graph of the nodes that `outputs` need, rewritten."""
        graph = Graph(tuple(inputs), (), tuple(outputs), self.setup.layout)
        # Sizes that were read from values are forgotten, since a rewrite might else use their
        # symbols in a node that comes before the read.
        for name in [*self._sizes]:
            if name not in self._writers or self._writers[name].op != "Sizes":
                del self._sizes[name]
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
        return self._named(operand, operand.name)

    def _named(self, operand: Operand, name: str) -> Operand:
        self._check(operand)
        return operand.renamed(self._operand_names.claim(name))

    def _check(self, operand: Operand) -> None:
        if operand.dtype not in DTYPES:
            name = "".join(operand.dtype.names or ()) or operand.dtype
            raise UnsupportedError(f"tensors of type {name} are not supported")
        if operand.quantization is not None:
            operand.quantization.check(operand.shape, operand.dtype)
        self.setup.limits.check("rank", len(operand.shape), "a tensor's rank")
        # Without its empty axes, since kernels multiply the others together all the same.
        nbytes, open_sizes = operand.dtype.itemsize, []
        for size in operand.shape:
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
        open_sizes = [size for size in operand.shape if type(size) is Size]
        require(none_negative(open_sizes), "{} has a negative size", operand)
        nbytes = product([*[greatest(size, 1) for size in open_sizes], fixed_bytes])
        # A loop checks in each turn what its turns change. A guard would keep it from backends.
        with unrecorded() if self.changes_by_turn(nbytes) else nullcontext():
            self.setup.limits.check("tensor_bytes", nbytes, "a tensor's size in bytes")

    def constant(
        self, values: Any, dtype: Any = None, quantization: Quantization | None = None
    ) -> Operand:
        """`values` may be an open size, or a tuple or list of sizes."""
        is_vector = isinstance(values, tuple | list)
        if isinstance(values, Size) or (is_vector and Size in map(type, values)):
            array = size_array(values, (len(values),)) if is_vector else size_array([values], ())
            return self.size_tensor(array, np.dtype(np.int64 if dtype is None else dtype))
        data = np.asarray(values, dtype).view()
        data.flags.writeable = False
        name = f"{self._origin}:constant"
        return self.operand(Operand(name, data.shape, data.dtype, quantization, data))

    def widened_constant(self, x: Operand) -> Operand:
        """A float16 constant as float32. Some models have one for each weight, so it is no fold."""
        assert x.data is not None
        self.reserve(2 * x.data.nbytes)
        widen = methodcaller("astype", np.float32, order="C")
        return self.constant(self.setup.constants.derive("float32", widen, x.data))

    def reserve(self, nbytes: int) -> None:
        """Count a constant that is about to be computed towards the limit on them all."""
        self._folded_bytes += nbytes
        self.setup.limits.check("tensor_bytes", self._folded_bytes, "the size of folded constants")

    def size_tensor(self, sizes: Array, dtype: DType) -> Operand:
        """A tensor of integers that may be open. It is computed at run time only if it is data."""
        if not symbols_in(*sizes.flat):
            return self.constant(sizes.astype(np.int64).astype(dtype))
        if not can_hold_sizes(Operand("", (), dtype)):
            whole = self.size_tensor(sizes, np.dtype(np.int64))
            return self.add_bookkeeping(ops.Cast(dtype), whole)
        y = self.add_bookkeeping(ops.Sizes(tuple(sizes.flat), sizes.shape, dtype))
        self._sizes[y.name] = sizes
        return y

    def known_sizes(self, x: Operand) -> Array | None:
        """What `sizes` gives, if that needs no run."""
        is_known = x.name in self._sizes if x.data is None else can_hold_sizes(x)
        return self.sizes(x) if is_known else None

    def sizes(self, x: Operand, depth: int = 0) -> Array:
        """The integers of an operand that decides a shape, as an array of objects.

        Each that only a run can tell becomes a symbol, which is read from `x` in every run.
        """
        if x.data is not None:
            return size_array(x.data.flat, x.shape)
        if x.name not in self._sizes:
            # A shape of which one size is computed need not be read whole.
            writer, sizes = self._writers.get(x.name), None
            if writer and depth < _DEEPEST_SIZE_ARITHMETIC and _keeps_sizes_apart(writer):
                sizes = folded_sizes(writer, [self.sizes(y, depth + 1) for y in writer.inputs])
            self._sizes[x.name] = self._read_sizes(x) if sizes is None else sizes
        return self._sizes[x.name]

    def _read_sizes(self, x: Operand) -> Array:
        fixed = x.result(tuple(map(int, x.shape)), np.int64)
        if not can_hold_sizes(fixed):
            values = self.value(x)
            return size_array(values.flat, values.shape)
        if x.is_open:
            x = self.add_bookkeeping(ops.Reshape(fixed.shape), x)
        (values,) = self.example.values([x])
        limits = None if x.dtype == np.bool_ else np.iinfo(x.dtype)
        low, high = (0, 1) if limits is None else (int(limits.min), int(limits.max))
        symbols = tuple(Symbol(f"{x.name}[{at}]", low, high) for at in range(x.size))
        for symbol, value in zip(symbols, values.flat, strict=True):
            symbol.example = self.example.supposed.get(symbol.name, int(value))
        current_recording().define({symbol: symbol.example for symbol in symbols})
        self._read(ReadSizes(symbols), x)
        return size_array(map(size_of, symbols), x.shape)

    def value(self, x: Operand) -> Array:
        """The values of an operand that decides an attribute. Other values need another plan."""
        if x.data is not None:
            return x.data
        if x.name in self._sizes:
            return np.array([int(size) for size in self._sizes[x.name].flat], x.dtype).reshape(
                x.shape
            )
        (values,) = self.example.values([x])
        self._read(Expect(values.copy()), x)
        return values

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
        for position, quantization in enumerate(quantizations[: len(results)]):
            if quantization is not None:
                results[position] = changed(results[position], quantization=quantization)
        if attrs.layout_rule is LayoutRule.ELEMENTWISE and results[0].rank == 4:
            inputs = tuple(x and self._of_rank_4(x) for x in inputs)

        name = self._node_names.claim(self._name)
        outputs = tuple([self._named(result, name) for result in results])
        layout = self._layout_of(attrs, outputs[0])
        node = Node(name, attrs, inputs, outputs, layout, self._index, self._origin)
        return self._fold(node) or self._append(node).outputs

    def add_bookkeeping(self, attrs: Operator, *inputs: Operand) -> Operand:
        """Add a node that only open sizes call for. It leaves the numbering of the others alone."""
        name = f"{self._origin}:sizes"
        (result,) = self._infer(attrs.normalized(*inputs) if inputs else attrs, inputs)
        y = self._named(result, name)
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

    def reshape(self, x: Operand, shape: Iterable[int]) -> Operand:
        """A `Reshape`, unless nothing changes. A constant becomes a view."""
        sizes = tuple(size if isinstance(size, Size) else int(size) for size in shape)
        if same(sizes, x.shape):
            return x
        attrs = ops.Reshape(sizes).normalized(x)
        if same(attrs.shape, x.shape):
            return x
        if x.data is None or attrs.symbols:
            return self.add(attrs, x)
        result = self._named(attrs.infer(x), x.name)
        # A view of the file takes no memory, aligned or not.
        data = x.data if x.data.flags.c_contiguous else self.setup.constants.contiguous(x.data)
        return changed(result, data=data.reshape(result.shape))

    def transpose(self, x: Operand, axes: Iterable[int]) -> Operand:
        """A `Transpose`, unless nothing changes. A constant becomes a view."""
        attrs = ops.Transpose(tuple(map(int, axes))).normalized(x)
        attrs.infer(x)
        if attrs.axes == tuple(range(x.rank)):
            return x
        return self.add(attrs, x) if x.data is None else self.operand(x.transposed(attrs.axes))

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
        is_turned = attrs.layout_rule is LayoutRule.SPATIAL and layout is not Layout.NHWC
        if is_turned:
            there = layout.axes_to(Layout.NHWC)
            inputs = tuple(x.transposed(there) if x and x.rank == 4 else x for x in inputs)
        results = as_list(attrs.infer(*inputs))
        if not results:
            raise ModelError(f"{attrs.name} must have an output")
        if is_turned:
            return [result.transposed(Layout.NHWC.axes_to(layout)) for result in results]
        return [result if result.data is None else result.result() for result in results]

    def _fold(self, node: Node[Any]) -> tuple[Operand, ...]:
        if node.variable_inputs:
            return self._fold_sizes(node) if self._sizes else ()
        if not node.attrs.is_repeatable or node.is_open:
            return ()
        self.reserve(sum(output.nbytes for output in node.outputs))
        arrays = self.setup.fold(node) or ()
        return tuple(changed(x, data=data) for x, data in zip(node.outputs, arrays, strict=False))

    def _fold_sizes(self, node: Node[Any]) -> tuple[Operand, ...]:
        result = None
        if all(x.name in self._sizes for x in node.variable_inputs) and folds_on_sizes(node):
            result = folded_sizes(node, [self.sizes(x) for x in node.inputs])
        elif casts_floats_to_sizes(node) and self._follows_from_sizes(node):
            from opdock.formats.float_sizes import sizes_from_floats  # few models have any

            result = sizes_from_floats(node, self.writer, self.known_sizes)
        return () if result is None else (self.size_tensor(result, node.outputs[0].dtype),)

    def _append(self, node: Node[Any]) -> Node[Any]:
        if node.attrs.is_repeatable and self._follows_from_sizes(node):
            node = changed(node, of_sizes=True)
        self.nodes.append(node)
        for y in node.outputs:
            self._writers[y.name] = node
        self.setup.limits.check("nodes", next(self._node_count), "the number of nodes")
        return node

    def _follows_from_sizes(self, node: Node[Any]) -> bool:
        variables = node.variable_inputs
        for x in variables:
            if (writer := self._writers.get(x.name)) is None or not writer.of_sizes:
                return False
        return bool(variables) or node.is_open

    def _read(self, attrs: Reading, x: Operand) -> None:
        self.nodes.append(Node(self._origin, attrs, (x,), (), index=self._index))


def _keeps_sizes_apart(node: Node[Any]) -> bool:
    is_simple = isinstance(node.attrs, ops.Add | ops.Cast | ops.Concat | ops.Reshape | ops.Sub)
    return is_simple and folds_on_sizes(node)


def _all_ports(attrs: Operator, inputs: tuple[Operand | None, ...]) -> tuple[Operand | None, ...]:
    """`inputs`, checked in number, with `None` for each optional one left off the end."""
    least, most = attrs.arity()
    if not least <= len(inputs) <= (len(inputs) if most is None else most):
        raise ModelError(f"{attrs.name} cannot take {len(inputs)} input(s)")
    if None in (inputs if most is None and least else inputs[:least]):
        raise ModelError(f"a required input of {attrs.name} is absent")
    return inputs + (None,) * ((most or 0) - len(inputs))
