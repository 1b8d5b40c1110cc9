"""Operators over three spatial axes, which are written in planar ones."""

import numpy as np
import pytest

from support.arrays import noise
from support.onnx_oracle import assert_agrees, model, work

VOLUMES = [[noise(2, 4, 5, 6, 7)], [noise(1, 4, 3, 5, 4)]]


def on_a_volume(call, **constants):
    return model(f"(float[n, 4, d, h, w] x) => (float[] y) {{ y = {call} }}", **constants)


@pytest.mark.parametrize(
    ("options", "filters", "count"),
    [
        ("pads = [1, 1, 0, 2, 1, 1]", (6, 4, 3, 3, 2), 1),
        ("strides = [2, 1, 2], dilations = [2, 2, 1]", (6, 4, 2, 2, 1), 1),
        ("group = 2, pads = [1, 0, 0, 1, 0, 0]", (6, 2, 3, 1, 2), 3),
    ],
)
def test_a_convolution(options, filters, count):
    proto = on_a_volume(f"Conv<{options}>(x, k, b)", k=noise(*filters), b=noise(6))
    assert work(assert_agrees(proto, *VOLUMES))["Conv2D"] == count


@pytest.mark.parametrize(
    ("options", "filters"),
    [
        ("strides = [2, 2, 2]", (4, 6, 2, 2, 2)),
        ("strides = [2, 2, 1], pads = [1, 1, 1, 1, 0, 1]", (4, 6, 3, 3, 3)),
        ("strides = [3, 1, 2], output_padding = [2, 0, 1]", (4, 6, 2, 1, 2)),
        ("strides = [2, 1, 1], dilations = [2, 1, 2], group = 2", (4, 3, 3, 2, 2)),
        ('strides = [2, 2, 2], auto_pad = "SAME_UPPER"', (4, 6, 5, 2, 3)),
        ("pads = [2, 0, 0, 1, 0, 0]", (4, 6, 4, 1, 1)),
    ],
)
def test_a_transposed_convolution(options, filters):
    proto = on_a_volume(f"ConvTranspose<{options}>(x, k, b)", k=noise(*filters), b=noise(6))
    assert_agrees(proto, *VOLUMES)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("scales", [(2, 2, 2), (1.5, 1, 1), (1, 0.5, 3)])
def test_a_resize(mode, scales):
    proto = on_a_volume(f'Resize<mode = "{mode}">(x, "", s)', s=np.float32([1, 1, *scales]))
    assert_agrees(proto, *VOLUMES)


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool"])
def test_a_pool(op):
    options = "kernel_shape = [2, 3, 2], strides = [1, 2, 2], pads = [1, 1, 0, 0, 1, 1]"
    assert_agrees(on_a_volume(f"{op}<{options}>(x)"), *VOLUMES)
