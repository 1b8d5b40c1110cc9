"""Convolutions and matrix products, against LiteRT's reference kernels."""

import struct

import numpy as np
import pytest

import opdock
from support.tflite_oracle import (
    Draw,
    Values,
    assert_agrees,
    assert_gives,
    assert_runs_as,
    litert,
    one_operator,
    seeds,
)
from support.tflite_writer import Out

TYPES = pytest.mark.parametrize("kind", ["float32", "qint8", "quint8", "qint16"])
ACTIVATIONS = ("NONE", "RELU", "RELU6", "RELU_N1_TO_1")


def parameters(draw, x, kind, shape, axis=0):
    """Constant weights with their output channels on `axis`, a bias, and a fitting output."""
    channels = shape[axis]
    reach = 4 * np.sqrt(np.prod(shape) / channels)
    if kind == "float32":
        weights, bias = draw.values(shape, low=-1, high=1), draw.values((channels,))
        return weights.constant, bias.constant, Out(kind)
    if kind == "quint8":
        weights = draw.values(shape, kind, quantization=draw.quantization(kind, 1))
    else:
        scales = draw.rng.uniform(0.004, 0.012, draw.choice(1, channels)).astype(np.float32)
        weights = Values(draw.values(shape, "int8", -127, 127).array, (scales, 0, axis))
    scales = np.float32(x.scale) * np.float32(weights.scale)
    bias = draw.values((channels,), "int64" if kind == "qint16" else "int32", -9000, 9000).array
    return weights.constant, Values(bias, (scales, 0)).constant, draw.out(kind, reach)


def geometry(draw, *, dilated=True):
    options = {"strideH": draw.integer(1, 3), "strideW": draw.integer(1, 3)}
    if dilated:
        options |= {f"dilation{axis}Factor": draw.choice(1, 1, 2) for axis in "HW"}
    activation = draw.choice(*ACTIVATIONS)
    return options | {
        "padding": draw.choice("SAME", "VALID"),
        "fusedActivationFunction": activation,
    }


def image(draw, kind, channels):
    return draw.values(
        (draw.integer(1, 2), draw.integer(7, 12), draw.integer(7, 12), channels), kind
    )


@TYPES
@seeds(8)
def test_convolution(kind, seed):
    draw = Draw(seed)
    groups, depth = draw.choice(1, 1, 2, 3), draw.choice(1, 3, 8, 17)
    x = image(draw, kind, groups * depth)
    shape = (groups * draw.integer(1, 20), *draw.shape(2, 4), depth)
    weights, bias, out = parameters(draw, x, kind, shape)
    assert_agrees("CONV_2D", [x, weights, bias], out, **geometry(draw))


@TYPES
@seeds(8)
def test_depthwise_convolution(kind, seed):
    draw = Draw(seed)
    channels, multiplier = draw.integer(1, 35), draw.choice(1, 1, 2, 3)
    x = image(draw, kind, channels)
    weights, bias, out = parameters(draw, x, kind, (1, *draw.shape(2, 4), channels * multiplier), 3)
    options = geometry(draw) | {"depthMultiplier": multiplier}
    assert_agrees("DEPTHWISE_CONV_2D", [x, weights, bias], out, **options)


