"""Fused nodes and chains give what cpu gives node by node, in the kernels expected."""

import numpy as np
import pytest

from opdock import ops
from opdock_neon import program
from support.arrays import noise
from support.neon_graphs import SAME, check_against_cpu, conv, depthwise

pytest.importorskip("opdock_cpu")

NONE = (0, 0)
RELU6 = ops.Activation(0, 6)


def kernels(build, shape=(2, 5, 5, 6), **options):
    return check_against_cpu(build, [noise(*shape)], **options)


@pytest.mark.parametrize(
    "attrs", [ops.Relu(), ops.Clip(-1, 1), ops.LeakyRelu(0.1), ops.HardSwish()], ids=str
)
def test_an_activation_joins_a_convolution_that_has_none(attrs):
    assert kernels(lambda g, x: g.add(attrs, depthwise(g, x))) == ["depthwise"]
    assert kernels(lambda g, x: g.add(attrs, conv(g, x, 4, activation=RELU6))) == ["conv", "unary"]


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ((6,), ["conv"]),
        ((1,), ["conv"]),
        ((6, 1), ["conv", "binary"]),
        ((2, 1, 1, 6), ["conv", "binary"]),
    ],
)
@pytest.mark.parametrize("attrs", [ops.PRelu(), ops.Add(RELU6)], ids=str)
def test_a_constant_joins_only_if_it_runs_along_the_channels(attrs, shape, expected):
    def build(g, x):
        return g.add(attrs, conv(g, x, 6), g.constant(noise(*shape)))

    assert kernels(build, (1, 6, 6, 6), rewrite=True) == expected


@pytest.mark.parametrize(
    ("shape", "axes", "scale", "is_fused"),
    [
        ((3, 5, 1, 1), (2,), 1, True),
        ((2, 1, 5, 1, 1), (2,), 1, True),
        ((5, 4, 1), (2,), 1, False),
        ((3, 1, 1, 1), (2,), 1, False),
        ((5, 1, 1), (1, 2), 1, False),
        ((4, 1), (3,), 1, False),
        ((5, 1, 1), (2,), 1e-40, False),
    ],
)
def test_a_weighted_sum_of_long_rows_is_a_matrix_product(shape, axes, scale, is_fused):
    def build(g, x):
        return g.add(ops.Sum(axes), g.add(ops.Mul(), x, g.constant(noise(*shape) * scale)))

    assert (kernels(build, (2, 3, 5, 4, 7)) == ["matmul"]) == is_fused


def test_sums_that_are_the_slopes_of_a_prelu_stay_apart():
    assert kernels(lambda g, x: g.add(ops.PRelu(), g.constant(noise(6)), conv(g, x, 6))) == [
        "conv",
        "binary",
    ]


@pytest.mark.parametrize(
    ("scale", "shift", "expected"),
    [
        ((), (1,), ["scale_shift"]),
        ((20,), (1, 20), ["scale_shift"]),
        ((2, 3, 1, 1), (2, 3, 1, 1), ["scale_shift"]),
        ((2, 1, 1, 20), (2, 1, 1, 20), ["binary", "binary"]),
        ((20,), (5, 1), ["binary", "binary"]),
    ],
)
def test_a_scale_a_shift_and_a_clamp_are_one_kernel(scale, shift, expected):
    def build(g, x):
        scaled = g.add(ops.Mul(), g.constant(noise(*scale)), x)
        return g.add(ops.Clip(0, 1), g.add(ops.Add(), scaled, g.constant(noise(*shift, seed=1))))

    assert kernels(build, (2, 3, 5, 20)) == expected


def test_a_selection_by_a_threshold_is_one_kernel():
    def build(g, x):
        bound, other = (g.constant(number, np.float32) for number in (0.5, -3))
        return g.add(ops.Select(), g.add(ops.Less(), bound, x), x, other)

    assert kernels(build) == ["unary"]


def test_a_scale_and_a_shift_join_a_hard_swish():
    def build(g, x):
        y = g.add(ops.HardSwish(), conv(g, x, 4))
        for attrs, value in (ops.Add(), 0.5), (ops.Mul(), -3), (ops.Add(), 2):
            y = g.add(attrs, g.constant([value], np.float32), y)
        return y

    assert kernels(build) == ["conv"]


@pytest.mark.parametrize(
    ("channels", "value", "expected"),
    [((0, 3), 0, ["conv"]), ((3, 0), 0, ["remap", "conv"]), ((0, 3), 1, ["remap", "conv"])],
)
def test_a_residual_joins_with_its_padding_and_its_activation(channels, value, expected):
    def build(g, x):
        y = conv(g, x, 9)
        shortcut = g.add(ops.Pad((NONE, NONE, NONE, channels), value=value), x)
        return g.add(ops.PRelu(), g.add(ops.Add(), y, shortcut), g.constant(noise(9)))

    assert kernels(build) == expected


