"""Each operator as the backend lowers it, against cpu."""

import numpy as np
import pytest

import opdock
from opdock import ops
from opdock.testing import load_graph
from opdock_neon import _native
from support.arrays import noise
from support.native import run_kernel
from support.neon_graphs import SAME, check_against_cpu, conv

pytest.importorskip("opdock_cpu")

IMAGE = (2, 5, 6, 7)
CLAMP = ops.Activation(-0.5, 1)
TYPES = ["bool", "int8", "float16", "int32", "int64", "complex128"]


def check(attrs, *inputs, **options):
    return check_against_cpu(
        lambda graph, *operands: graph.add(attrs, *operands), inputs, **options
    )


def numbers(dtype, *shape):
    return (
        np.random.default_rng(shape).integers(0, 2 if dtype == "bool" else 100, shape).astype(dtype)
    )


@pytest.mark.parametrize(
    "attrs",
    [
        *(ops.Abs(), ops.Erf(), ops.Exp(), ops.Neg(), ops.Relu(), ops.Sigmoid(), ops.Tanh()),
        *(ops.Clip(-1, 0.5), ops.Gelu(), ops.Gelu(True), ops.HardSwish(), ops.LeakyRelu(0.2)),
        *(ops.Elu(0.5), ops.Log(), ops.Softplus(), ops.ArgMax(3), ops.ArgMin(3)),
        *(ops.Sqrt(), ops.Rsqrt(), ops.Softmax(3, 0.5), ops.Softmax(1), ops.LayerNorm()),
        *(ops.Mean((1, 2)), ops.Sum((0, 3)), ops.ReduceMax((0, 1, 2, 3)), ops.ReduceMin((2,))),
        ops.AveragePool2D((5, 6)),
        ops.AveragePool2D((5, 6), activation=CLAMP),
        ops.AveragePool2D((2, 3), strides=(1, 2), pads=((3, 0), (1, 2))),
        ops.MaxPool2D((5, 6)),
        ops.MaxPool2D((2, 2), dilations=(2, 3), pads=SAME, activation=CLAMP),
        ops.MaxPool2D((1, 1), pads=SAME),
        ops.Resize((9, 4), coordinates="half_pixel"),
        ops.Resize((3, 13), coordinates="align_corners"),
    ],
    ids=str,
)
def test_functions_of_one_float_tensor(attrs):
    x = noise(*IMAGE)
    x[1, 2, 3, 4] = np.nan
    check(attrs, x)


@pytest.mark.parametrize(
    "attrs",
    [
        *(ops.Add(CLAMP), ops.Sub(), ops.Mul(), ops.Div(CLAMP)),
        *(ops.Maximum(), ops.Minimum(), ops.PRelu(), ops.SquaredDifference()),
    ],
    ids=str,
)
def test_functions_of_two(attrs):
    check(attrs, noise(3, 1, 5), noise(4, 1))


def test_scalars_and_ranks_above_four():
    check(ops.Mul(), np.array(2, np.float32), np.array(3, np.float32))
    check(ops.Relu(), np.array(-2, np.float32))
    check(ops.Add(), noise(2, 1, 3, 1, 2, 3), noise(2, 1, 2, 1, 3))


@pytest.mark.parametrize(
    ("kind", "outputs", "size", "attrs"),
    [
        (ops.Conv2D, 5, 3, {"strides": (2, 1), "dilations": (1, 2), "pads": ((0, 2), (3, 1))}),
        (ops.Conv2D, 6, 2, {"groups": 2, "activation": CLAMP}),
        (ops.Conv2D, 8, 3, {"groups": 8}),
        (ops.DepthwiseConv2D, 8, 3, {"strides": (1, 2), "dilations": (2, 1), "pads": SAME}),
        (ops.DepthwiseConv2D, 24, 3, {"pads": SAME}),
        (ops.TransposeConv2D, 1, 2, {"strides": (2, 2), "activation": CLAMP}),
        (ops.TransposeConv2D, 5, 3, {"strides": (2, 3), "pads": ((0, 1), (1, 1))}),
        (ops.TransposeConv2D, 3, 4, {"strides": (1, 2), "pads": ((5, 1), (6, 3))}),
        (ops.TransposeConv2D, 3, 1, {"strides": (3, 2), "pads": ((-1, -2), (0, -1))}),
    ],
)
def test_convolutions(kind, outputs, size, attrs):
    check_against_cpu(
        lambda graph, x: conv(graph, x, outputs, size, kind, **attrs), [noise(2, 6, 7, 8)]
    )


