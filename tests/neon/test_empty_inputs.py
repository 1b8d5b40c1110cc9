"""Kernels whose input is empty while their output is not."""

import numpy as np
import pytest

from opdock_neon import _native
from opdock_neon._native import Reduction
from support.arrays import noise
from support.native import run_kernel

NOTHING = np.empty(0, np.float32)
CHANNELS = 24
BYTES = _native.Encoding(1, 3, False, 0, 255)


def test_a_concat_with_empty_parts():
    x = noise(2, 3, 5)
    kernel = _native.concat(2, 3, [0, 20, 0])
    np.testing.assert_array_equal(run_kernel(kernel, [NOTHING, x, NOTHING], x.shape), x)


@pytest.mark.parametrize("inner", [1, 37])
@pytest.mark.parametrize(
    ("reduction", "average", "expected"),
    [
        (Reduction.sum, False, 0),
        (Reduction.sum, True, np.nan),
        (Reduction.max, False, -np.inf),
        (Reduction.min, False, np.inf),
    ],
)
def test_reductions(reduction, average, expected, inner):
    kernel = _native.reduce(reduction, 3, 0, inner, average)
    np.testing.assert_array_equal(run_kernel(kernel, [NOTHING], (3, inner)), expected)


def test_a_product_with_no_depth_is_zero():
    kernel = _native.matmul(3, 0, 50, False, [2], [1])
    assert not run_kernel(kernel, [NOTHING, NOTHING], (2, 3, 50)).any()


@pytest.fixture(params=[(0, 5), (5, 0), (0, 0)])
def padding_only(request):
    """The geometry of 3x3 windows on an image that has only its padding, and the output's shape."""
    height, width = request.param
    shape, slide = (2, height + 2, width + 2, CHANNELS), _native.Slide(3, padding=2)
    return _native.Geometry((2, height, width, CHANNELS), shape, slide, slide), shape


def test_float_convolutions_give_their_bias(float_isa, padding_only):
    (geometry, shape), bias = padding_only, noise(CHANNELS)
    filters, epilogue = noise(CHANNELS, 3, 3, CHANNELS), _native.Epilogue(bias)
    direct = _native.ConvWeights(filters)
    for kernel in (
        _native.conv(direct, geometry, epilogue),
        _native.winograd(_native.WinogradWeights(filters), direct, geometry, epilogue),
        _native.depthwise(_native.DepthwiseWeights(filters[..., :1]), geometry, epilogue),
    ):
        assert np.all(run_kernel(kernel, [NOTHING], shape) == bias)


def test_integer_convolutions_give_their_bias(isa, padding_only):
    (geometry, shape), bias = padding_only, np.arange(CHANNELS)
    arguments = geometry, _native.Requantization(BYTES, bias, np.ones(CHANNELS), BYTES)
    filters = np.ones((CHANNELS, 3, 3, CHANNELS), np.int8)
    planes = filters[..., :1]
    kernels = [
        _native.quantized_conv(_native.QuantizedConvWeights(filters, [0]), *arguments),
        _native.quantized_depthwise(_native.QuantizedDepthwiseWeights(planes, [0]), *arguments),
    ]
    if _native.can_slide(planes.shape, 1, 1):
        kernels.append(_native.sliding_depthwise(_native.SlidingWeights(planes, [0]), *arguments))
    for kernel in kernels:
        assert np.all(run_kernel(kernel, [NOTHING], shape, np.uint8) == bias + 3)


def test_pooling(padding_only):
    geometry, shape = padding_only
    assert np.all(run_kernel(_native.pool(geometry, False, -9, 9), [NOTHING], shape) == -9)
    kernel = _native.quantized_pool(geometry, False, BYTES, BYTES)
    assert not run_kernel(kernel, [NOTHING], shape, np.uint8).any()
