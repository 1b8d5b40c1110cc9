"""Functions of one element or of two, and changes of type."""

from functools import reduce

import numpy as np

from opdock import ops
from opdock.errors import UnsupportedError
from opdock.formats.tflite.lowering.curves import curve
from opdock.formats.tflite.lowering.table import BUILTINS, Lower, builtin
from opdock.formats.tflite.lowering.writer import TfliteWriter
from opdock.ir import Operand
from opdock.ops.binary import Arithmetic
from opdock.ops.catalog import OPERATORS
from opdock.ops.checks import require

_UNARY = {
    "ABS": "Abs",
    "CEIL": "Ceil",
    "COMPLEX_ABS": "Abs",
    "COS": "Cos",
    "ELU": "Elu",
    "EXP": "Exp",
    "FLOOR": "Floor",
    "HARD_SWISH": "HardSwish",
    "IMAG": "Imag",
    "LOGICAL_NOT": "Not",
    "LOGISTIC": "Sigmoid",
    "NEG": "Neg",
    "REAL": "Real",
    "RELU": "Relu",
    "ROUND": "Round",
    "RSQRT": "Rsqrt",
    "SIGN": "Sign",
    "SIN": "Sin",
    "SQRT": "Sqrt",
    "TANH": "Tanh",
}

_CLAMPS = {"RELU6": (0, 6), "RELU_0_TO_1": (0, 1), "RELU_N1_TO_1": (-1, 1)}

_BINARY = {
    "ATAN2": "Atan2",
    "BITWISE_XOR": "Xor",
    "FLOOR_DIV": "FloorDiv",
    "FLOOR_MOD": "Mod",
    "LOGICAL_AND": "And",
    "LOGICAL_OR": "Or",
    "POW": "Pow",
    "SQUARED_DIFFERENCE": "SquaredDifference",
}

_COMPARISONS = {
    "EQUAL": "Equal",
    "GREATER": "Greater",
    "GREATER_EQUAL": "GreaterEqual",
    "LESS": "Less",
    "LESS_EQUAL": "LessEqual",
    "NOT_EQUAL": "NotEqual",
}

# By the ends of the names of StableHLO's directions.
_DIRECTIONS = {
    "EQ": "EQUAL",
    "GE": "GREATER_EQUAL",
    "GT": "GREATER",
    "LE": "LESS_EQUAL",
    "LT": "LESS",
    "NE": "NOT_EQUAL",
}

# StableHLO's operators that have no options, and the builtins that they are the same as.
_STABLEHLO = {
    "ABS": "ABS",
    "AND": "LOGICAL_AND",
    "CONVERT": "CAST",
    "COSINE": "COS",
    "DIVIDE": "DIV",
    "EXPONENTIAL": "EXP",
    "FLOOR": "FLOOR",
    "LOG": "LOG",
    "LOGISTIC": "LOGISTIC",
    "MAXIMUM": "MAXIMUM",
    "MINIMUM": "MINIMUM",
    "NEGATE": "NEG",
    "OR": "LOGICAL_OR",
    "POWER": "POW",
    "RSQRT": "RSQRT",
    "SELECT": "SELECT_V2",
    "SUBTRACT": "SUB",
    "TANH": "TANH",
}


def _unary(op: str, *attributes: object) -> Lower:
    return lambda g, x: curve(g, OPERATORS[op](*attributes), x)


def _binary(op: str, **attributes: object) -> Lower:
    return lambda g, a, b: g.emit(OPERATORS[op](**attributes), a, b)


def _comparison(op: str) -> Lower:
    return lambda g, a, b: g.op(OPERATORS[op](), a, b)


def _arithmetic(kind: type[Arithmetic]) -> Lower:
    return lambda g, a, b: g.activated(lambda clamp: g.emit(kind(clamp), a, b))


for _name, _op in _UNARY.items():
    builtin(_name)(_unary(_op))
for _name, _bounds in _CLAMPS.items():
    builtin(_name)(_unary("Clip", *_bounds))
for _name, _op in _BINARY.items():
    builtin(_name)(_binary(_op))
for _name, _op in _COMPARISONS.items():
    builtin(_name)(_comparison(_op))
builtin("STABLEHLO_REMAINDER")(_binary("Mod", truncated=True))
builtin("STABLEHLO_SHIFT_LEFT")(_binary("ShiftLeft"))
for _kind in (ops.Add, ops.Sub, ops.Mul, ops.Div):
    builtin(_kind.__name__.upper(), f"{_kind.__name__}Options")(_arithmetic(_kind))


@builtin("MAXIMUM")
def maximum(g: TfliteWriter, a: Operand, b: Operand) -> Operand:
    return g.op(ops.Maximum(), g.like_output(a), g.like_output(b))


@builtin("MINIMUM")
def minimum(g: TfliteWriter, a: Operand, b: Operand) -> Operand:
    return g.op(ops.Minimum(), g.like_output(a), g.like_output(b))


@builtin("LOG")
def log(g: TfliteWriter, x: Operand) -> Operand:
    """In 8 bits, the logarithm of a negative value is the least value, as that of zero is."""
    if x.quantization and x.dtype == np.int8 and x.quantization.zero_points.max() > -128:
        x = g.op(ops.Relu(), x)
    return curve(g, ops.Log(), x)


@builtin("RIGHT_SHIFT")
def right_shift(g: TfliteWriter, x: Operand, count: Operand) -> Operand:
    """The count is held within the width of the type."""
    most = 8 * x.dtype.itemsize - 1
    if count.data is None or not np.array_equal(count.data, count.data.clip(0, most)):
        count = g.op(ops.Clip(0, most), count)
    return g.emit(ops.ShiftRight(), x, count)


