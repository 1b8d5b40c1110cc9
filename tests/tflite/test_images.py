"""Pooling, resizing, reductions and normalizations, against LiteRT's reference kernels."""

import struct

import numpy as np
import pytest

from support.tflite_oracle import (
    Draw,
    Values,
    assert_agrees,
    assert_gives,
    assert_model_agrees,
    assert_runs_as,
    one_operator,
    seeds,
)
from support.tflite_writer import ModelWriter, Out

TYPES = pytest.mark.parametrize("kind", ["float32", "qint8", "quint8", "qint16"])


def window(draw):
    return {
        "filterHeight": draw.integer(1, 4),
        "filterWidth": draw.integer(1, 4),
        "strideH": draw.integer(1, 3),
        "strideW": draw.integer(1, 3),
        "padding": draw.choice("SAME", "VALID"),
        "fusedActivationFunction": draw.choice("NONE", "RELU", "RELU6", "RELU_N1_TO_1"),
    }


def image(draw, kind, smallest=4):
    height, width = draw.integer(smallest, 11), draw.integer(smallest, 11)
    return draw.values((draw.integer(1, 2), height, width, draw.integer(1, 37)), kind)


@pytest.mark.parametrize("op", ["AVERAGE_POOL_2D", "MAX_POOL_2D"])
@TYPES
@seeds(4)
def test_pooling(op, kind, seed):
    draw = Draw(seed)
    assert_agrees(op, [image(draw, kind)], **window(draw))


@seeds(3)
def test_l2_pooling(seed):
    draw = Draw(seed)
    assert_agrees("L2_POOL_2D", [image(draw, "float32")], **window(draw))


@pytest.mark.parametrize("mode", ["", "alignCorners", "halfPixelCenters"])
@TYPES
@seeds(3)
def test_bilinear_resize(mode, kind, seed):
    draw = Draw(seed)
    inputs = [image(draw, kind, 1), draw.shape(2, 25)]
    assert_agrees("RESIZE_BILINEAR", inputs, **({mode: True} if mode else {}))


@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("centred", [False, True])
@seeds(6)
def test_nearest_resize(aligned, centred, seed):
    draw = Draw(seed)
    inputs = [
        image(draw, draw.choice("float32", "qint8", "quint8", "qint16"), 1),
        draw.shape(2, 25),
    ]
    options = {"alignCorners": aligned, "halfPixelCenters": centred}
    assert_agrees("RESIZE_NEAREST_NEIGHBOR", inputs, exact=True, **options)


@pytest.mark.parametrize(
    ("op", "kind"),
    [
        *(("MEAN", kind) for kind in ("float32", "int32", "qint8", "quint8", "qint16")),
        *(("SUM", kind) for kind in ("float32", "int64", "qint8", "quint8", "qint16")),
        *(("REDUCE_PROD", kind) for kind in ("float32", "int32")),
        *(("REDUCE_MAX", kind) for kind in ("float32", "int32", "qint8", "qint16")),
        *(("REDUCE_MIN", kind) for kind in ("float32", "int64", "quint8")),
        ("REDUCE_ANY", "bool"),
        ("REDUCE_ALL", "bool"),
    ],
)
@seeds(4)
def test_reduction(op, kind, seed):
    draw = Draw(seed)
    rank = draw.integer(1, 4)
    x = draw.values(draw.shape(rank, 2 if op == "REDUCE_PROD" else 6), kind)
    axes = [draw.integer(-rank, rank - 1) for _ in range(draw.integer(1, 3))]
    out = draw.out(kind, 4 if op == "MEAN" else 20) if op in ("MEAN", "SUM") else Out()
    assert_agrees(op, [x, axes], out, keepDims=draw.flag())


@TYPES
@pytest.mark.parametrize("keep", [False, True])
def test_mean_of_an_image(kind, keep):
    draw = Draw()
    assert_agrees("MEAN", [image(draw, kind), [1, 2]], draw.out(kind, 2), keepDims=keep)


@pytest.mark.parametrize("kind", ["int8", "int16"])
@pytest.mark.parametrize("op", ["MEAN", "SUM"])
@pytest.mark.parametrize("axis", [0, 1])
def test_steps_that_cancel_add_up_to_zero_at_any_scale(op, kind, axis):
    steps = Draw().rng.integers(-15, 16, (16, 5))
    rows = np.concatenate([steps, -steps.sum(1, keepdims=True)], 1).astype(kind)
    x = Values(rows if axis else rows.T.copy(), (0.0302742, 0))
    out = Out(kind, (4.67e-10, 0))
    assert_gives(np.zeros(16, kind), op, [x, [axis]], out, exact=True)