@TYPES
@seeds(8)
def test_transposed_convolution(kind, seed):
    draw = Draw(seed)
    options, taps, wanted = geometry(draw, dilated=False), draw.shape(2, 4), draw.shape(2, 9)
    strides = options["strideH"], options["strideW"]
    sizes = [-(-size // stride) for size, stride in zip(wanted, strides, strict=True)]
    if options["padding"] == "VALID":
        wanted = np.add(wanted, taps) - 1
    x = draw.values((2, *sizes, draw.integer(1, 9)), kind)
    channels = draw.integer(1, 9)
    weights, bias, out = parameters(draw, x, kind, (channels, *taps, x.array.shape[3]))
    inputs = [[2, *wanted, channels], weights, x, *([bias] if draw.flag() else [])]
    assert_agrees("TRANSPOSE_CONV", inputs, out, **options)


@TYPES
@seeds(6)
def test_fully_connected(kind, seed):
    draw = Draw(seed)
    x = draw.values((*draw.shape(draw.integer(1, 3), 3), draw.integer(1, 70)), kind)
    weights, bias, out = parameters(draw, x, kind, (draw.integer(1, 40), x.array.shape[-1]))
    options = {"keepNumDims": draw.flag(), "fusedActivationFunction": draw.choice(*ACTIVATIONS)}
    assert_agrees("FULLY_CONNECTED", [x, weights, draw.choice(bias, None)], out, **options)


def test_fully_connected_flattens_its_input_and_takes_weights_at_run_time():
    draw = Draw()
    assert_agrees("FULLY_CONNECTED", [draw.values(s) for s in [(2, 3, 4), (5, 12), (5,)]])


def test_fully_connected_from_uint8_to_int16():
    draw = Draw()
    x = draw.values((3, 20), "quint8")
    weights, bias, _ = parameters(draw, x, "quint8", (6, 20))
    assert_agrees("FULLY_CONNECTED", [x, weights, bias], Out("int16", (2**-10, 0)))


@pytest.mark.parametrize("kind", ["float32", "qint8", "qint16"])
@seeds(6)
def test_batch_matmul(kind, seed):
    draw = Draw(seed)
    rows, depth, columns = draw.shape(3, 12)
    turn_a, turn_b = draw.flag(), draw.flag()
    a = draw.values(draw.choice((), (3,), (2, 1)) + (rows, depth)[:: 1 - 2 * turn_a], kind)
    b = draw.values(draw.choice((), (3,), (1, 3)) + (depth, columns)[:: 1 - 2 * turn_b], kind)
    inputs = [a, draw.choice(b, b.constant)]
    assert_agrees("BATCH_MATMUL", inputs, draw.out(kind, 40), adjointLhs=turn_a, adjointRhs=turn_b)


@pytest.mark.parametrize("turned", [False, True])
def test_a_product_with_8_bit_weights_is_the_batch_matmul_that_rules_name(turned):
    draw = Draw()
    a, b = draw.values((2, 3, 8), "qint8"), draw.values((5, 8) if turned else (8, 5), "qint8")
    product = "BATCH_MATMUL", [a, b.constant], draw.out("qint8", 40)
    assert_agrees(*product, adjointRhs=turned)
    content, _ = one_operator(*product, adjointRhs=turned)
    assert [step.op for step in opdock.load(content).plan.steps] == ["BatchMatMul"]


@pytest.mark.parametrize("side", [0, 1])
def test_batch_matmul_with_a_scale_for_each_column_of_a_constant(side):
    draw = Draw()
    stored, scales = draw.values((2, 6, 6), "int8").array, np.linspace(0.1, 0.3, 6)
    x = draw.values((2, 6, 6), "int8", quantization=(0.01, 3))
    inputs = [Values(stored, (scales, 0, 2)).constant, x][:: 1 - 2 * side]
    reals = [stored * scales, (x.array - 3.0) * 0.01][:: 1 - 2 * side]
    expected = np.rint(np.matmul(*reals) / 0.1).clip(-128, 127).astype(np.int8)
    assert_gives(expected, "BATCH_MATMUL", inputs, Out("int8", (0.1, 0)))


def test_batch_matmul_to_int32():
    draw = Draw()
    a, b = (draw.values(s, "qint8", quantization=(1.0, 0)) for s in [(2, 3, 9), (9, 4)])
    expected = a.array.astype(np.int32) @ b.array
    assert_gives(expected, "BATCH_MATMUL", [a, b], Out("int32"))


@pytest.mark.parametrize(
    ("op", "x_shape", "shape", "axis"),
    [
        ("CONV_2D", (1, 6, 6, 4), (5, 3, 3, 4), 0),
        ("DEPTHWISE_CONV_2D", (1, 6, 6, 4), (1, 3, 3, 4), 3),
        ("FULLY_CONNECTED", (3, 16), (5, 16), 0),
    ],
)
def test_hybrid_weights(op, x_shape, shape, axis):
    """LiteRT rounds the input to 8 bits first, and opdock does not."""
    draw = Draw()
    scales = draw.rng.uniform(0.004, 0.012, shape[axis])
    weights = Values(draw.values(shape, "int8", -127, 127).array, (scales, 0, axis)).constant
    inputs = [draw.values(x_shape), weights, draw.values((shape[axis],)).constant]
    assert_agrees(op, inputs, tolerance=0.02)


def test_old_hybrid_weights_are_signed_whatever_their_type_says():
    draw = Draw()
    weights = Values(draw.values((5, 16), "int8", -127, 127).array.view(np.uint8), (0.01, 0))
    assert_agrees("FULLY_CONNECTED", [draw.values((3, 16)), weights.constant], tolerance=0.02)


@pytest.mark.parametrize("op", ["CONV_3D", "CONV_3D_TRANSPOSE"])
@seeds(8)
def test_convolution_in_three_dimensions(op, seed):
    draw = Draw(seed)
    options = geometry(draw) | {
        "strideD": draw.integer(1, 3),
        "dilationDFactor": draw.integer(1, 2),
    }
    taps, large = draw.shape(3, 3), np.add(draw.shape(3, 4), 4)
    weights = draw.values((*taps, 3, 2)).constant
    if op == "CONV_3D":
        inputs = [draw.values((2, *large, 3)), weights, draw.values((2,)).constant]
    else:
        strides = [options[f"stride{axis}"] for axis in "DHW"]
        reach = (np.array(taps) - 1) * [options[f"dilation{axis}Factor"] for axis in "DHW"]
        small = -(-(large - (options["padding"] == "VALID") * reach) // strides)
        inputs = [[2, *large, 3], weights, draw.values((2, *small, 2)), draw.values((3,)).constant]
    assert_agrees(op, inputs, Out("float32"), **options)


@pytest.mark.parametrize(
    ("padding", "taps", "size"), [(1, 2, 10), (1, 4, 10), (1, 3, 9), (2, 3, 11)]
)
def test_mediapipe_transposed_convolution(padding, taps, size):
    """Only LiteRT's XNNPACK delegate has it, and that goes by the declared shape."""
    draw = Draw()
    x, weights = draw.values((1, 5, 5, 3)), draw.values((2, taps, taps, 3))
    content, fed = one_operator(
        "Convolution2DTransposeBias",
        [x, weights.constant, draw.values((2,)).constant],
        Out(shape=(1, size, size, 2)),
        custom=struct.pack("<3i", padding, 2, 2),
    )
    assert_runs_as(content, [fed], [litert(content, "AUTO")(*fed)])
