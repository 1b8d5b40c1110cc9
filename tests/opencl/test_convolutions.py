import numpy as np
import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

import opdock
from opdock import Quantization, TensorSpec, ops
from opdock.testing import load_graph
from support.opencl_operands import TYPES, spec, values, weighted

examples = settings(
    max_examples=25,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


@st.composite
def geometries(draw, least_pad=0):
    return {
        "strides": draw(pairs(1, 3)),
        "dilations": draw(pairs(1, 2)),
        "pads": (draw(pairs(least_pad, 2)), draw(pairs(least_pad, 2))),
        "activation": draw(st.sampled_from([ops.Activation(), ops.Activation(0, 1)])),
    }


# Widths and channels lie below, on and above the vectors of 4 and 8, and the block of 8.
images = st.tuples(st.integers(1, 2), st.integers(5, 9), st.sampled_from([5, 8, 9, 16, 27]))
channels = st.sampled_from([1, 3, 8, 9, 17])


@pytest.fixture(params=["own", "other"])
def lanes(request, monkeypatch):
    """Run with the device's vector width, and with the one that other devices get."""
    if request.param == "other":
        device = request.getfixturevalue("other_width")
        monkeypatch.setattr("opdock_opencl.context.open_device", lambda choice: device)


@pytest.fixture(scope="session")
def other_width():
    from opdock_opencl.device import Device
    from opdock_opencl.discovery import open_device

    device = Device(open_device().handle)
    device.lanes = {4: 8, 8: 4}[device.lanes]
    return device


@pytest.mark.usefixtures("lanes")
@pytest.mark.parametrize("dtype", TYPES)
class TestAgainstCpu:
    @examples
    @given(geometries(), images, pairs(1, 3), channels, channels, st.integers(1, 2), st.booleans())
    def test_convolution(self, agree, dtype, geometry, image, taps, inputs, outputs, groups, bias):
        attrs, shape = ops.Conv2D(groups=groups, **geometry), (*image, inputs * groups)
        build = weighted(attrs, (outputs * groups, *taps, inputs), dtype, bias)
        agree(build, values(shape, dtype), specs=[spec(shape, dtype)])

    @examples
    @given(geometries(-1), images, pairs(1, 4), channels, channels, st.integers(1, 2))
    def test_transposed(self, agree, dtype, geometry, image, taps, inputs, outputs, groups):
        attrs, shape = ops.TransposeConv2D(groups=groups, **geometry), (*image, inputs * groups)
        build = weighted(attrs, (outputs * groups, *taps, inputs), dtype)
        agree(build, values(shape, dtype), specs=[spec(shape, dtype)])

    @examples
    @given(geometries(), images, pairs(1, 5), channels, st.integers(1, 3))
    def test_depthwise(self, agree, dtype, geometry, image, taps, inputs, multiplier):
        assume(all((n - 1) * d < 5 for n, d in zip(taps, geometry["dilations"], strict=True)))
        shape = (*image, inputs)
        build = weighted(ops.DepthwiseConv2D(**geometry), (inputs * multiplier, *taps, 1), dtype)
        agree(build, values(shape, dtype), specs=[spec(shape, dtype)])

    @pytest.mark.parametrize("image", [(1, 1, 1), (5, 1, 1), (1, 1, 3), (2, 7, 7), (0, 3, 3)])
    def test_pointwise(self, agree, dtype, image):
        shape = (*image, 5)
        build = weighted(ops.Conv2D(), (11, 1, 1, 5), dtype)
        agree(build, values(shape, dtype), specs=[spec(shape, dtype)])

    @pytest.mark.parametrize("shape", [(7,), (4, 1), (2, 3, 33), (0, 3), (2, 0)])
    @pytest.mark.parametrize("outputs", [1, 8, 13])
    def test_fully_connected(self, agree, dtype, shape, outputs):
        build = weighted(ops.FullyConnected(ops.Activation(-1, 1)), (outputs, shape[-1]), dtype)
        agree(build, values(shape, dtype), specs=[spec(shape, dtype)])


@pytest.mark.parametrize("attrs", [ops.Conv2D, ops.DepthwiseConv2D, ops.TransposeConv2D])
def test_nan_passes_the_clamp_and_stays_in_its_windows(agree, attrs):
    x = values((1, 6, 11, 1), "float32")
    x[0, 2, -1] = x[0, 5, 0] = np.nan
    attrs = attrs(pads=((1, 1), (1, 1)), activation=ops.Activation(0, 6))
    agree(weighted(attrs, (2, 3, 3, 1), "float32"), x)


def test_an_empty_image_gives_the_bias_in_its_padding(agree):
    build = weighted(ops.Conv2D(pads=((1, 1), (2, 2))), (3, 1, 1, 2), "float32")
    agree(build, values((1, 2, 0, 2), "float32"))


def test_weights_that_vary_are_left_to_another_backend():
    arrays = [values((2, 3), "float32"), values((4, 3), "float32")]
    model = load_graph(lambda g, x, w: g.add(ops.FullyConnected(), x, w), arrays, "opencl,cpu")
    assert "must be constant" in model.plan.steps[0].refusals["opencl"]


def test_sums_that_could_wrap_are_refused():
    def load(weight):
        def build(graph, x):
            weights = graph.constant(np.full((1, 70_000), weight), np.int8, Quantization(1))
            return graph.add(ops.FullyConnected(), x, weights)

        return load_graph(build, [TensorSpec("x", (1, 70_000), np.int8, Quantization(1))], "opencl")

    assert load(100).plan.steps[1].backend == "opencl"
    with pytest.raises(opdock.UnsupportedError, match="32 bits"):
        load(127)


@pytest.mark.parametrize("kind", [ops.Conv2D, ops.DepthwiseConv2D, ops.TransposeConv2D])
@pytest.mark.parametrize("is_in_weights", [False, True])
def test_an_infinity_reaches_only_its_own_windows(kind, is_in_weights):
    x, weights = np.ones((1, 5, 21, 1), np.float32), np.ones((1, 3, 3, 1), np.float32)
    (weights[0, 0, 0] if is_in_weights else x[0, 2, 7])[0] = np.inf

    def build(graph, x):
        return graph.add(kind(strides=(2, 2), pads=((1, 1), (1, 1))), x, graph.constant(weights))

    actual, expected = (load_graph(build, [x], ids).run(x) for ids in (["opencl", "cpu"], ["cpu"]))
    assert not np.isnan(expected["output0"]).any()
    np.testing.assert_array_equal(actual["output0"], expected["output0"])
