from importlib.util import find_spec

import numpy as np
import pytest

import opdock
from opdock import Layout, PermuteFactor, Quantization, TensorSpec, ops
from opdock.testing import load_graph
from support.arrays import noise
from support.toy_backends import only, steps_of, toy_backend

X = noise(2, 3, 4, 5)


def relu(graph, x):
    return graph.add(ops.Relu(), x)


def permutes(model):
    return [step.permute["kind"] for step in model.plan.steps if step.op == "Permute"]


def test_permute_factors_are_values():
    factor = PermuteFactor("a", Layout.NHWC)
    assert len({factor, PermuteFactor("a", "NHWC"), PermuteFactor("b", Layout.NHWC)}) == 2
    assert factor != PermuteFactor("a", Layout.NCHW)
    with pytest.raises(AttributeError):
        factor.backend = "b"


def test_a_kernel_sees_its_own_layout_and_the_caller_the_models():
    first = toy_backend("first", "NCHW")
    model = load_graph(lambda g, x: relu(g, relu(g, x)), [X], [first])
    np.testing.assert_array_equal(only(model.run(X)), np.maximum(X, 0))
    assert [node.inputs[0].shape for node in first.seen] == [(2, 5, 3, 4)] * 2
    assert permutes(model) == ["NHWC_TO_NCHW", "NCHW_TO_NHWC"]
    assert [step.bytes for step in model.plan.steps if step.op == "Permute"] == [X.nbytes] * 2


def test_users_with_one_factor_share_one_permute():
    def build(graph, x):
        return graph.add(ops.Add(), relu(graph, x), graph.add(ops.Mul(), x, x))

    backends = [toy_backend("a", "NCHW", ["Relu"]), toy_backend("b", "NCHW")]
    assert permutes(load_graph(build, [X], backends)) == ["NHWC_TO_NCHW", "NCHW_TO_NHWC"]


def test_host_backends_with_one_layout_share_buffers():
    backends = [toy_backend("a", ops=["Relu"]), toy_backend("b")]
    model = load_graph(lambda g, x: g.add(ops.Add(), relu(g, x), x), [X], backends)
    assert steps_of(model) == [("Relu", "a"), ("Add", "b")]


def test_other_ranks_keep_the_models_order():
    model = load_graph(relu, [X[0]], [toy_backend("first", "NCHW")])
    assert [(step.op, step.layout) for step in model.plan.steps] == [("Relu", "UNKNOWN")]


def test_a_transpose_cancels_a_permute():
    def build(graph, x):
        inner = relu(graph, graph.add(ops.Transpose((0, 2, 3, 1)), x))
        return graph.add(ops.Transpose((0, 3, 1, 2)), inner)

    model = load_graph(build, [X], [toy_backend("first", "NCHW")])
    assert steps_of(model) == [("Relu", "first")]
    np.testing.assert_array_equal(only(model.run(X)), np.maximum(X, 0))


def test_a_transpose_absorbs_a_permute():
    def build(graph, x):
        return graph.add(ops.Transpose((3, 2, 1, 0)), relu(graph, x))

    model = load_graph(build, [X], [toy_backend("first", "NCHW")])
    assert [step.op for step in model.plan.steps] == ["Permute", "Relu", "Transpose"]
    np.testing.assert_array_equal(only(model.run(X)), np.maximum(X, 0).T)


def test_axes_of_size_one_need_no_permute():
    x = noise(2, 1, 1, 5)
    first = toy_backend("first", "NCHW")
    model = load_graph(relu, [x], [first])
    np.testing.assert_array_equal(only(model.run(x)), np.maximum(x, 0))
    assert permutes(model) == []
    assert first.seen[1].inputs[0].shape == (2, 5, 1, 1)


def test_constants_are_converted_at_load():
    first, scale = toy_backend("first", "NCHW"), noise(4, 5)
    model = load_graph(lambda g, x: g.add(ops.Mul(), x, g.constant(scale)), [X], [first])
    np.testing.assert_array_equal(only(model.run(X)), X * scale)
    constant = first.seen[0].inputs[1].data
    assert (constant.shape, constant.flags.c_contiguous) == ((1, 5, 1, 4), True)
    assert len(permutes(model)) == 2


def test_a_flexible_backend_is_not_permuted_for_elementwise_work():
    flexible = toy_backend("flexible", "NHWC", flexible_layout=True)
    model = load_graph(relu, [X], [flexible], layout="NCHW")
    assert [(step.op, step.layout) for step in model.plan.steps] == [("Relu", "UNKNOWN")]


def test_a_per_channel_axis_follows_its_channels():
    first, seen = toy_backend("first", "NCHW"), []
    first.kernel("Dequantize")(lambda node, inputs, outputs: seen.append(node.inputs[0]))
    spec = TensorSpec("x", (2, 3, 4, 5), np.int8, Quantization([1, 2, 3], axis=1))

    def build(graph, x):
        return graph.add(ops.Dequantize(), graph.add(ops.Transpose((0, 2, 3, 1)), x))

    load_graph(build, [spec], [first]).run(np.zeros(spec.shape, np.int8))
    assert seen[0].shape[seen[0].quantization.axis] == 3


def test_the_destination_is_asked_for_a_permute_before_the_source():
    backends = [toy_backend("first", "NCHW", ["Relu"]), toy_backend("last")]
    model = load_graph(lambda g, x: g.add(ops.Add(), y := relu(g, x), y), [X], backends)
    assert [backend for op, backend in steps_of(model) if op == "Permute"] == ["first", "last"]


def test_without_any_permute_kernel_the_reference_is_used_or_missed():
    def load():
        return load_graph(relu, [X], [toy_backend("bare", "NCHW", permutes=False)])

    if find_spec("opdock_cpu"):
        assert steps_of(load())[0] == ("Permute", "cpu")
    else:
        with pytest.raises(opdock.BackendError, match="needs the reference backend"):
            load()


@pytest.mark.parametrize("seed", range(40))
def test_a_chain_of_reshapes_and_transposes_keeps_every_element_s_place(seed):
    rng = np.random.default_rng(seed)
    x = expected = np.arange(24, dtype=np.float32).reshape(2, 1, 3, 4)
    chain = []
    for _ in range(5):
        if rng.random() < 0.4:
            owners = rng.integers(rng.integers(2, 6), size=5)
            sizes = np.array([2, 2, 2, 3, 1])
            shape = tuple(int(sizes[owners == axis].prod()) for axis in range(owners.max() + 1))
            chain.append(ops.Reshape(shape))
            expected = expected.reshape(shape)
        else:
            chain.append(ops.Transpose(tuple(rng.permutation(expected.ndim).tolist())))
            expected = expected.transpose(chain[-1].axes)

    def build(graph, y):
        y = relu(graph, y)
        for attrs in chain:
            y = graph.add(attrs, y)
        return relu(graph, y)

    model = load_graph(build, [x], [toy_backend("first", "NCHW")])
    np.testing.assert_array_equal(only(model.run(x)), expected, strict=True)
