"""Conversions, tables, functions of two 8-bit tensors and reductions, against cpu."""

import numpy as np
import pytest

from opdock import ops
from opdock_neon import _native
from support.arrays import noise
from support.native import run_kernel
from support.neon_graphs import SAME
from support.quantized_graphs import check_quantized, conv, quantized, steps_of, stored

pytest.importorskip("opdock_cpu")

CLAMP = ops.Activation(-0.5, 1.5)
both_types = pytest.mark.parametrize("dtype", [np.int8, np.uint8])


def check(attrs, *inputs, scale=0.031, slack=1):
    def build(graph, *operands):
        steps = steps_of(inputs[0].dtype, scale, 90) if scale else operands[0].quantization
        return graph.add(attrs, *operands, quantization=steps)

    return check_quantized(build, inputs, slack=slack)


@both_types
@pytest.mark.parametrize("size", [1, 7, 64, 301])
def test_conversions_are_exact(isa, dtype, size):
    def build(g, x):
        y = quantized(g, x, dtype, 0.25)
        return y, g.add(ops.Dequantize(), y)

    special = np.float32([np.nan, np.inf, -np.inf, 1e30, 0.125, 0.375, -0.125])
    check_quantized(build, [np.concatenate([special, noise(size) * 20])[:size]], slack=0)


@both_types
@pytest.mark.parametrize("size", [3, 256, 277])
def test_every_entry_of_a_table(isa, dtype, size):
    x = np.arange(size).astype(np.uint8).view(dtype)
    assert check(ops.Neg(), x, slack=0) == ["look_up"]


@pytest.mark.parametrize(
    "attrs",
    [ops.HardSwish(), ops.Sigmoid(), ops.Tanh(), ops.LeakyRelu(0.2), ops.Elu(), ops.Cos()],
    ids=str,
)
def test_functions_of_one_byte(attrs):
    check(attrs, stored(np.int8, 2, 500), scale=0.01)


@both_types
def test_a_value_less_itself_is_zero_at_any_scale(isa, dtype):
    def build(g, x):
        return g.add(ops.Sub(), x, x, quantization=steps_of(dtype, 1e-9))

    check_quantized(build, [stored(dtype, 300)], slack=0)


def test_tables_are_composed():
    def build(g, x):
        y = g.add(ops.Tanh(), x, quantization=steps_of(np.uint8, 1 / 128))
        return quantized(g, y, np.int8, 0.01)

    assert check_quantized(build, [stored(np.uint8, 300)]) == ["look_up"]


@both_types
@pytest.mark.parametrize("attrs", [ops.Add(CLAMP), ops.Sub(), ops.Mul(CLAMP)], ids=str)
@pytest.mark.parametrize(
    "shapes",
    [
        ((5, 67), (5, 67)),
        ((2, 3, 5, 24), (2, 1, 1, 24)),
        ((4, 1), (3, 1, 70)),
        ((2, 1, 7), (2, 301, 7)),
        ((45, 72), (72,)),
    ],
)
def test_arithmetic_broadcasts(isa, dtype, attrs, shapes):
    a, b = (stored(dtype, *shape) for shape in shapes)
    check(attrs, a, b[..., ::-1].copy())


@pytest.mark.parametrize(
    "attrs",
    [ops.Div(), ops.Maximum(), ops.Minimum(), ops.PRelu(), ops.SquaredDifference()],
    ids=str,
)
def test_other_functions_of_two(attrs):
    check(attrs, stored(np.int8, 9, 70), stored(np.int8, 70))


@both_types
@pytest.mark.parametrize("channels", [3, 64, 83])
def test_pooling_and_resizing(isa, dtype, channels):
    x = stored(dtype, 2, 5, 6, channels)
    check(ops.AveragePool2D((3, 3), strides=(2, 1), pads=SAME, activation=CLAMP), x, scale=None)
    check(ops.MaxPool2D((2, 3), pads=SAME, activation=CLAMP), x, scale=None, slack=0)
    check(ops.Mean((1, 2)), x, scale=0.007)
    check(ops.Resize((9, 11), coordinates="half_pixel"), x, scale=None)


