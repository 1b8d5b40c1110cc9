"""Functions of one element and of two, and bilinear resizing."""

import math
from dataclasses import replace
from typing import Any, Self

from opdock import Node, ops
from opdock_neon import _native
from opdock_neon._native import BinaryOp, UnaryOp
from opdock_neon.generic.loops import applying
from opdock_neon.half import HALF
from opdock_neon.kernel import NodeKernel
from opdock_neon.movement import sampling
from opdock_neon.plugin import backend
from opdock_neon.sizes import at_rank
from opdock_neon.steps import Shape, Step, image_shape, temporary

_PLAIN_UNARY = {
    "Abs": UnaryOp.abs,
    "Ceil": UnaryOp.ceil,
    "Cos": UnaryOp.cos,
    "Erf": UnaryOp.erf,
    "Exp": UnaryOp.exp,
    "Floor": UnaryOp.floor,
    "Log": UnaryOp.log,
    "Neg": UnaryOp.negate,
    "Round": UnaryOp.round,
    "Rsqrt": UnaryOp.rsqrt,
    "Sigmoid": UnaryOp.sigmoid,
    "Sin": UnaryOp.sin,
    "Softplus": UnaryOp.softplus,
    "Sqrt": UnaryOp.sqrt,
    "Tanh": UnaryOp.tanh,
}
UNARY_OPS = ("Clip", "Elu", "Gelu", "HardSwish", "LeakyRelu", "Relu", *_PLAIN_UNARY)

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


@backend.kernel(*UNARY_OPS, dtypes=["float32"])
class Unary(NodeKernel):
    def absorb_reader(self, reader: Node[Any]) -> Self | None:
        """x * sigmoid(x) is a swish, the only function that is fused here."""
        if self.node.op != "Sigmoid" or self.is_fused or reader.attrs != ops.Mul():
            return None
        factors = {x.name for x in reader.variable_inputs}
        if factors != {self.node.inputs[0].name, self.node.outputs[0].name}:
            return None
        return self.fused(outputs=reader.outputs)

    def steps(self) -> list[Step]:
        (result,) = self.node.outputs
        kernel = _native.unary(image_shape(result.shape), *self._function())
        return [Step(kernel, self.node.inputs, result)]

    def _function(self) -> tuple[UnaryOp, float, float]:
        match self.node.attrs:
            case ops.Sigmoid() if self.is_fused:
                return UnaryOp.swish, 0, 0
            case ops.Elu(alpha=alpha):
                return UnaryOp.elu, alpha, 0
            case ops.Relu():
                return UnaryOp.clamp, 0, math.inf
            case ops.Clip(low=low, high=high):
                return UnaryOp.clamp, low, high
            case ops.LeakyRelu(alpha=alpha):
                return UnaryOp.leaky_relu, alpha, 0
            case ops.HardSwish():
                return UnaryOp.hard_swish, 1, -0.0  # the shift that leaves even a zero's sign
            case ops.Gelu(approximate=approximate):
                return UnaryOp.gelu_tanh if approximate else UnaryOp.gelu, 0, 0
        return _PLAIN_UNARY[self.node.op], 0, 0


@backend.kernel(*_BINARY, dtypes=["float32"])
class Binary(NodeKernel):
    @property
    def takes_half(self) -> bool:
        """Squares and quotients soon leave the range of float16."""
        a, b = self.node.inputs
        is_square = self.node.op == "Mul" and a.name == b.name
        return not is_square and self.node.op not in ("Div", "SquaredDifference")

    def absorb_reader(self, reader: Node[Any]) -> "GatedResidual | None":
        (product,) = self.node.outputs
        is_plain = self.node.attrs == ops.Mul() and product.quantization is None
        if not is_plain or not isinstance(reader.attrs, ops.Add):
            return None
        for x, gate in self.node.inputs, self.node.inputs[::-1]:
            if {term.name for term in reader.variable_inputs} == {x.name, product.name}:
                return GatedResidual.of(reader).fused(inputs=(x, gate))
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


@backend.kernel("Resize", dtypes=["float32"], when=lambda node: node.attrs.mode == "linear")
class ResizeLinear(NodeKernel):
    def steps(self) -> list[Step]:
        (x,), (height, width) = self.node.inputs, self.node.attrs.size
        kernel = _native.resize(x.shape, height, width, sampling(self.node.attrs))
        return [Step(kernel, (x,), self.node.outputs[0])]
