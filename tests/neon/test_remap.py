"""Padding and nearest-neighbour resizing, in each way that a row can be built."""

import math
import mmap
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from opdock import ops
from opdock.testing import load_graph
from opdock_neon import _native
from opdock_neon.resize import sampling
from support.native import run_kernel

every_pixel = pytest.mark.parametrize(
    ("dtype", "channels"), [("uint8", 1), ("uint8", 3), ("float32", 3), ("float32", 40)]
)


def image(dtype, *shape):
    return np.random.default_rng(0).integers(0, 255, shape).astype(dtype)


def check_padding(x, pads, mode):
    fill = np.array(7, x.dtype)
    expected = np.pad(x, pads, mode, **({"constant_values": fill} if mode == "constant" else {}))
    before, after = np.transpose(pads)
    kernel = _native.pad(x.shape, before, after, getattr(_native.PadMode, mode), fill.tobytes())
    np.testing.assert_array_equal(run_kernel(kernel, [x], expected.shape, x.dtype), expected)


def check_nearest(x, attrs):
    rows, columns = (attrs.taps(axis, x.shape[1 + axis]).lower for axis in range(2))
    expected = x[:, rows][:, :, columns]
    kernel = _native.resize_nearest(x.itemsize, x.shape, *attrs.size, sampling(attrs))
    np.testing.assert_array_equal(run_kernel(kernel, [x], expected.shape, x.dtype), expected)


@every_pixel
@pytest.mark.parametrize("mode", ["constant", "reflect"])
def test_padded_rows(float_isa, dtype, channels, mode):
    for width in 1, 70:
        for added in (0, 0), (0, 1), (2, 5):
            check_padding(image(dtype, 3, width, channels), ((1, 0), (3, 2), added), mode)


@pytest.mark.parametrize("mode", ["reflect", "symmetric", "edge", "wrap"])
def test_pads_longer_than_their_axis(mode):
    check_padding(image("int16", 1, 2, 3), ((3, 3), (5, 5), (7, 7)), mode)


@pytest.mark.parametrize("shape", [(0, 40, 3), (2, 0, 3), (2, 40, 0), (0, 0, 0)])
def test_padding_of_nothing(shape):
    check_padding(image("int16", *shape), ((1, 0), (0, 2), (1, 1)), "constant")


@every_pixel
def test_resized_rows(float_isa, dtype, channels):
    for width in 210, 12, 2:
        check_nearest(image(dtype, 2, 3, 70, channels), ops.Resize((5, width), "nearest"))


@pytest.mark.parametrize("coordinates", ["asymmetric", "half_pixel", "align_corners"])
@pytest.mark.parametrize("rounding", ["floor", "ceil", "half_up", "half_down"])
def test_ties_fall_as_the_operator_says(coordinates, rounding):
    for before, after in (6, 20), (14, 6), (10, 30), (7, 1), (1, 3):
        x = np.arange(before * before, dtype=np.int16).reshape(1, before, before, 1)
        attrs = ops.Resize((after, after + 1), "nearest", coordinates, rounding)
        check_nearest(x, attrs)
        check_nearest(x, replace(attrs, steps=(0.3, 1 / 0.6), shifts=(0.5, -0.2)))


@pytest.mark.parametrize("mode", ["constant", "reflect", "wrap"])
def test_a_long_last_axis(mode):
    x, pads = np.arange(1800, dtype=np.int32).reshape(2, 3, 300), ((1, 0), (2, 1), (4, 3))
    model = load_graph(lambda graph, x: graph.add(ops.Pad(pads, mode), x), [x], ["neon"])
    np.testing.assert_array_equal(model.run(x)["output0"], np.pad(x, pads, mode))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_padded_signal_s_kernel_holds_no_copy_of_it():
    def resident():
        return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE

    shape, pads, before = (1, 1, 4096, 512), [0, 0, 3, 0], resident()
    kernels = [_native.pad(shape, pads, pads, _native.PadMode.constant, b"1234") for _ in range(8)]
    assert resident() - before < len(kernels) * math.prod(shape)  # a quarter of their bytes
