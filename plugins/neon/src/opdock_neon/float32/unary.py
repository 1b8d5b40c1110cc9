"""Functions of one element."""

from __future__ import annotations

import math
from typing import Any, Self

from opdock import Node, ops
from opdock_neon import _native
from opdock_neon._native import UnaryOp
from opdock_neon.kernel import NodeKernel
from opdock_neon.plugin import backend
from opdock_neon.steps import Step, image_shape

_PLAIN_UNARY = {
    "Abs": UnaryOp.abs,
    "Acos": UnaryOp.acos,
    "Acosh": UnaryOp.acosh,
    "Asin": UnaryOp.asin,
    "Asinh": UnaryOp.asinh,
    "Atan": UnaryOp.atan,
    "Atanh": UnaryOp.atanh,
    "Ceil": UnaryOp.ceil,
    "Cos": UnaryOp.cos,
    "Cosh": UnaryOp.cosh,
    "Erf": UnaryOp.erf,
    "Exp": UnaryOp.exp,
    "Floor": UnaryOp.floor,
    "Log": UnaryOp.log,
    "Neg": UnaryOp.negate,
    "Round": UnaryOp.round,
    "Rsqrt": UnaryOp.rsqrt,
    "Sigmoid": UnaryOp.sigmoid,
    "Sin": UnaryOp.sin,
    "Sinh": UnaryOp.sinh,
    "Softplus": UnaryOp.softplus,
    "Sqrt": UnaryOp.sqrt,
    "Tan": UnaryOp.tan,
    "Tanh": UnaryOp.tanh,
}
UNARY_OPS = ("Clip", "Elu", "Gelu", "HardSwish", "LeakyRelu", "Relu", *_PLAIN_UNARY)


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


class Threshold(NodeKernel):
    """x where it exceeds one number, and else another. Its node's inputs are those three."""

    def steps(self) -> list[Step]:
        (x, *numbers), (result,) = self.node.inputs, self.node.outputs
        bound, other = (number.data.item() for number in numbers)
        kernel = _native.unary(image_shape(result.shape), UnaryOp.threshold, bound, other)
        return [Step(kernel, (x,), result)]