@builtin("PRELU")
def prelu(g: TfliteWriter, x: Operand, slopes: Operand) -> Operand:
    if x.quantization and slopes.quantization and x.dtype != slopes.dtype:  # 16 bits and 8
        return g.stored(g.op(ops.PRelu(), g.dequantized(x), g.dequantized(slopes)))
    return g.emit(ops.PRelu(), x, slopes)


@builtin("LEAKY_RELU", "LeakyReluOptions")
def leaky_relu(g: TfliteWriter, x: Operand) -> Operand:
    return g.emit(ops.LeakyRelu(g.options.alpha), x)


@builtin("GELU", "GeluOptions")
def gelu(g: TfliteWriter, x: Operand) -> Operand:
    return curve(g, ops.Gelu(g.options.approximate), x)


@builtin("SQUARE")
def square(g: TfliteWriter, x: Operand) -> Operand:
    return g.emit(ops.Mul(), x, x)


@builtin("ADD_N")
def add_n(g: TfliteWriter, first: Operand, *others: Operand) -> Operand:
    terms = map(g.dequantized, (first, *others))
    return g.stored(reduce(g.add, terms))


@builtin("SELECT_V2")
def select_v2(g: TfliteWriter, condition: Operand, a: Operand, b: Operand) -> Operand:
    a, b = (g.like_output(x) for x in (a, b))
    return g.where(condition, a, b)


@builtin("SELECT")
def select(g: TfliteWriter, condition: Operand, a: Operand, b: Operand) -> Operand:
    """A vector as the condition picks whole rows."""
    if condition.rank == 1 and a.rank > 1:
        condition = g.reshape(condition, condition.shape + (1,) * (a.rank - 1))
    return select_v2(g, condition, a, b)


@builtin("STABLEHLO_ADD")
def stablehlo_add(g: TfliteWriter, a: Operand, b: Operand) -> Operand:
    return g.emit(ops.Or() if a.dtype.kind == "b" else ops.Add(), a, b)


@builtin("STABLEHLO_MULTIPLY")
def stablehlo_multiply(g: TfliteWriter, a: Operand, b: Operand) -> Operand:
    return g.emit(ops.And() if a.dtype.kind == "b" else ops.Mul(), a, b)


@builtin("STABLEHLO_COMPARE", "StablehloCompareOptions")
def compare(g: TfliteWriter, a: Operand, b: Operand) -> Operand:
    if g.options.compare_type.endswith("TOTAL_ORDER"):
        raise UnsupportedError("a comparison by the total order of floats is not supported")
    return g.op(OPERATORS[_COMPARISONS[_DIRECTIONS[g.options.comparison_direction[-2:]]]](), a, b)


@builtin("STABLEHLO_CLAMP")
def clamp(g: TfliteWriter, low: Operand, x: Operand, high: Operand) -> Operand:
    return g.emit(ops.Minimum(), g.emit(ops.Maximum(), x, low), high)


@builtin("BUCKETIZE", "BucketizeOptions")
def bucketize(g: TfliteWriter, x: Operand) -> Operand:
    """How many boundaries each value is not below."""
    require(g.options.boundaries.size, "the boundaries are missing")
    values = g.reshape(x, (x.size, 1))
    values = values if x.dtype == np.float64 else g.cast(values, np.float32)
    boundaries = g.constant(g.options.boundaries, values.dtype)
    is_past = g.op(ops.Not(), g.less(values, boundaries))
    return g.reshape(g.op(ops.Sum((1,)), g.cast(is_past, np.int32)), x.shape)


@builtin("FAKE_QUANT", "FakeQuantOptions")
def fake_quant(g: TfliteWriter, x: Operand) -> Operand:
    """Rounds to a grid that spans the range, moved so that zero is on it."""
    options = g.options
    require(2 <= options.num_bits <= 16, f"{options.num_bits} bits are not from 2 to 16")
    require(0 < options.max - options.min < 1e38, "the range must be finite and not empty")
    steps = (1 << options.num_bits) - 1 - options.narrow_range
    scale = np.float32(options.max - options.min) / np.float32(steps)
    require(scale > 1e-38, "the range is too narrow")
    with np.errstate(over="ignore"):
        zero = int(float(np.clip(-np.float32(options.min) / scale, 0, steps)) + 0.5)
    low, high = float(-zero * scale), float((steps - zero) * scale)
    x = g.sub(g.op(ops.Clip(low, high), x), low)
    x = g.mul(x, float(1 / scale))
    x = g.op(ops.Floor(), g.add(x, 0.5))
    x = g.mul(x, float(scale))
    return g.add(x, low)


@builtin("BITCAST")
def bitcast(g: TfliteWriter, x: Operand) -> Operand:
    return g.op(ops.Bitcast(g.output.dtype, g.output.quantization), x)


@builtin("CAST")
def cast(g: TfliteWriter, x: Operand) -> Operand:
    return g.cast(x, g.output.dtype)


@builtin("QUANTIZE")
def quantize(g: TfliteWriter, x: Operand) -> Operand:
    require(g.output.quantization, f"the output {g.output.name!r} has no quantization")
    return g.stored(x)


@builtin("DEQUANTIZE")
def dequantize(g: TfliteWriter, x: Operand) -> Operand:
    if x.dtype == np.float32:  # a constant of a type that is widened as it is read
        return x
    return g.stored(g.op(ops.Dequantize(), x))


@builtin("DENSIFY")
def densify(g: TfliteWriter, x: Operand) -> Operand:
    """Sparse constants are made dense as they are read."""
    return x


for _name, _same in _STABLEHLO.items():
    BUILTINS[f"STABLEHLO_{_name}"] = BUILTINS[_same]
