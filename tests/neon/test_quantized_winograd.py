"""Winograd's method in integers, which must give the direct method's results to the bit."""

import numpy as np
import pytest

from opdock_neon import _native
from support.native import run_kernel
from support.neon_graphs import SAME
from support.quantized_graphs import check_quantized, conv, stored

pytest.importorskip("opdock_cpu")


def check(x, filters, zero=0, pad=1, bias=None, multiplier=1e-4):
    outputs = len(filters)
    shape = (len(x), x.shape[1] + 2 * pad - 2, x.shape[2] + 2 * pad - 2, outputs)
    slide, least = _native.Slide(3, 1, 1, pad), np.iinfo(x.dtype).min
    encoding = _native.Encoding(1, least + 99, least < 0, least + 1, least + 254)
    bias = np.arange(outputs) * 999 if bias is None else bias
    requantization = _native.Requantization(encoding, bias, np.full(outputs, multiplier), encoding)
    arguments = _native.Geometry(x.shape, shape, slide, slide), requantization
    kernels = (
        _native.quantized_winograd(_native.QuantizedWinogradWeights(filters, [zero]), *arguments),
        _native.quantized_conv(_native.QuantizedConvWeights(filters, [zero]), *arguments),
    )
    actual, expected = (run_kernel(kernel, [x], shape, x.dtype) for kernel in kernels)
    np.testing.assert_array_equal(actual, expected)
    return actual


@pytest.mark.parametrize(
    ("dtype", "shape", "outputs", "pad"),
    [
        (np.int8, (1, 4, 4, 16), 16, 1),
        (np.uint8, (2, 9, 7, 19), 21, 1),
        (np.int8, (1, 6, 13, 35), 67, 0),
        (np.uint8, (1, 23, 30, 3), 5, 1),
        (np.int8, (1, 4, 130, 1), 1, 1),
        (np.int8, (1, 0, 1, 8), 8, 5),
    ],
)
def test_tiles_batches_and_channels(isa, dtype, shape, outputs, pad):
    filters = stored(dtype, outputs, 3, 3, shape[3])
    check(stored(dtype, *shape), filters, 0 if dtype == np.int8 else 140, pad)


@pytest.mark.parametrize(("stored_weight", "zero"), [(227, 0), (0, 227)])
def test_the_largest_weights_and_sums(isa, stored_weight, zero):
    """The bias cancels all but 7 of the sum, so an error in any of its bits would show."""
    channels = 2**25 // (9 * 227 * 255)
    filters = np.full((1, 3, 3, channels), stored_weight, np.uint8)
    bias = [7 - (255 - 99) * 9 * channels * (stored_weight - zero)]
    x = np.full((1, 6, 6, channels), 255, np.uint8)
    assert np.all(check(x, filters, zero, 0, bias, 1) == 99 + 7)
    check(stored(np.uint8, *x.shape) // 128 * 255, filters, zero, 0, multiplier=1e-5)


@pytest.mark.parametrize(("weight", "channels"), [(228, 16), (227, 65)])
def test_filters_that_could_overflow_are_refused(isa, weight, channels):
    filters = np.full((16, 3, 3, channels), weight, np.uint8)
    assert not _native.QuantizedWinogradWeights.suit(_native.QuantizedConvWeights(filters, [0]))
    with pytest.raises(ValueError, match="do not suit"):
        _native.QuantizedWinogradWeights(filters, [0])


@pytest.mark.parametrize(
    ("side", "options", "pays"),
    [(12, {}, True), (3, {}, False), (12, {"strides": (2, 1)}, False), (12, {"groups": 2}, False)],
)
def test_it_is_chosen_where_it_pays(isa, side, options, pays):
    has_dot = isa in ("avx-vnni", "avx512-vnni", "neon-dot", "neon-i8mm")
    x = stored(np.int8, 1, side, side, 32)
    names = check_quantized(lambda g, x: conv(g, x, 32, (3, 3), pads=SAME, **options), [x])
    assert names == ["quantized_winograd" if pays and not has_dot else "quantized_conv"]