@pytest.mark.parametrize(
    "attrs", [ops.Mean((3,)), ops.Mean((0, 2)), ops.Sum((1,)), ops.Softmax(3)], ids=str
)
def test_reductions_and_softmax(attrs):
    check(attrs, stored(np.int8, 2, 5, 6, 9), scale=1 / 256 if attrs == ops.Softmax(3) else 0.031)


@both_types
@pytest.mark.parametrize("kind", [ops.ReduceMax, ops.ReduceMin])
@pytest.mark.parametrize("axes", [(1,), (3,), (1, 2), (0, 2), (0, 2, 3), (1, 3)], ids=str)
def test_extremes_are_exact(dtype, kind, axes):
    for channels in 1, 3, 9, 15, 16, 17, 40:
        check(kind(axes), stored(dtype, 2, 5, 6, channels), scale=None, slack=0)


@both_types
@pytest.mark.parametrize(("length", "channels"), [(16, 1), (37, 1), (13, 3), (9, 4), (5, 7)])
def test_an_extreme_is_found_in_any_place(dtype, length, channels):
    places = np.eye(length * channels, dtype=dtype).reshape(-1, length, channels)
    check(ops.ReduceMax((1,)), places, scale=None, slack=0)
    check(ops.ReduceMin((1,)), 1 - places, scale=None, slack=0)


@pytest.mark.parametrize("scale", [1e-6, 0.005, 0.009, 40])
def test_sums_at_any_ratio_of_scales(isa, scale):
    a, b = np.meshgrid(*[np.arange(0, 256, 3, dtype=np.uint8)] * 2)
    check(ops.Sub(), a, b, scale=scale)


def test_products_of_two_variable_matrices():
    check(ops.BatchMatMul(True, True), stored(np.int8, 2, 7, 5), stored(np.int8, 6, 7), scale=0.2)


def test_a_cast_that_only_drops_the_scale_moves_nothing():
    def build(g, x):
        return g.add(ops.Bitcast(np.uint8), g.add(ops.Neg(), x, quantization=x.quantization))

    assert check_quantized(build, [stored(np.int8, 9)], slack=0) == ["look_up"]


@both_types
@pytest.mark.parametrize("attrs", [ops.ArgMax(2), ops.ArgMin(2)], ids=str)
@pytest.mark.parametrize("shape", [(3, 9, 2), (7, 99, 21), (2, 50, 256)])
def test_the_position_of_the_first_extreme(dtype, attrs, shape):
    check_quantized(lambda g, x: g.add(attrs, x), [stored(dtype, *shape) >> 1 << 1], slack=0)


@both_types
def test_tensors_between_kernels_may_change_their_sign(isa, dtype):
    def build(g, x):
        steps = x.quantization
        y = g.add(ops.MaxPool2D((2, 2), activation=CLAMP), x)
        y = g.add(ops.Sub(), g.add(ops.Neg(), y, quantization=steps), y, quantization=steps)
        moved = g.add(ops.Transpose((0, 2, 1, 3)), g.add(ops.Abs(), y, quantization=steps))
        return conv(g, y, 9), moved, g.add(ops.Dequantize(), y)

    check_quantized(build, [stored(dtype, 1, 6, 7, 16)])


@pytest.mark.parametrize("op", [_native.BinaryOp.add, _native.BinaryOp.subtract])
@pytest.mark.parametrize("scale", [0.02, 0.04, 0.1, 0.7, 1.9, 3.9])
def test_a_sum_is_the_same_whatever_the_signs(float_isa, op, scale):
    """NEON has a way of its own for signed bytes."""
    a, b = np.uint8(np.meshgrid(np.arange(256), np.arange(0, 256, 5)))

    def added(least):
        steps = (scale, 0), (scale * 0.9, 255), (1, 250 if scale < 0.1 else 90)
        encodings = (
            _native.Encoding(step, least + zero, least < 0, least + 2, least + 254)
            for step, zero in steps
        )
        kernel = _native.quantized_binary(op, a.shape, b.shape, 1, *encodings)
        flip = np.uint8(-least)
        return run_kernel(kernel, [a ^ flip, b ^ flip], a.shape, np.uint8) ^ flip

    np.testing.assert_array_equal(added(-128), added(0))
