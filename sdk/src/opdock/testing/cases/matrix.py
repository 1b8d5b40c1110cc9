"""Matrix products."""

import math
from collections.abc import Sequence

import numpy as np

from opdock import ops
from opdock.ir import Operand, Shape
from opdock.testing.cases.catalog import cases_of
from opdock.testing.cases.sketch import Sketch
from opdock.testing.cases.values import REALS, Values
from opdock.testing.cases.weights import RESULT, bias_for, layer, weights_for

_ROWS = ((1,), (1,), (), (2,), (7,), (17,), (2, 3), (2, 3, 5), (1, 2, 3, 2), (0,))

# Outer axes of the two sides: alike, on one side only, and broadcast both ways.
_BATCHES = (
    *(((), ()), ((2,), (2,)), ((3,), ()), ((), (2,)), ((1,), (3,))),
    *(((2, 3), (2, 3)), ((2, 1), (1, 3)), ((0,), (1,))),
)

# Rows, depth and outputs.
_REAL_LAYERS = (
    ((1,), 160, 1001),
    ((1,), 1280, 131),
    ((2,), 24, 8209),
    ((1,), 25_088, 10),
    ((3,), 70_001, 3),
    ((1, 77), 384, 291),
    ((291,), 72, 523),
    ((70_001,), 4, 2),
    ((64,), 256, 512),
)
# Outer axes, rows, depth and columns: the products of attention, and larger matrices.
_REAL_PRODUCTS = (
    ((1, 12), 77, 64, 77),
    ((2, 4), 131, 131, 32),
    ((1, 9), 1, 64, 1100),
    ((300,), 3, 8, 5),
    ((), 291, 72, 523),
    ((), 9, 4611, 17),
    ((1, 4), 128, 64, 128),
)


def layer_sizes(case: Sketch) -> tuple[Shape, int, int]:
    """The outer axes, the depth and the outputs of a fully connected layer."""
    if real := case.real_size(_REAL_LAYERS):
        return real
    return case.pick("rows", _ROWS), case.long_size("depth", most=1031), case.long_size("outputs")


@cases_of("FullyConnected", types=REALS, count=48)
def fully_connected(case: Sketch) -> Sequence[Operand]:
    rows, depth, outputs = layer_sizes(case)
    *operands, result = layer(case, (*rows, depth), (outputs, depth))
    return case.add(ops.FullyConnected(case.activation()), *operands, quantization=result)


def on_its_steps(case: Sketch, shape: Shape) -> Operand:
    """Values that lie on the steps which dynamic quantization gives them, so no tie is rounded."""
    low = case.pick("least step", (-128, -40, 0, -255))
    steps = case.random.integers(low, low + 255, shape, endpoint=True)
    if steps.size:
        steps.flat[0], steps.flat[-1] = low, low + 255
    return case.given("x", (steps * case.pick("step", (0.0078125, 0.03, 0.0))).astype(np.float32))


@cases_of("DynamicFullyConnected", types=("float32",), count=32)
def dynamic_fully_connected(case: Sketch) -> Sequence[Operand]:
    rows, depth, outputs = layer_sizes(case)
    x = on_its_steps(case, (*rows, depth))
    weights = weights_for(case, "weights", (outputs, depth), types=("qint8", "quint8"))
    bias = bias_for(case, "bias", x, weights, None)
    return case.add(ops.DynamicFullyConnected(case.activation()), x, weights, bias)


@cases_of("BatchMatMul", types=REALS, count=48)
def batch_matmul(case: Sketch) -> Sequence[Operand]:
    attrs = ops.BatchMatMul(case.flag("transpose a"), case.flag("transpose b"))
    if real := case.real_size(_REAL_PRODUCTS):
        a_batch, rows, depth, columns = real
        b_batch = a_batch
    else:
        rows, depth, columns = (case.long_size(n, most=67) for n in ("rows", "depth", "columns"))
        a_batch, b_batch = case.pick("batches", _BATCHES)
    if not real and case.flag("one operand twice", one_in=8):  # a Gram matrix
        x = case.tensor("x", (*a_batch, rows, depth), Values(-1, 1, ()))
        attrs = ops.BatchMatMul(attrs.transpose_a, not attrs.transpose_a)
        return case.add(attrs, x, x, quantization=case.quantization("result", RESULT))
    a_matrix = (depth, rows) if attrs.transpose_a else (rows, depth)
    b_matrix = (columns, depth) if attrs.transpose_b else (depth, columns)
    constant, reach = case.pick("constant", (None, None, "b", "a")), math.sqrt(3 / depth)
    a = case.tensor("a", (*a_batch, *a_matrix), constant=constant == "a")
    b_values = Values(-reach, reach, ("bounds",))
    b = case.tensor("b", (*b_batch, *b_matrix), b_values, constant=constant == "b")
    return case.add(attrs, a, b, quantization=case.quantization("result", RESULT))