def test_a_residual_that_is_computed_later_is_waited_for():
    def build(g, x):
        first = conv(g, x, 6)
        return g.add(ops.Add(RELU6), first, g.add(ops.Tanh(), x))

    assert kernels(build) == ["unary", "conv"]


def test_only_one_residual_of_the_same_shape_joins():
    def twice(g, x):
        return g.add(ops.Add(), g.add(ops.Add(), conv(g, x, 6), x), x)

    def broadcast(g, x):
        return g.add(ops.Add(), conv(g, x, 6), g.add(ops.Mean((1,)), x))

    def doubled(g, x):
        y = conv(g, x, 6)
        return g.add(ops.Add(), y, y)

    assert kernels(twice) == kernels(doubled) == ["conv", "binary"]
    assert kernels(broadcast) == ["conv", "reduce", "binary"]


def test_a_result_that_others_read_is_kept():
    def build(g, x):
        y = conv(g, x, 4)
        return g.add(ops.Relu(), y), y

    assert kernels(build) == ["conv", "unary"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, []), ({"value": 1}, ["remap"]), ({"mode": "reflect"}, ["remap"])],
)
def test_padding_with_zeros_joins_a_convolution_but_never_a_pool(options, expected):
    pad = ops.Pad((NONE, (2, 1), (0, 3), NONE), **options)
    convolved = kernels(lambda g, x: depthwise(g, g.add(pad, x)), rewrite=True)
    pooled = kernels(lambda g, x: g.add(ops.MaxPool2D((2, 2)), g.add(pad, x)), rewrite=True)
    assert (convolved, pooled) == ([*expected, "depthwise"], ["remap", "pool"])


def test_a_transposed_convolution_takes_its_bias_and_activation():
    def build(g, x):
        y = conv(g, x, 3, 2, ops.TransposeConv2D, strides=(2, 2))
        return g.add(
            ops.PRelu(), g.add(ops.Add(), y, g.constant(noise(3))), g.constant(noise(1, 3))
        )

    assert kernels(build, rewrite=True) == ["conv", "depth_to_space"]


def test_a_gated_residual_is_one_pass_and_keeps_its_nans():
    def build(g, x, gate):
        return g.add(ops.Add(RELU6), g.add(ops.Mul(), gate, x), x)

    x, gate = noise(2, 5, 5, 6), noise(2, 1, 1, 6)
    x[0, 0, 0], gate[0, 0, 0, :2] = np.inf, (0, -0.5)
    assert check_against_cpu(build, [x, gate]) == ["binary"]


def test_a_sigmoid_joins_the_product_with_its_own_input():
    def gated(g, x, by):
        return g.add(ops.Mul(), g.add(ops.Sigmoid(), by), x)

    assert kernels(lambda g, x: gated(g, x, x)) == ["unary"]
    assert kernels(lambda g, x: gated(g, x, g.add(ops.Neg(), x))) == ["unary", "unary", "binary"]


@pytest.mark.parametrize(
    ("outputs", "options", "expected"),
    [
        (4, {}, ["conv", "resize"]),
        (6, {"activation": RELU6}, ["conv", "resize", "unary"]),
        (7, {}, ["resize", "conv"]),
        (4, {"pads": SAME}, ["resize", "conv"]),
    ],
)
def test_a_pointwise_convolution_runs_before_an_enlargement(outputs, options, expected):
    def build(g, x):
        return conv(g, g.add(ops.Resize((11, 9)), x), outputs, **options)

    assert kernels(build) == expected


@pytest.mark.parametrize(("before", "after"), [(0, 1), (1, 0), (1, 2)])
def test_so_does_its_share_of_a_concat(before, after):
    def build(g, x):
        pooled = g.add(ops.Resize((5, 5), "nearest"), g.add(ops.MaxPool2D((4, 4)), x))
        parts = [x] * before + [pooled] + [x] * after
        return conv(g, g.add(ops.Concat(3), *parts), 5, activation=RELU6)

    joined = ["concat"] * (before + after > 1)
    assert kernels(build) == ["pool", "conv", "remap", *joined, "conv"]


def test_reshapes_are_copied_only_between_the_callers_arrays():
    def build(g, x):
        y = g.add(ops.Tanh(), g.add(ops.Reshape((-1, 6)), x))
        return [g.add(ops.Reshape(shape), y) for shape in [(-1,), (2, -1)]]

    assert kernels(build) == ["unary", "strided_copy"]


def inverted_residuals(g, x):
    y = conv(g, x, 8, 3, strides=(2, 2), pads=SAME)
    for dilation in 1, 2:
        pads = ((dilation, dilation),) * 2
        wide = depthwise(g, conv(g, y, 20, activation=RELU6), dilations=(dilation,) * 2, pads=pads)
        y = g.add(ops.Add(), conv(g, wide, 8), y)
    return y