def test_reduction_over_no_axes_and_of_a_scalar():
    draw = Draw()
    assert_agrees("SUM", [draw.values((2, 3)), []])
    assert_agrees("REDUCE_MAX", [draw.values(()), []])


@pytest.mark.parametrize("kind", ["float32", "int32", "int64"])
@seeds(4)
def test_cumsum(kind, seed):
    draw = Draw(seed)
    inputs = [draw.values(draw.shape(4), kind), draw.integer(-4, 3)]
    assert_agrees("CUMSUM", inputs, exclusive=bool(seed & 1), reverse=bool(seed & 2))


@pytest.mark.parametrize(
    ("kind", "out"),
    [
        ("float32", Out()),
        ("qint8", Out("int8", (2**-8, -128))),
        ("quint8", Out("uint8", (2**-8, 0))),
        ("qint8", Out("int16", (2**-16, -32768))),
        ("qint16", Out("int16", (2**-15, 0))),
    ],
)
@seeds(4)
def test_softmax(kind, out, seed):
    draw = Draw(seed)
    x = draw.values((*draw.shape(draw.integer(0, 3)), draw.integer(1, 40)), kind)
    assert_agrees("SOFTMAX", [x], out, beta=draw.choice(1.0, 0.4, 2.0))


@pytest.mark.parametrize("length", [2, 100])
@pytest.mark.parametrize("scale", [1e-5, 3e-4, 1e-3])
def test_softmax_of_16_bit_values(length, scale):
    x = Draw().values((200, length), "qint16", quantization=(scale, 0))
    assert_agrees("SOFTMAX", [x], Out("int16", (2**-15, 0)))


@pytest.mark.parametrize(
    ("op", "kind", "quantization"),
    [
        ("LOG_SOFTMAX", "float32", None),
        ("LOG_SOFTMAX", "qint8", (1 / 16, 127)),
        ("LOG_SOFTMAX", "quint8", (1 / 16, 255)),
        ("L2_NORMALIZATION", "float32", None),
        ("L2_NORMALIZATION", "qint8", (1 / 128, 0)),
        ("L2_NORMALIZATION", "quint8", (1 / 128, 128)),
    ],
)
@seeds(2)
def test_normalization_of_rows(op, kind, quantization, seed):
    draw = Draw(seed)
    x = draw.values((*draw.shape(draw.integer(1, 3)), draw.integer(1, 40)), kind)
    assert_agrees(op, [x], Out(quantization=quantization))


@pytest.mark.parametrize("radius", [0, 2, 50])
def test_local_response_normalization(radius):
    """Of LiteRT's kernels, only the reference leaves the last channel out of each window."""
    options = {"radius": radius, "bias": 2, "alpha": 0.3, "beta": 0.75}
    content, fed = one_operator(
        "LOCAL_RESPONSE_NORMALIZATION", [image(Draw(), "float32")], **options
    )
    assert_model_agrees(content, fed, kernels="BUILTIN_WITHOUT_DEFAULT_DELEGATES")


@pytest.mark.parametrize("lengths", [(4, 8), (2, 4), (8, 16), (1, 8)])
def test_rfft2d(lengths):
    assert_agrees("RFFT2D", [Draw().values((2, 4, 7)), np.int32(lengths)], Out("complex64"))


def test_mediapipe_pooling_and_unpooling():
    model, options = ModelWriter(), struct.pack("<6i", 1, 2, 2, 2, 2, 0)
    x = model.input((1, 2, 4, 1))
    pooled, places = model.op("MaxPoolingWithArgmax2D", [x], [Out(), Out()], custom=options)
    spread = model.op("MaxUnpooling2D", [pooled, places], custom=options)
    values = [1, 5, -4, -3, 2, 0, -1, -2], [5, -1], [1.1, 2.1], [0, 5, 0, 0, 0, 0, -1, 0]
    fed, *expected = (np.float32(v).reshape(1, 1 + (len(v) > 2), -1, 1) for v in values)
    assert_runs_as(model.finish(pooled, places, spread), [[fed]], [expected])
