"""Integer products against cpu, with sizes on both sides of every tile, panel and block."""

import numpy as np
import pytest

import opdock
from opdock import Quantization, ops
from opdock.testing import load_graph
from support.arrays import noise
from support.native import convolve
from support.neon_graphs import SAME
from support.quantized_graphs import check_quantized, conv, quantized, steps_of, stored, weighted

pytest.importorskip("opdock_cpu")

CLAMP = ops.Activation(-0.5, 1.5)
both_types = pytest.mark.parametrize("dtype", [np.int8, np.uint8])


def check(dtype, shape, *arguments, **options):
    return check_quantized(lambda g, x: conv(g, x, *arguments, **options), [stored(dtype, *shape)])


def check_depthwise(dtype, shape, size=(3, 3), **options):
    return check(dtype, shape, shape[3], size, ops.DepthwiseConv2D, **options)


@pytest.mark.parametrize("vectors", [1, 2, 3, 4, 5])
def test_every_tile_of_the_product(integer_lanes, vectors):
    for pixels in [*range(1, 10), 23]:
        dtype = np.int8 if pixels % 3 else np.uint8
        check(dtype, (1, 1, pixels, 4 * pixels - pixels % 5), vectors * integer_lanes - pixels % 4)


@both_types
@pytest.mark.parametrize(
    ("shape", "outputs", "size", "options"),
    [
        ((2, 9, 11, 3), 32, (3, 3), {"strides": (2, 2), "pads": SAME, "activation": CLAMP}),
        ((1, 20, 9, 1), 8, (10, 4), {"strides": (2, 2), "pads": ((4, 5), (1, 1))}),
        ((2, 8, 12, 3), 2, (3, 3), {"strides": (2, 2), "pads": SAME}),
        ((1, 7, 7, 4), 20, (1, 1), {"strides": (3, 3)}),
        ((1, 9, 9, 5), 6, (3, 3), {"dilations": (2, 2), "pads": ((2, 2), (2, 2))}),
        ((1, 5, 6, 6), 9, (3, 2), {"groups": 3, "pads": SAME}),
        ((1, 2, 2, 2), 3, (1, 1), {"pads": ((3, 3), (3, 3))}),
        ((1, 12, 40, 48), 4, (3, 1), {"pads": SAME}),
        ((1, 23, 23, 70), 70, (1, 1), {}),
        ((1, 3, 3, 520), 270, (1, 1), {}),
    ],
)
def test_windows_groups_and_blocks(isa, dtype, shape, outputs, size, options):
    assert check(dtype, shape, outputs, size, **options) == ["quantized_conv"]


@pytest.mark.parametrize("zero", [0, 128, 255])
def test_weights_around_any_zero_point(isa, zero):
    check(np.uint8, (1, 5, 5, 19), 18, (2, 2), zero=zero)
    check_depthwise(np.uint8, (1, 5, 5, 19), zero=zero, pads=SAME)


@pytest.mark.parametrize("kind", [ops.Conv2D, ops.TransposeConv2D])
def test_a_zero_point_for_each_channel(isa, kind):
    """With so few channels, filters are repeated for pairs of pixels or for phases."""

    def build(g, x):
        steps = Quantization([0.001, 0.002], [100, 170], 0)
        weights = g.constant(stored(np.uint8, 2, 4, 4, 3), quantization=steps)
        return g.add(kind(strides=(2, 2)), x, weights, quantization=steps_of(np.uint8, 0.05))

    check_quantized(build, [stored(np.uint8, 1, 6, 10, 3)])


def test_unsigned_values_with_signed_weights(isa):
    def build(g, x):
        return weighted(g, ops.Conv2D(), x, (18, 2, 2, 19), dtype=np.int8)

    check_quantized(build, [stored(np.uint8, 1, 5, 5, 19)])


@pytest.mark.parametrize("least", [-128, -127])
def test_the_largest_products_do_not_saturate(isa, least):
    def build(g, x):
        weights = np.repeat(np.int8([[least], [127]]), 64, 1)
        constant = g.constant(weights, quantization=Quantization(0.01))
        return g.add(ops.FullyConnected(), x, constant, quantization=Quantization(2.5))

    check_quantized(build, [np.repeat(np.int8([[-128], [127]]), 64, 1)], slack=0)


