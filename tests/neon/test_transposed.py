"""Transposed convolutions, in every way that their taps can fall on the phases."""

import numpy as np
import pytest

import opdock
from opdock import ops
from opdock.testing import load_graph
from support.arrays import noise
from support.neon_graphs import check_against_cpu, conv

pytest.importorskip("opdock_cpu")

CHANNELS = 8

every_form = pytest.mark.parametrize(
    ("outputs", "size", "attrs"),
    [
        (3, 3, {"strides": (2, 2)}),
        (3, 4, {"strides": (2, 2), "pads": ((1, 1), (1, 1))}),
        (5, 2, {"strides": (3, 4), "pads": ((-2, -3), (1, 0))}),
        (2, 3, {"dilations": (2, 5), "pads": ((2, 2), (7, 0))}),
        (2, 3, {"strides": (2, 3), "dilations": (2, 2), "pads": ((1, 0), (0, 3))}),
        (2, 3, {"strides": (4, 2), "dilations": (6, 3), "pads": ((9, 0), (4, -1))}),
        (6, 3, {"strides": (1, 2), "groups": 2, "activation": ops.Activation(0, 1)}),
        (8, 3, {"strides": (2, 2), "dilations": (2, 1), "groups": 8}),
        (16, 2, {"strides": (3, 2), "groups": 8}),
        (1, 5, {"strides": (1, 40)}),
    ],
)


@every_form
def test_what_is_not_finite_reaches_only_its_own_pixels(outputs, size, attrs):
    x = noise(2, 5, 6, CHANNELS)
    x[0, 2, 2, 0], x[1, 0, 5, 7] = np.nan, np.inf
    check_against_cpu(lambda g, x: conv(g, x, outputs, size, ops.TransposeConv2D, **attrs), [x])


@every_form
def test_quantized(outputs, size, attrs):
    shape = outputs, size, size, CHANNELS // attrs.get("groups", 1)
    weights = np.random.default_rng(0).integers(-127, 128, shape, np.int8)

    def build(g, x):
        x = g.add(ops.Quantize(np.int8, opdock.Quantization(0.03, 11)), x)
        filters = g.constant(weights, quantization=opdock.Quantization(0.002, 0))
        bias = g.constant(np.arange(outputs, dtype=np.int32) * 900)
        return g.add(ops.TransposeConv2D(**attrs), x, filters, bias)

    x = noise(2, 5, 6, CHANNELS)
    actual, expected = (load_graph(build, [x], [id]).run(x)["output0"] for id in ("neon", "cpu"))
    assert np.abs(actual.astype(int) - expected).max() <= 1


def test_phases_with_one_window_are_one_convolution():
    def kernels(size):
        def build(g, x):
            return conv(g, x, 3, size, ops.TransposeConv2D, strides=(1, 4))

        return check_against_cpu(build, [noise(1, 3, 3, 4)])

    assert kernels(8) == ["conv", "depth_to_space"]
    assert kernels(6) == ["conv", "conv", "concat", "depth_to_space"]


@pytest.mark.parametrize("kind", [ops.Conv2D, ops.DepthwiseConv2D, ops.TransposeConv2D])
def test_an_infinite_weight_does_not_meet_the_padding(kind):
    x, weights = np.ones((1, 4, 4, 4), np.float32), np.ones((4, 3, 3, 4), np.float32)
    weights[0, 0, 0, 0] = np.inf

    def build(g, x):
        filters = weights[..., :1] if kind is ops.DepthwiseConv2D else weights
        return g.add(kind(pads=((1, 1), (1, 1))), x, g.constant(filters))

    y = load_graph(build, [x], ["neon", "cpu"]).run(x)["output0"]
    assert np.isinf(y).sum() == 9
    assert not np.isnan(y).any()
