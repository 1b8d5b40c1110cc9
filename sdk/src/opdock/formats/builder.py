"""Writing IR nodes: each is checked, given its outputs, and folded if its inputs are constant."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from opdock import ops
from opdock.errors import UnsupportedError
from opdock.ir import (
    DTYPES,
    Array,
    Constants,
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
from opdock.ops.checks import require
from opdock.ops.custom import ShapeRule


class ValueNotKnownError(Exception):
    """Lowering needs a value that only a run can give. Not a failure: the plan pauses here."""

    def __init__(self, operand: Operand) -> None:
        self.operand = operand


@dataclass(frozen=True)
class BuildSetup:
    """What every builder of one model shares."""

    layout: Layout
    limits: Limits = field(default_factory=Limits)
    constants: Constants = field(default_factory=Constants)
    custom_ops: Mapping[str, ShapeRule] = field(default_factory=dict)
    fold: Callable[[Node[Any]], Sequence[Array] | None] = lambda node: None
    """The outputs of a node whose inputs are all constant, or `None` to leave it in the graph."""


class Builder:
    def __init__(self, setup: BuildSetup) -> None:
        self.setup = setup
        self.nodes: list[Node[Any]] = []
        self._operand_names = UniqueNames()
        self._node_names = UniqueNames()
        self._folded_bytes = 0
        self.begin("node")

    def begin(self, origin: str, index: int | None = None, answers: Iterable[Array] = ()) -> None:
        """Start on one of the file's operators. `answers` serve its calls of `value` in turn."""
        self._origin, self._index, self._answers = origin, index, iter(answers)

    @contextmanager
    def collecting(self, nodes: list[Node[Any]]) -> Iterator[None]:
        """For a rewrite: the nodes that are added meanwhile go to the end of `nodes`."""
        own, self.nodes = self.nodes, nodes
        try:
            yield
        finally:
            self.nodes = own

    def operand(self, operand: Operand) -> Operand:
        """Check an operand from outside, and give it a name that is unique in this graph."""
        if operand.dtype not in DTYPES:
            name = "".join(operand.dtype.names or ()) or operand.dtype
            raise UnsupportedError(f"tensors of type {name} are not supported")
        require(min(operand.shape, default=0) >= 0, f"{operand} has a negative size")
        self.setup.limits.check("rank", operand.rank, "a tensor's rank")
        # Without its empty axes, since kernels multiply the others together all the same.
        nbytes = operand.nbytes or operand.result(tuple(filter(None, operand.shape))).nbytes
        self.setup.limits.check("tensor_bytes", nbytes, "a tensor's size in bytes")
        if operand.quantization is not None:
            operand.quantization.check(operand.shape, operand.dtype)
        return operand.renamed(self._operand_names.claim(operand.name))

    def constant(
        self, values: Any, dtype: Any = None, quantization: Quantization | None = None
    ) -> Operand:
        data = np.asarray(values, dtype).view()
        data.flags.writeable = False
        name = f"{self._origin}:constant"
        return self.operand(Operand(name, data.shape, data.dtype, quantization, data))

    def reserve(self, nbytes: int) -> None:
        """Count a constant that is about to be computed towards the limit on them all."""
        self._folded_bytes += nbytes
        self.setup.limits.check("tensor_bytes", self._folded_bytes, "the size of folded constants")

    def value(self, operand: Operand) -> Array:
        """The values of an operand that decides a shape or an attribute.

        If it is not constant, the graph so far runs first, and lowering resumes with the result.
        """
        data = operand.data if operand.data is not None else next(self._answers, None)
        if data is None:
            raise ValueNotKnownError(operand)
        return data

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
                results[position] = replace(results[position], quantization=quantization)
        if attrs.layout_rule is LayoutRule.ELEMENTWISE and results[0].rank == 4:
            inputs = tuple(x and self.reshape(x, (1,) * (4 - x.rank) + x.shape) for x in inputs)

        name = self._node_names.claim(self._origin)
        outputs = tuple(self.operand(result.renamed(name)) for result in results)
        node = Node(name, attrs, inputs, outputs, Layout.UNKNOWN, self._index, self._origin)
        if node.follows_layout:
            node = replace(node, layout=self.setup.layout)
        if not node.variable_inputs and (folded := self._fold(node)):
            return folded
        self.nodes.append(node)
        self.setup.limits.check("nodes", len(self.nodes), "the number of nodes")
        return outputs

    def reshape(self, x: Operand, shape: Iterable[int]) -> Operand:
        """A `Reshape`, unless nothing changes. A constant becomes a view."""
        attrs = ops.Reshape(tuple(map(int, shape))).normalized(x)
        if attrs.shape == x.shape:
            return x
        if x.data is None:
            return self.add(attrs, x)
        result = self.operand(attrs.infer(x).renamed(x.name))
        return replace(result, data=self.setup.constants.contiguous(x.data).reshape(result.shape))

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

    def _infer(self, attrs: Operator, inputs: tuple[Operand | None, ...]) -> list[Operand]:
        layout = self.setup.layout
        is_turned = attrs.layout_rule is LayoutRule.SPATIAL and layout is not Layout.NHWC
        if is_turned:
            there = layout.axes_to(Layout.NHWC)
            inputs = tuple(x.transposed(there) if x and x.rank == 4 else x for x in inputs)
        results = as_list(attrs.infer(*inputs))
        require(results, f"{attrs.name} must have an output")
        if is_turned:
            return [result.transposed(Layout.NHWC.axes_to(layout)) for result in results]
        return [result if result.data is None else result.result() for result in results]

    def _fold(self, node: Node[Any]) -> tuple[Operand, ...]:
        if isinstance(node.attrs, ops.Custom | ops.Random):
            return ()
        self.reserve(sum(output.nbytes for output in node.outputs))
        arrays = self.setup.fold(node) or ()
        return tuple(replace(x, data=data) for x, data in zip(node.outputs, arrays, strict=False))


def _all_ports(attrs: Operator, inputs: tuple[Operand | None, ...]) -> tuple[Operand | None, ...]:
    """`inputs`, checked in number, with `None` for each optional one left off the end."""
    least, most = attrs.arity()
    is_enough = least <= len(inputs) <= (len(inputs) if most is None else most)
    require(is_enough, f"{attrs.name} cannot take {len(inputs)} input(s)")
    required = inputs if most is None and least else inputs[:least]
    require(None not in required, f"a required input of {attrs.name} is absent")
    return inputs + (None,) * ((most or 0) - len(inputs))