@pytest.mark.parametrize(("dtype", "zero", "groups"), [(np.int8, 0, 2), (np.uint8, 120, 1)])
@pytest.mark.parametrize("pixels", [1, 11])
def test_a_few_large_pairs_among_small_weights_do_not_saturate(isa, dtype, zero, groups, pixels):
    """AVX2 multiplies such weights as bytes, and repeats the steps that have those pairs."""
    weights = (noise(42, 2, 1, 302) * 8).astype(int)
    least, most = np.iinfo(dtype).min - zero + 1, np.iinfo(dtype).max - zero
    for channel, pair in {0: [most] * 2, 17: [least] * 2, 20: [64, 65], 41: [-64, -64]}.items():
        weights[channel, 1, 0, 300:] = weights[channel, 0, 0, 2 * channel :][:2] = pair

    def build(g, x):
        filters = g.constant(weights + zero, dtype, Quantization(1, zero))
        return g.add(ops.DynamicConv2D(groups=groups), x, filters)

    x = np.where(noise(1, 2, pixels, 302 * groups) > -1, np.float32(255), np.float32(0))
    (y,) = load_graph(build, [x], ["neon"]).run(x).values()
    np.testing.assert_array_equal(y, convolve(x, weights, 1, 1, 0))


@both_types
@pytest.mark.parametrize("kind", [ops.Conv2D, ops.DepthwiseConv2D])
@pytest.mark.parametrize(
    ("largest_sum", "largest_result"),
    [(2**22 - 1, 100), (2**22 + 99, 100), (2**22 - 1, 31000), (2**20, 40000), (2**29, 2**25)],
)
def test_sums_and_results_of_any_size(isa, dtype, kind, largest_sum, largest_result):
    """NEON has shortcuts for sums of 23 bits and for results of 16."""

    def build(g, x):
        depth, steps = 8 if kind is ops.Conv2D else 1, Quantization(0.5)
        signs = np.int8([1, -1] * 4)
        weights = g.constant(np.tile(signs, (depth, 3, 3, 1)).T.copy(), quantization=steps)
        biases = signs.astype(np.int32) * (largest_sum - 255 * 9 * depth)
        bias = g.constant(biases, quantization=Quantization(0.5))
        result = steps_of(dtype, 0.5 * largest_sum / largest_result, 128)
        return g.add(kind(), x, weights, bias, quantization=result)

    greatest = np.full((1, 3, 5, 8), np.iinfo(dtype).max, dtype)
    check_quantized(build, [greatest], slack=0, steps=steps_of(dtype, 1, 0))


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("size", [3, 4, 5])
def test_depthwise_channels_and_widths(integer_lanes, size, stride):
    for width, vectors in enumerate([0.5, 1, 2, 3, 4, 5, 9, 2.25, 4.75], start=1):
        shape = (1, 2 + width % 4, 2 * width - 1, int(vectors * integer_lanes))
        pads = ((size // 2, size // 2),) * 2
        check_depthwise(np.int8, shape, (size, size), strides=(stride, stride), pads=pads)


@both_types
@pytest.mark.parametrize(
    ("shape", "size", "options"),
    [
        ((2, 8, 8, 24), (3, 3), {"strides": (2, 2), "pads": ((0, 1), (0, 1)), "activation": CLAMP}),
        ((1, 9, 30, 8), (3, 3), {}),
        ((1, 9, 9, 72), (5, 5), {"pads": ((2, 2), (2, 2))}),
        ((1, 11, 12, 40), (5, 5), {"strides": (2, 2), "pads": ((1, 2), (1, 2))}),
        ((1, 9, 10, 5), (3, 3), {"dilations": (2, 3), "pads": ((2, 2), (3, 3))}),
        ((2, 11, 9, 56), (3, 3), {"dilations": (2, 4), "pads": ((2, 2), (5, 3))}),
        ((1, 2, 1, 16), (5, 5), {"dilations": (1, 3), "pads": ((3, 3), (8, 9))}),
        ((1, 13, 6, 100), (3, 3), {"strides": (3, 2), "pads": ((4, 0), (5, 6))}),
        ((1, 12, 5, 17), (9, 1), {"strides": (3, 1)}),
        ((1, 3, 4, 3), (1, 2), {"strides": (2, 3), "pads": ((4, 4), (5, 5))}),
        ((1, 12, 90, 70), (3, 3), {"pads": SAME}),
    ],
)
def test_depthwise_windows(isa, dtype, shape, size, options):
    check_depthwise(dtype, shape, size, **options)


def test_common_windows_slide(isa):
    common = "quantized_depthwise" if isa in ("portable", "avx512") else "sliding_depthwise"
    assert check_depthwise(np.int8, (1, 4, 4, 8)) == [common]
    assert check_depthwise(np.int8, (1, 4, 4, 8), (2, 3)) == ["quantized_depthwise"]


@pytest.mark.parametrize(("channels", "kernels"), [(1, 1), (3, 2)])
def test_a_depth_multiplier(channels, kernels):
    names = check(np.int8, (1, 6, 7, channels), 8 * channels, (3, 3), ops.DepthwiseConv2D)
    assert len(names) == kernels


@both_types
@pytest.mark.parametrize(
    ("size", "strides"), [((2, 2), (2, 2)), ((3, 4), (2, 3)), ((2, 2), (3, 3))]
)
def test_transposed_convolution(dtype, size, strides):
    check(dtype, (2, 4, 5, 6), 7, size, ops.TransposeConv2D, strides=strides, pads=((0, 1), (1, 0)))


@both_types
@pytest.mark.parametrize("shape", [(130,), (3, 130), (2, 3, 2, 130)])
def test_fully_connected(isa, dtype, shape):
    def build(g, x):
        return weighted(g, ops.FullyConnected(CLAMP), x, (70, 130))

    check_quantized(build, [stored(dtype, *shape)])


@both_types
@pytest.mark.parametrize("shift", [0, 9, -9])
def test_floats_that_are_quantized_in_each_run(isa, dtype, shift):
    def build(g, x):
        steps = Quantization(np.linspace(0.001, 0.002, 70), 0 if dtype == np.int8 else 131, 0)
        weights = g.constant(stored(dtype, 70, 45), quantization=steps)
        attrs = ops.DynamicFullyConnected(ops.Activation(-2, 3))
        return g.add(attrs, x, weights, g.constant(noise(70)))

    assert check_quantized(build, [noise(2, 7, 45) + shift])[-1] == "dynamic_product"


@pytest.mark.parametrize("zero_point", [0, 131, 255, [0, 255] * 101])
def test_a_large_matrix_that_stays_in_bytes(isa, zero_point):
    def build(g, x):
        steps = Quantization(np.linspace(0.001, 0.002, 202), zero_point, 0)
        weights = g.constant(stored(np.uint8, 202, 491), quantization=steps)
        return g.add(ops.DynamicFullyConnected(), x, weights, g.constant(noise(202)))

    assert check_quantized(build, [noise(3, 491)])[-1] == "dynamic_product"


def test_padding_clamps_and_changes_of_sign_join_a_convolution():
    def build(g, x):
        y = quantized(g, x, np.int8, 0.02)
        y = g.add(ops.Pad(((0, 0), (1, 0), (0, 2), (0, 0)), value=y.quantization.zero_point), y)
        y = conv(g, y, 5, (3, 3))
        y = g.add(ops.Clip(-1, 2), y, quantization=y.quantization)
        return quantized(g, y, np.uint8, 0.05, 110)

    assert check_quantized(build, [stored(np.uint8, 1, 5, 5, 3)]) == ["quantized_conv"]


@pytest.mark.parametrize(("weight", "is_taken"), [(3, True), (127, False)])
def test_a_bias_at_the_limit_of_32_bits(weight, is_taken):
    """As quantizers leave it in a channel whose weights are nearly zero."""

    def build(g, x):
        scales = Quantization([1e-7, 1e-7, 1e-3], 0, 0)
        weights = g.constant(np.full((3, 3000), weight, np.int8), quantization=scales)
        units = Quantization(scales.scales * x.quantization.scale, 0, 0)
        bias = g.constant(np.int32([2**31 - 1, -(2**31), 5]), quantization=units)
        return g.add(ops.FullyConnected(), x, weights, bias, quantization=Quantization(0.05, 0))

    x = np.int8([[127], [-128], [3]]).repeat(3000, 1)
    if is_taken:
        check_quantized(build, [x], slack=0)
    else:
        with pytest.raises(opdock.UnsupportedError, match="32 bits"):
            check_quantized(build, [x])


@both_types
def test_a_layer_whose_weights_are_computed(dtype):
    def build(g, x, weights):
        return g.add(ops.FullyConnected(CLAMP), x, weights, quantization=steps_of(dtype, 0.02))

    assert "matmul" in check_quantized(build, [stored(dtype, 2, 7, 20), stored(dtype, 9, 20)])
