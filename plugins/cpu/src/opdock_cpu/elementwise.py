"""Functions of one, two or three elements."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from opdock import InputError, Node, ops
from opdock_cpu.formulas import Array, clip, on_real, on_stored


def _erf(x: Array) -> Array:
    return np.asarray(np.frompyfunc(math.erf, 1, 1)(x), x.dtype)  # NumPy has none of its own


def _nonzero(divisor: Array) -> Array:
    if divisor.dtype.kind in "iu" and not divisor.all():
        raise InputError("an integer is divided by zero")
    return divisor


def _divide(a: Array, b: Array) -> Any:
    if a.dtype.kind not in "iu":
        return a / b
    return (a - np.fmod(a, _nonzero(b))) // b


def _power(a: Array, b: Array) -> Any:
    if b.dtype.kind == "i" and (b < 0).any():
        raise InputError("an integer is raised to a negative power")
    return np.power(a, b)


def _floor_divide(a: Array, b: Array) -> Any:
    # For floats the formats round the quotient first, which numpy.floor_divide does not.
    return a // _nonzero(b) if a.dtype.kind in "iu" else np.floor(a / b)


_FORMULAS: dict[str, Callable[..., Any]] = {
    "Abs": np.abs,
    "Acos": np.arccos,
    "Acosh": np.arccosh,
    "Add": np.add,
    "And": np.bitwise_and,
    "Asin": np.arcsin,
    "Asinh": np.arcsinh,
    "Atan": np.arctan,
    "Atan2": np.arctan2,
    "Atanh": np.arctanh,
    "Ceil": np.ceil,
    "Cos": np.cos,
    "Cosh": np.cosh,
    "Div": _divide,
    "Equal": np.equal,
    "Erf": _erf,
    "Exp": np.exp,
    "Floor": np.floor,
    "FloorDiv": _floor_divide,
    "Greater": np.greater,
    "GreaterEqual": np.greater_equal,
    "HardSwish": lambda x: x * clip(x + 3, 0, 6) / 6,
    "Imag": np.imag,
    "Less": np.less,
    "LessEqual": np.less_equal,
    "Log": np.log,
    "Maximum": np.maximum,
    "Minimum": np.minimum,
    "Mul": np.multiply,
    "Neg": np.negative,
    "Not": np.invert,
    "NotEqual": np.not_equal,
    "Or": np.bitwise_or,
    "PRelu": lambda x, slope: np.where(x > 0, x, x * slope),
    "Pow": _power,
    "Real": np.real,
    "Relu": lambda x: clip(x, 0, math.inf),
    "Round": np.rint,
    "Rsqrt": lambda x: 1 / np.sqrt(x),
    "ShiftLeft": np.left_shift,
    "ShiftRight": np.right_shift,
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Sign": np.sign,
    "Sin": np.sin,
    "Sinh": np.sinh,
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Sqrt": np.sqrt,
    "SquaredDifference": lambda a, b: np.square(a - b),
    "Sub": np.subtract,
    "Tan": np.tan,
    "Tanh": np.tanh,
    "Xor": np.bitwise_xor,
}


@on_real(*_FORMULAS)
def without_attributes(node: Node[Any], *arrays: Array) -> Any:
    return _FORMULAS[node.op](*arrays)


@on_real("Clip")
def clip_to_bounds(node: Node[ops.Clip], x: Array) -> Array:
    return clip(x, node.attrs.low, node.attrs.high)


@on_real("LeakyRelu")
def leaky_relu(node: Node[ops.LeakyRelu], x: Array) -> Array:
    return np.where(x > 0, x, x * node.attrs.alpha)


@on_real("Elu")
def elu(node: Node[ops.Elu], x: Array) -> Array:
    return np.where(x > 0, x, node.attrs.alpha * np.expm1(x))


@on_real("Gelu")
def gelu(node: Node[ops.Gelu], x: Array) -> Any:
    if node.attrs.approximate:
        return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    return x / 2 * (1 + _erf(x / math.sqrt(2)))


@on_real("Mod")
def mod(node: Node[ops.Mod], a: Array, b: Array) -> Any:
    return (np.fmod if node.attrs.truncated else np.mod)(a, _nonzero(b))


@on_stored("Select")
def select(node: Node[ops.Select], condition: Array, a: Array, b: Array) -> Array:
    return np.where(condition, a, b)
