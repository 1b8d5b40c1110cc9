"""Functions of two elements."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, Self

from opdock import Context, Node, Operand, ops
from opdock.sizes import same
from opdock_neon import _native
from opdock_neon._native import BinaryOp, UnaryOp
from opdock_neon.generic.loops import applying
from opdock_neon.half import HALF
from opdock_neon.kernel import NodeKernel
from opdock_neon.plugin import backend
from opdock_neon.sizes import at_rank, is_fixed
from opdock_neon.steps import Shape, Step, image_shape, temporary

_BINARY = {
    "Add": BinaryOp.add,
    "Div": BinaryOp.divide,
    "Maximum": BinaryOp.maximum,
    "Minimum": BinaryOp.minimum,
    "Mul": BinaryOp.multiply,
    "PRelu": BinaryOp.prelu,
    "SquaredDifference": BinaryOp.squared_difference,
    "Sub": BinaryOp.subtract,
}
BINARY_OPS = tuple(_BINARY)

_SHORTEST_SCALED_RUN = 16
"""`Binary` joins shorter runs into long ones, which gains more than a fusion would."""


@backend.kernel(*_BINARY, dtypes=["float32"])
class Binary(NodeKernel):
    _prefers_half = False

    def prepare(self, node: Node[Any], context: Context) -> None:
        self._prefers_half = context.precision == "float16"
        super().prepare(node, context)

    @property
    def takes_half(self) -> bool:
        """Squares and quotients soon leave the range of float16."""
        a, b = self.node.inputs
        is_square = self.node.op == "Mul" and a.name == b.name
        return not is_square and self.node.op not in ("Div", "SquaredDifference")

    def absorb_reader(self, reader: Node[Any]) -> NodeKernel | None:
        attrs, (result,) = self.node.attrs, self.node.outputs
        if result.quantization or getattr(attrs, "activation", None) != ops.Activation():
            return None
        match reader.attrs:
            case ops.Relu():
                return self._clamped(0, math.inf, reader)
            case ops.Clip(low=low, high=high):
                return self._clamped(low, high, reader)
            case ops.Add() if isinstance(attrs, ops.Mul):
                return self._with_sum(reader)
            case ops.Sum() if isinstance(attrs, ops.Mul):
                from opdock_neon.float32.matrix import WeightedRows  # few models have any

                return WeightedRows.of_product_and_sum(self.node, reader)
        return None

    def _clamped(self, low: float, high: float, clamp: Node[Any]) -> Self:
        attrs = replace(self.node.attrs, activation=ops.Activation(low, high))
        return self.fused(attrs=attrs, outputs=clamp.outputs)

    def _with_sum(self, add: Node[Any]) -> NodeKernel | None:
        (term,) = (x for x in add.inputs if x.name != self.node.outputs[0].name)
        for x, factor in self.node.inputs, self.node.inputs[::-1]:
            if x.data is None and term.name == x.name:
                return GatedResidual.of(add).fused(inputs=(x, factor))
            if not self._prefers_half and _channels_and_inner(x, factor, term, add.outputs[0]):
                return ScaleShift.of(add).fused(inputs=(x, factor, term))
        return None

    def steps(self) -> list[Step]:
        (result,) = self.node.outputs
        low, high = getattr(self.node.attrs, "activation", ops.Activation())
        make = _native.half_binary if result.dtype == HALF else _native.binary
        return [Step(make(*self._function(), low, high), self.node.inputs, result)]

    def _function(self) -> tuple[BinaryOp, Shape, Shape, int]:
        """The operation, the shapes at the result's rank, and the result's rows."""
        (result,) = self.node.outputs
        a_shape, b_shape = (at_rank(x.shape, result.rank) for x in self.node.inputs)
        return _BINARY[self.node.op], a_shape, b_shape, math.prod(image_shape(result.shape)[:2])


class GatedResidual(Binary):
    """x + x * gate, as squeeze-and-excite blocks have it. Its node is an Add of x and the gate."""

    def _function(self) -> tuple[BinaryOp, Shape, Shape, int]:
        return BinaryOp.add_product, *super()._function()[1:]


class ScaleShift(Binary):
    """x * scale + shift, as a normalization ends. Its node is an Add of all three."""

    @property
    def takes_half(self) -> bool:
        return False

    def steps(self) -> list[Step]:
        (x, scale, shift), (result,) = self.node.inputs, self.node.outputs
        sizes = _channels_and_inner(x, scale, shift, result)
        assert sizes is not None
        kernel = _native.scale_shift(image_shape(x.shape), *sizes, *self.node.attrs.activation)
        return [Step(kernel, self.node.inputs, result)]


def _channels_and_inner(x: Operand, scale: Operand, shift: Operand, y: Operand) -> Shape | None:
    """`x` as [any, channels, inner], if the scale and the shift have one value for each channel."""
    shape = at_rank(scale.shape, y.rank)
    is_broadcast = same(x.shape, y.shape) and not same(shape, y.shape)
    if not is_broadcast or not same(shape, at_rank(shift.shape, y.rank)):
        return None
    axes = [axis for axis, size in enumerate(shape) if not same(size, 1)]
    first, end = (axes[0], axes[-1] + 1) if axes else (0, 0)
    inner = math.prod(y.shape[end:])
    run = scale.size if same(inner, 1) else inner
    is_short = is_fixed(run) and run < _SHORTEST_SCALED_RUN
    return (
        (scale.size, inner) if same(shape[first:end], y.shape[first:end]) and not is_short else None
    )


@backend.kernel("Pow", dtypes=["float32"])
class Power(NodeKernel):
    def steps(self) -> list[Step]:
        (x, exponent), (result,) = self.node.inputs, self.node.outputs
        if exponent.data is None or exponent.size > 1 or exponent.data.item() not in (2, 3):
            return [applying("Pow", self.node.inputs, result)]
        squaring = _native.unary(image_shape(result.shape), UnaryOp.square, 0, 0)
        if exponent.data.item() == 2:
            return [Step(squaring, (x,), result)]
        square = temporary(result, "square", result.shape)
        cubing = Binary.of(replace(self.node, attrs=ops.Mul(), inputs=(x, square)))
        return [Step(squaring, (x,), square), *cubing.steps()]