def decoder(g, x):
    small = g.add(ops.MaxPool2D((2, 2), strides=(2, 2)), x)
    branches = [
        g.add(ops.Resize(x.shape[1:3], coordinates="half_pixel"), small),
        g.add(ops.Resize(x.shape[1:3], "nearest"), small),
        conv(g, small, 3, 3, ops.TransposeConv2D, strides=(2, 2), pads=((1, 0), (1, 0))),
    ]
    y = g.add(ops.Mul(), g.add(ops.Concat(3), *branches), g.constant(noise(13)))
    y = g.add(ops.Pad((NONE, (3, 3), NONE, NONE), "reflect"), g.add(ops.Softmax(), y))
    return g.add(ops.Sum((2,)), g.add(ops.Pad((NONE, (4, 0), NONE, NONE), value=2), y))


def over_time(g, x):
    y = g.add(ops.Reshape((2, 1, -1, 10)), x)
    for dilation in 1, 3:
        attrs = ops.Conv2D(dilations=(1, dilation), pads=(NONE, (dilation, dilation)))
        y = g.add(ops.Add(), g.add(attrs, g.add(ops.Tanh(), y), g.constant(noise(10, 1, 3, 10))), y)
    return y


def chain_by(monkeypatch, **rules):
    for name, value in rules.items():
        monkeypatch.setattr(program.CHAINING, name, value)


@pytest.mark.parametrize("build", [inverted_residuals, decoder, over_time])
@pytest.mark.parametrize(("band_bytes", "threads"), [(30_000, 1), (45_000, 3), (10**6, 2)])
def test_chains_over_bands_images_and_threads(monkeypatch, build, band_bytes, threads):
    chain_by(
        monkeypatch,
        large_bytes=0,
        band_bytes=band_bytes,
        fewest_band_pixels=1,
        most_repeated_work=9,
    )
    assert kernels(build, (2, 34, 22, 5), threads=threads) == ["chain"]


@pytest.mark.slow
def test_a_chained_concat_whose_buffer_seems_to_start_where_its_first_part_does(monkeypatch):
    def build(g, x):
        return conv(g, g.add(ops.Concat(3), g.add(ops.Tanh(), x), x), 4)

    chain_by(monkeypatch, large_bytes=0, band_bytes=20_000, fewest_band_pixels=1)
    assert kernels(build, (1, 40, 8, 16)) == ["chain"]


def test_only_large_tensors_are_chained():
    def build(g, x):
        return conv(g, depthwise(g, conv(g, x, 48)), 4)

    assert kernels(build, (1, 96, 96, 4)) == ["chain"]
    assert kernels(build, (1, 16, 16, 4)) == ["conv", "depthwise", "conv"]


def test_a_full_chain_starts_at_a_narrow_tensor(monkeypatch):
    def build(g, x):
        for _ in range(2):
            x = conv(g, depthwise(g, conv(g, x, 48)), 4)
        return x

    chain_by(monkeypatch, large_bytes=0, most_stages=5)
    assert kernels(build, (1, 12, 12, 4)) == ["chain", "chain"]


@pytest.mark.parametrize(("band_bytes", "threads"), [(3_000, 1), (20_000, 2)])
def test_gathered_rows_are_weighed_and_summed_in_one_chain(monkeypatch, band_bytes, threads):
    def build(g, table):
        places = np.random.default_rng(0).integers(-30, 30, (2, 2, 333))
        first, second = (g.add(ops.Gather(1, 1), table, g.constant(at)) for at in places)
        return g.add(ops.Add(), g.add(ops.Mul(), first, g.constant(noise(2, 333, 1))), second)

    chain_by(monkeypatch, large_bytes=0, band_bytes=band_bytes, fewest_band_pixels=1)
    assert kernels(build, (2, 30, 5), threads=threads) == ["chain"]


@pytest.mark.parametrize("kind", [ops.MaxPool2D, ops.AveragePool2D])
@pytest.mark.parametrize(
    ("shape", "window", "expected"),
    [
        ((3, 7, 19, 1), (3, 1), ["pool"]),
        ((21, 7, 1, 1), (3, 1), ["transpose", "pool", "transpose"]),
        ((1, 17, 16, 1), (3, 2), ["pool", "transpose", "pool", "transpose"]),
    ],
)
def test_a_pool_of_one_channel_fills_its_vectors_otherwise(kind, shape, window, expected):
    attrs = kind(window, strides=(2, 1), pads=((1, 1), (0, window[1] - 1)))
    assert kernels(lambda g, x: g.add(attrs, x), shape) == expected
