"""Activations that have attributes, or are several nodes."""

import math
from typing import Literal

import numpy as np

from opdock import ops
from opdock.formats.onnx.lowering.table import lowers, lowers_without_schema
from opdock.formats.onnx.lowering.writer import OnnxWriter
from opdock.formats.writer import Writer
from opdock.ir import Operand
from opdock.ops.checks import broadcast, require


@lowers("Clip")
def clip(g: Writer, x: Operand, min: Operand | None = None, max: Operand | None = None) -> Operand:
    bounds = list(filter(None, (min, max)))
    if all(bound.data is not None for bound in bounds):
        low, high = g.number(min) if min else -math.inf, g.number(max) if max else math.inf
        if low <= high:
            return g.op(ops.Clip(low, high), x) if bounds else x
    for attrs, bound in (ops.Maximum(), min), (ops.Minimum(), max):
        if bound is not None:
            x = g.op(attrs, x, g.reshape(g.cast(bound, x.dtype), ()))
    return x


@lowers("LeakyRelu")
def leaky_relu(g: Writer, x: Operand, *, alpha: float = 0.01) -> Operand:
    return g.op(ops.LeakyRelu(alpha), x)


@lowers("PRelu")
def prelu(g: OnnxWriter, x: Operand, slope: Operand) -> Operand:
    if g.opset < 7 and slope.rank == 1 and x.rank > 1:  # before broadcasting: one a channel
        slope = g.along(slope, 1, x.rank)
    require(broadcast(x.shape, slope.shape) == x.shape, f"the slope {slope} does not fit {x}")
    return g.op(ops.PRelu(), x, slope)


@lowers("Elu")
def elu(g: Writer, x: Operand, *, alpha: float = 1.0) -> Operand:
    return g.op(ops.Elu(alpha), x)


@lowers("Celu")
def celu(g: Writer, x: Operand, *, alpha: float = 1.0) -> Operand:
    """ONNX's function body gives a scalar an axis, and is not its formula for a negative alpha."""
    if alpha < 0:
        with g.builder.unnumbered():
            curve = g.mul(g.sub(g.op(ops.Exp(), g.div(x, alpha)), 1), alpha)
            return g.where(g.less(x, 0), curve, x)
    _skip_cast_of_alpha(g, x)
    return g.mul(g.op(ops.Elu(1.0), g.div(x, alpha)), alpha)


@lowers("Mish")
def mish(g: Writer, x: Operand) -> Operand:
    return g.mul(x, g.op(ops.Tanh(), g.op(ops.Softplus(), x)))


@lowers("Swish")
def swish(g: Writer, x: Operand, *, alpha: float = 1.0) -> Operand:
    _skip_cast_of_alpha(g, x)
    return g.mul(x, g.op(ops.Sigmoid(), g.mul(x, alpha)))


def _skip_cast_of_alpha(g: Writer, x: Operand) -> None:
    """Stored rules count the nodes of ONNX's function body, which starts with that cast."""
    if x.dtype != np.float32:
        g.builder.skip_name()


@lowers("Selu")
def selu(
    g: Writer, x: Operand, *, alpha: float = 1.6732632423543772, gamma: float = 1.0507009873554805
) -> Operand:
    return g.mul(g.op(ops.Elu(alpha), x), gamma)


@lowers("Gelu", "com.microsoft.Gelu")
def gelu(g: Writer, x: Operand, *, approximate: Literal["none", "tanh"] = "none") -> Operand:
    return g.op(ops.Gelu(approximate == "tanh"), x)


@lowers("HardSigmoid")
def hard_sigmoid(g: Writer, x: Operand, *, alpha: float = 0.2, beta: float = 0.5) -> Operand:
    return g.op(ops.Clip(0.0, 1.0), g.add(g.mul(x, alpha), beta))


@lowers("ThresholdedRelu")
@lowers_without_schema("ThresholdedRelu")  # experimental before opset 10
def thresholded_relu(g: Writer, x: Operand, *, alpha: float = 1.0) -> Operand:
    return g.where(g.less(alpha, x), x, 0)


@lowers("Softsign")
def softsign(g: Writer, x: Operand) -> Operand:
    return g.div(x, g.add(g.op(ops.Abs(), x), 1))