@pytest.mark.parametrize(
    ("attrs", "channels", "filters", "kernel"),
    [
        (ops.DepthwiseConv2D(pads=((1, 1), (1, 1))), 37, (37, 3, 3, 1), "depthwise"),
        (ops.DepthwiseConv2D(strides=(2, 1)), 5, (5, 4, 2, 1), "depthwise"),
        (ops.DepthwiseConv2D(), 3, (6, 2, 2, 1), "matmul"),
        (ops.Conv2D(groups=2, dilations=(1, 2)), 6, (4, 3, 2, 3), "matmul"),
    ],
)
def test_groups_of_filters_that_the_model_computes(float_isa, attrs, channels, filters, kernel):
    inputs = [noise(2, 7, 6, channels), noise(*filters), noise(filters[0])]
    assert kernel in check_against_cpu(lambda graph, *x: graph.add(attrs, *x), inputs, threads=2)


@pytest.mark.parametrize(
    ("attrs", "filters"),
    [
        (ops.TransposeConv2D(strides=(2, 2)), (5, 3, 3, 6)),
        (ops.TransposeConv2D(strides=(2, 1), pads=((1, 1), (2, 0)), groups=2), (4, 4, 3, 3)),
        (
            ops.TransposeConv2D(strides=(2, 3), groups=6, activation=ops.Activation(0, 6)),
            (6, 2, 4, 1),
        ),
    ],
)
def test_transposed_filters_that_the_model_computes(attrs, filters):
    inputs = [noise(2, 4, 5, 6), noise(*filters), noise(filters[0])]
    assert "gather" in check_against_cpu(lambda graph, *x: graph.add(attrs, *x), inputs)


@pytest.mark.parametrize(("mode", "kernel"), [("linear", "resize"), ("nearest", "remap")])
def test_an_image_shrinks_before_its_channels_move(mode, kernel):
    def build(g, x):
        return g.add(ops.Resize((5, 4), mode, "half_pixel"), x)

    launches = check_against_cpu(build, [noise(2, 3, 17, 19)], layout="NCHW")
    assert launches[0] == kernel


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_the_channels_of_many_pixels_are_reversed(dtype):
    x = (noise(2, 301, 3) * 9 + 99).astype(dtype)
    kernel = _native.strided_copy(x.itemsize, x.size, 5, (2, 300, 3), (903, 3, -1))
    np.testing.assert_array_equal(run_kernel(kernel, [x], (2, 300, 3), dtype), x[:, 1:, ::-1])


def test_winograd_is_chosen_only_where_it_pays():
    def build(graph, x):
        return conv(graph, x, 32, 3, pads=SAME)

    assert check_against_cpu(build, [noise(1, 8, 8, 32)]) == ["winograd"]
    assert check_against_cpu(build, [noise(1, 1, 2, 32)]) == ["conv"]


def test_a_channels_first_model_is_turned_inside_the_program():
    def build(graph, x):
        return graph.add(ops.Conv2D(), x, graph.constant(noise(4, 3, 2, 2)))

    assert check_against_cpu(build, [noise(2, 3, 5, 6)], layout="NCHW") == [
        "transpose",
        "conv",
        "transpose",
    ]


@pytest.mark.parametrize("shape", [(7,), (3, 7), (2, 3, 4, 7), (2, 1, 2, 3, 7)])
def test_fully_connected(shape):
    def build(graph, x):
        return graph.add(ops.FullyConnected(CLAMP), x, graph.constant(noise(9, 7)))

    check_against_cpu(build, [noise(*shape)])


@pytest.mark.parametrize("transpose_a", [False, True])
@pytest.mark.parametrize("transpose_b", [False, True])
def test_batch_matmul_broadcasts(transpose_a, transpose_b):
    a, b = noise(2, 1, 4, 5), noise(3, 5, 6)
    a, b = (
        x.swapaxes(-1, -2).copy() if flag else x for x, flag in [(a, transpose_a), (b, transpose_b)]
    )
    check(ops.BatchMatMul(transpose_a, transpose_b), a, b)


