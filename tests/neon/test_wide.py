"""Nodes with 16-bit activations, against cpu's exact sums."""

import numpy as np
import pytest

from opdock import Quantization, TensorSpec, ops
from opdock.testing import load_graph
from support.quantized_graphs import assert_within_steps, check_quantized, stored

pytest.importorskip("opdock_cpu")

both_types = pytest.mark.parametrize(("dtype", "zero_point"), [(np.int16, -5), (np.uint16, 40000)])
INPUT_STEPS = Quantization(1e-4, 0)
LAYERS = {
    "dense": (ops.Conv2D(pads=((1, 1), (1, 1))), (1, 9, 9, 64), (20, 3, 3, 64)),
    "clamped": (ops.Conv2D(activation=ops.Activation(0, 2)), (2, 5, 4, 3), (9, 2, 2, 3)),
    "depthwise": (ops.DepthwiseConv2D(strides=(2, 2)), (1, 9, 9, 19), (19, 3, 3, 1)),
    "transposed": (ops.TransposeConv2D(strides=(2, 2)), (1, 4, 5, 16), (16, 3, 3, 16)),
    "deep": (ops.FullyConnected(), (3, 4099), (17, 4099)),
}


def full_scale(*shape):
    return np.random.default_rng(shape).integers(-(2**15), 2**15, shape, np.int16)


def layer(attrs, filters, gain=1, dtype=np.int16, zero_point=0):
    """With a `gain` of 1, the result's range is about four times its spread on noise."""

    def build(graph, x):
        scales = np.linspace(0.5, 1, filters[0]) / (74 * np.prod(filters[1:]) ** 0.5)
        weights = graph.constant(stored(np.int8, *filters), quantization=Quantization(scales, 0, 0))
        sums = full_scale(filters[0]).astype(np.int64) * 100
        sums[0] = -(2**40)
        bias = graph.constant(sums, quantization=Quantization(scales * 1e-4, 0, 0))
        if dtype != np.int16:
            x = graph.add(ops.Quantize(np.dtype(dtype), Quantization(1e-4, zero_point)), x)
        steps = Quantization(2e-4 / gain, zero_point)
        return graph.add(attrs, x, weights, bias, quantization=steps)

    return build


@both_types
def test_conversions_saturate_and_round_ties_to_even(isa, dtype, zero_point):
    def build(graph, x):
        y = graph.add(ops.Quantize(np.dtype(dtype), Quantization(0.25, zero_point)), x)
        return y, graph.add(ops.Dequantize(), y)

    sizes = np.float32([0, 0.125, 0.375, 8191.9, 2**20, 2**22, 3e6, 2**31, 1e38, np.inf, np.nan])
    check_quantized(build, [np.append(sizes, -sizes[1:])], slack=0)


@both_types
@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_is_within_a_step_of_its_exact_sums(isa, name, dtype, zero_point):
    attrs, shape, filters = LAYERS[name]
    build = layer(attrs, filters, 1, dtype, zero_point)
    check_quantized(build, [full_scale(*shape)], steps=INPUT_STEPS)


@pytest.mark.parametrize(("gain", "backend"), [(32, "neon"), (4096, "cpu")])
def test_sums_that_cancel_beyond_the_digits_of_float32_are_left_to_the_reference(gain, backend):
    attrs, _, filters = LAYERS["deep"]
    x, build = full_scale(200, filters[1]), layer(attrs, filters, gain)
    spec = TensorSpec("x", x.shape, x.dtype, INPUT_STEPS)
    model, exact = (load_graph(build, [spec], backends) for backends in (["neon", "cpu"], ["cpu"]))
    assert_within_steps(*model.run(x).values(), *exact.run(x).values(), 1)
    assert {step.backend for step in model.plan.steps} == {backend}


@pytest.mark.parametrize(
    "attrs",
    [
        ops.Add(ops.Activation(-1, 3)),
        ops.Mul(),
        ops.AveragePool2D(window=(3, 3), pads=((1, 1), (1, 1))),
        ops.MaxPool2D(window=(2, 2), strides=(2, 2)),
        ops.Mean((1, 2)),
        ops.Quantize(np.dtype(np.int8), Quantization(0.02, 3)),
    ],
    ids=lambda attrs: attrs.name,
)
def test_other_nodes_go_through_floats(isa, attrs):
    inputs = [full_scale(1, 6, 7, 11), full_scale(1, 1, 7, 11)][: attrs.arity()[0]]
    check_quantized(lambda graph, *x: graph.add(attrs, *x), inputs, steps=INPUT_STEPS)
