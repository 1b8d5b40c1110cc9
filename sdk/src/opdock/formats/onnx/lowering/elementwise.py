"""Arithmetic, comparisons, logic and casts."""

import math
from functools import reduce
from typing import Literal

import numpy as np

from opdock import ops
from opdock.formats.onnx.lowering.table import Lower, lowers
from opdock.formats.writer import Writer
from opdock.ir import DType, Operand, Operator
from opdock.ops.catalog import OPERATORS
from opdock.ops.checks import require

_SAME_NAME = """
    Abs Acos Acosh Add And Asin Asinh Atan Atanh Ceil Cos Cosh Div Equal Erf Exp Floor Greater
    HardSwish Less Log Mul Neg Not Or Relu Round Sigmoid Sign Sin Sinh Softplus Sqrt Sub Tan
    Tanh Xor
""".split()  # noqa: SIM905
_OTHER_NAME = {
    "BitwiseAnd": "And",
    "BitwiseNot": "Not",
    "BitwiseOr": "Or",
    "BitwiseXor": "Xor",
    "GreaterOrEqual": "GreaterEqual",
    "LessOrEqual": "LessEqual",
    "Where": "Select",
}


def _directly(op: str) -> Lower:
    return lambda g, *inputs: g.op(OPERATORS[op](), *inputs)


def _folding(attrs: Operator) -> Lower:
    return lambda g, *inputs: reduce(lambda a, b: g.op(attrs, a, b), inputs)


for _name in (*_SAME_NAME, *_OTHER_NAME):
    lowers(_name)(_directly(_OTHER_NAME.get(_name, _name)))
lowers("Max")(_folding(ops.Maximum()))
lowers("Min")(_folding(ops.Minimum()))
lowers("Sum")(_folding(ops.Add()))


@lowers("Mean")
def mean(g: Writer, *parts: Operand) -> Operand:
    return g.div(reduce(g.add, parts), len(parts)) if len(parts) > 1 else parts[0]


@lowers("Reciprocal")
def reciprocal(g: Writer, x: Operand) -> Operand:
    return g.div(1, x)


@lowers("Pow")
def power(g: Writer, x: Operand, exponent: Operand) -> Operand:
    if exponent.data is not None and exponent.size == 1 and exponent.rank <= x.rank:
        if exponent.data.item() == 2:
            return g.mul(x, x)
        if exponent.data.item() == 3 and x.dtype != np.float16:
            return g.mul(g.mul(x, x), x)
    is_exact = x.dtype == exponent.dtype or x.dtype.kind == exponent.dtype.kind == "i"
    is_exact |= x.dtype in (np.float32, np.float64)
    dtype = x.dtype if is_exact else np.dtype(np.float64)
    return g.cast(g.op(ops.Pow(), g.cast(x, dtype), g.cast(exponent, dtype)), x.dtype)


@lowers("Mod")
def mod(g: Writer, a: Operand, b: Operand, *, fmod: Literal[0, 1] = 0) -> Operand:
    return g.op(ops.Mod(truncated=bool(fmod)), a, b)


@lowers("BitShift")
def bit_shift(g: Writer, a: Operand, b: Operand, *, direction: Literal["LEFT", "RIGHT"]) -> Operand:
    return g.op(ops.ShiftLeft() if direction == "LEFT" else ops.ShiftRight(), a, b)


@lowers("Expm1")
def expm1(g: Writer, x: Operand) -> Operand:
    """As tanh(x / 2) * (exp(x) + 1), where nothing cancels."""
    wide = g.widened(x)
    product = g.mul(g.op(ops.Tanh(), g.mul(wide, 0.5)), g.add(g.op(ops.Exp(), wide), 1))
    return g.cast(product, x.dtype)


@lowers("Log1p")
def log1p(g: Writer, x: Operand) -> Operand:
    """Near zero as 2 * atanh(x / (2 + x)), since 1 + x would round x away."""
    wide = g.widened(x)
    near = g.mul(g.op(ops.Atanh(), g.div(wide, g.add(wide, 2))), 2)
    far = g.op(ops.Log(), g.add(wide, 1))
    return g.cast(g.where(g.less(g.op(ops.Abs(), wide), 0.5), near, far), x.dtype)


@lowers("IsNaN")
def is_nan(g: Writer, x: Operand) -> Operand:
    return g.op(ops.NotEqual(), x, x)


@lowers("IsInf")
def is_inf(g: Writer, x: Operand, *, detect_negative: int = 1, detect_positive: int = 1) -> Operand:
    if detect_negative and detect_positive:
        return g.equal(g.op(ops.Abs(), x), math.inf)
    if detect_negative or detect_positive:
        return g.equal(x, math.inf if detect_positive else -math.inf)
    return g.full(x.shape, False, np.bool_)


# `saturate` and `round_mode` concern only 8-bit floats, which are refused by their type.
@lowers("Cast")
def cast(g: Writer, x: Operand, *, to: DType, saturate: int = 1, round_mode: str = "") -> Operand:
    return g.cast(x, to)


@lowers("CastLike")
def cast_like(
    g: Writer, x: Operand, like: Operand, *, saturate: int = 1, round_mode: str = ""
) -> Operand:
    return g.cast(x, like.dtype)


@lowers("BitCast")
def bit_cast(g: Writer, x: Operand, *, to: DType) -> Operand:
    require(to.itemsize == x.dtype.itemsize, f"{x} and {to} differ in width")
    return g.cast(x, to) if to == np.bool_ else g.op(ops.Bitcast(to), x)
