"""`precision = "float16"`. All but its refusals need Arm's half-precision vectors."""

import os
from pathlib import Path

import numpy as np
import pytest

import opdock
from opdock import TensorSpec, ops
from opdock.testing import load_graph
from opdock_neon import _native
from opdock_neon._native import ActivationKind, BinaryOp
from support.arrays import noise
from support.native import assert_close, convolve, run_kernel
from support.neon_graphs import SAME, conv, depthwise, launch_names, recorded_programs

HALF = {"backend": {"neon": {"precision": "float16"}}}
TOLERANCE = 2 * 4e-3
"""The kit allows 4e-3 of a result, and as much of the largest one."""


@pytest.fixture
def half_vectors(float_isa):
    if not _native.has_half_vectors():
        pytest.skip("no half-precision vectors")


needs_half = pytest.mark.usefixtures("half_vectors")


def relu(graph, x):
    return graph.add(ops.Relu(), x)


def test_it_is_an_error_where_there_are_no_such_vectors(float_isa):
    if _native.has_half_vectors():
        pytest.skip("there are half-precision vectors")
    with pytest.raises(opdock.ConfigError, match="needs the half-precision vectors"):
        load_graph(relu, [noise(4)], ["neon"], config=HALF)
    with pytest.raises(ValueError, match="no half-precision vectors"):
        _native.HalfConvWeights(noise(8, 1, 1, 8))


@pytest.mark.parametrize("precision", ["half", 16, ["float16"]])
def test_an_unknown_precision_is_an_error(precision):
    config = {"backend": {"neon": {"precision": precision}}}
    with pytest.raises(opdock.ConfigError, match='must be "float32" or "float16"'):
        load_graph(relu, [noise(4)], ["neon"], config=config)


def halves(*shape):
    return noise(*shape).astype(np.float16)


def check_convolution(shape, filters, stride=1, pad=0):
    x, weights, bias = halves(*shape), halves(*filters), halves(filters[0])
    expected = convolve(x, weights, stride, 1, pad) + bias
    slides = [_native.Slide(size, stride, 1, pad) for size in filters[1:3]]
    arguments = _native.Geometry(shape, expected.shape, *slides), _native.Epilogue(bias)
    if filters[3] < shape[3]:
        kernel = _native.half_depthwise(_native.HalfDepthwiseWeights(weights), *arguments)
    else:
        kernel = _native.half_conv(_native.HalfConvWeights(weights), *arguments)
    assert_close(run_kernel(kernel, [x], expected.shape, np.float16), expected, TOLERANCE)


@needs_half
@pytest.mark.parametrize("vectors", [1, 2, 3, 4, 5])
def test_every_tile_and_partial_vector(vectors):
    for pixels in range(1, 12):
        depth = (3, 17, 128, 129, 300)[(pixels + vectors) % 5]
        check_convolution((1, 1, pixels, depth), (8 * vectors - pixels % 8, 1, 1, depth))