def test_layer_norm_takes_its_scale_and_bias_at_run_time():
    check(ops.LayerNorm(0.01), noise(3, 9), *noise(2, 9))


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize(
    "attrs",
    [
        ops.Reshape((10, 42)),
        ops.Transpose((3, 0, 2, 1)),
        ops.Transpose((2, 1, 0, 3)),
        ops.Slice((range(1, 2), range(4, -1, -2), range(1, 5), range(7))),
        ops.Slice((range(2), range(5), range(6), range(6, 0, -3))),
        ops.Tile((2, 1, 3, 2)),
        ops.Resize((10, 4), "nearest"),
    ],
    ids=str,
)
def test_moves_of_every_element_size(attrs, dtype):
    check(attrs, numbers(dtype, *IMAGE))


@pytest.mark.parametrize("mode", ["constant", "reflect", "symmetric", "edge", "wrap"])
@pytest.mark.parametrize("rank", [1, 2, 4, 5])
def test_padding(mode, rank):
    pads = ((1, 0), (0, 2), (0, 0), (2, 1), (1, 2))[-rank:]
    check(ops.Pad(pads, mode, 7), numbers("int16", *(3, 3, 2, 20, 4)[-rank:]))


@pytest.mark.parametrize("axis", range(4))
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_concat(axis, dtype):
    shapes = [(*IMAGE[:axis], size, *IMAGE[axis + 1 :]) for size in (1, 3, 11, 70)]
    check(ops.Concat(axis), *(numbers(dtype, *shape) for shape in shapes))


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_gather(axis, dtype):
    check(ops.Gather(axis), noise(3, 4, 5), np.array([[2, -3], [0, -1]], dtype))


@pytest.mark.parametrize("index", [3, -4, 2**40])
def test_an_index_out_of_range_is_an_input_error(index):
    inputs = [noise(3, 4), np.array([index])]
    model = load_graph(
        lambda graph, *operands: graph.add(ops.Gather(), *operands), inputs, ["neon"]
    )
    with pytest.raises(opdock.InputError, match="out of range"):
        model.run(*inputs)
    np.testing.assert_array_equal(model.run(inputs[0], np.array([1]))["output0"], inputs[0][1:2])


def test_what_neon_refuses_goes_to_the_next_backend_with_the_reason():
    def refusal(attrs, *inputs):
        model = load_graph(lambda graph, *x: graph.add(attrs, *x), inputs, ["neon", "cpu"])
        model.run(*inputs)
        (step,) = model.plan.steps
        return step.refusals["neon"]

    assert "not constant" in refusal(ops.Conv2D(), noise(1, 33, 3, 4), noise(4, 33, 1, 4))
    assert "empty" in refusal(ops.Softmax(), noise(0, 3))


@pytest.mark.parametrize(("exponent", "expected"), [(2, ["unary"]), (3, ["unary", "binary"])])
def test_squares_and_cubes(exponent, expected):
    def build(g, x):
        return g.add(ops.Pow(), x, g.constant(exponent, np.float32))

    assert check_against_cpu(build, [noise(*IMAGE)]) == expected


@pytest.mark.parametrize("channels", [2, 7, 40])
@pytest.mark.parametrize("special", [np.nan, np.inf, -np.inf])
def test_softmax_of_what_is_not_finite(channels, special):
    x = noise(channels + 1, channels)
    np.fill_diagonal(x, special)
    x[-1] = special
    check(ops.Softmax(1), x)
    check(ops.LogSoftmax(1), x)


@pytest.mark.parametrize(("depth", "groups"), [(3, 1), (17, 1), (33, 1), (1, 24), (5, 2)])
@pytest.mark.parametrize("strides", [(1, 1), (2, 2)])
def test_an_infinite_weight_that_meets_no_padding(depth, groups, strides):
    weights = noise(24, 1, 1, depth)
    weights[0, 0, 0, -1], weights[-1, 0, 0, 0] = np.inf, -np.inf

    def build(g, x):
        return [g.add(ops.Conv2D(groups=groups, strides=strides), x, g.constant(weights))]

    check_against_cpu(build, [noise(1, 5, 7, depth * groups)])


@pytest.mark.parametrize("shape", [(7,), (6, 1), (1,)])
def test_a_short_constant_on_either_side(shape):
    def build(g, x):
        values = g.constant(noise(*shape))
        return g.add(ops.Sub(), x, values), g.add(ops.Sub(), values, x)

    check_against_cpu(build, [noise(*IMAGE)])