@needs_half
@pytest.mark.parametrize(("size", "stride"), [(3, 1), (3, 2), (5, 1), (4, 3)])
def test_windows(size, stride):
    check_convolution((2, 4, 19, 11), (11, size, size, 1), stride, pad=size // 2)
    check_convolution((1, 5, 6, 13), (9, size, size, 13), stride, pad=1)


@needs_half
def test_a_deep_sum_keeps_growing():
    """In float16 alone it would stop at 2048."""
    x = np.ones((1, 1, 2, 6000), np.float16)
    weights = _native.HalfConvWeights(np.ones((8, 1, 1, 6000)))
    geometry = _native.Geometry(x.shape, (1, 1, 2, 8))
    kernel = _native.half_conv(weights, geometry, _native.Epilogue(np.zeros(8)))
    assert np.all(run_kernel(kernel, [x], (1, 1, 2, 8), np.float16) == 6000)


@needs_half
def test_a_residual_and_slopes():
    x, weights, residual, slopes = (
        halves(1, 2, 3, 9),
        halves(21, 1, 1, 9),
        halves(1, 2, 3, 11),
        halves(21),
    )
    sums = convolve(x, weights, 1, 1, 0)
    sums[..., :11] += residual
    epilogue = _native.Epilogue(np.zeros(21), ActivationKind.prelu, 0, 0, slopes, 11)
    geometry = _native.Geometry(x.shape, sums.shape)
    kernel = _native.half_conv(_native.HalfConvWeights(weights), geometry, epilogue)
    result = run_kernel(kernel, [x, residual], sums.shape, np.float16)
    assert_close(result, np.where(sums < 0, sums * slopes, sums), TOLERANCE)


@needs_half
@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("count", [*range(1, 9), 21])
def test_conversions_and_sums_round_as_numpy_does(count):
    shape = 1, 3, 1, count
    x = noise(*shape)
    x[0, :, 0, 0] = np.nan, 1e5, 1 + 2.0**-11
    narrow = run_kernel(_native.half_conversion(shape, True), [x], shape, np.float16)
    np.testing.assert_array_equal(narrow, x.astype(np.float16))
    wide = run_kernel(_native.half_conversion(shape, False), [narrow], shape)
    np.testing.assert_array_equal(wide, narrow)
    other = halves(*shape)
    adding = _native.half_binary(BinaryOp.add, shape, shape, 3, -np.inf, np.inf)
    total = run_kernel(adding, [narrow, other], shape, np.float16)
    np.testing.assert_array_equal(total, narrow + other)


def kernels_run(build, x, spec=None):
    with recorded_programs() as programs:
        actual = load_graph(build, [spec or x], ["neon"], 1, HALF).run(x)
    expected = load_graph(build, [x], ["cpu"]).run(x)
    for got, wanted in zip(actual.values(), expected.values(), strict=True):
        assert got.dtype == np.float32
        assert_close(got, wanted, TOLERANCE)
    return launch_names(programs)


@needs_half
@pytest.mark.parametrize("spec", [None, TensorSpec("x", (None, None, None, 3), np.float32)])
def test_tensors_stay_half_between_convolutions(spec):
    def build(graph, x):
        first = conv(graph, x, 16, 3, pads=SAME)
        pooled = graph.add(ops.MaxPool2D((2, 2), strides=(2, 2)), first)
        scaled = graph.add(ops.Mul(), pooled, graph.constant(noise(16)))
        joined = graph.add(ops.Concat(3), scaled, depthwise(graph, pooled))
        return conv(graph, graph.add(ops.HardSwish(), conv(graph, joined, 9)), 8)

    names = kernels_run(build, noise(1, 8, 10, 3), spec)
    assert (names[0], names[-1]) == ("narrow", "widen")
    assert not {"narrow", "widen"} & {*names[1:-1]}


@needs_half
def test_long_sums_and_exponentials_are_float32():
    def build(graph, x):
        y = conv(graph, x, 8)
        return y, graph.add(ops.Mean((1, 2)), y), graph.add(ops.Sigmoid(), y)

    names = kernels_run(build, noise(1, 6, 6, 4))
    assert names[:3] == ["narrow", "conv", "widen"]
    assert sorted(names[3:]) == ["reduce", "reduce", "unary"]


@needs_half
@pytest.mark.parametrize("size", [1e6, 1e-7])
def test_constants_outside_its_range_stay_float32(size):
    def weighted(graph, x):
        return graph.add(ops.Conv2D(), x, graph.constant(noise(8, 1, 1, 4) * np.float32(size)))

    def scaled(graph, x):
        return graph.add(ops.Mul(), conv(graph, x, 8), graph.constant(np.float32([size])))

    assert kernels_run(weighted, noise(1, 2, 2, 4)) == ["conv"]
    assert kernels_run(scaled, noise(1, 2, 2, 4)) == ["narrow", "conv", "widen", "binary"]


@needs_half
def test_a_transposed_convolution():
    def build(graph, x):
        return conv(graph, x, 8, 3, ops.TransposeConv2D, strides=(2, 2))

    assert "narrow" in kernels_run(build, noise(1, 3, 4, 5))


@needs_half
@pytest.mark.slow
@pytest.mark.skipif("OPDOCK_TEST_DATA" not in os.environ, reason="OPDOCK_TEST_DATA is not set")
@pytest.mark.parametrize("name", ["support_mobilenet_v1_0.25_224_float", "mobilenet_v2_float"])
def test_photographs_keep_their_top_class(name):
    image = pytest.importorskip("PIL.Image")
    data = Path(os.environ["OPDOCK_TEST_DATA"])
    path = data / "models" / f"{name}.tflite"
    models = [opdock.load(path, backends=["neon"], config=config) for config in ({}, HALF)]
    for photograph in "chelsea.png", "coffee.png", "parrot.jpg":
        pixels = image.open(data / "inputs" / photograph).convert("RGB").resize((224, 224))
        x = np.asarray(pixels, np.float32)[None] / 127.5 - 1
        (single,), (half,) = (model.run(x).values() for model in models)
        assert half.argmax() == single.argmax()
