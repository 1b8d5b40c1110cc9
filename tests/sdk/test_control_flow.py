"""Shapes that depend on values, branches, loops and state, on hand-wired source graphs."""

import numpy as np
import pytest

import opdock
from opdock import Layout, TensorSpec, ops
from opdock.formats.branch import Branch
from opdock.formats.file import ModelFile
from opdock.formats.loop import Loop
from opdock.formats.source import Signature, SourceGraph, SourceModel, SourceNode
from opdock.formats.tensor_values import value_of
from opdock.runtime.loaded import LoadedModel
from opdock.settings import resolve_settings
from support.toy_backends import only, toy_backend


def node(inputs, outputs, action):
    return SourceNode(outputs[0], "Test", tuple(inputs), tuple(outputs), action)


def graph(inputs, outputs, *nodes):
    """Tensor names are single letters, so that a string lists them."""
    return SourceGraph(tuple(inputs), nodes, tuple(outputs))


def operator(attrs):
    return lambda builder, inputs: builder.add(attrs, *inputs)


def specs(names):
    return tuple(TensorSpec(name, None, np.dtype(np.float32)) for name in names)


def load(main, state="", initial=None, **limits):
    backend = toy_backend("toy")
    backend.kernel("Less")(lambda node, inputs, outputs: np.less(*inputs, out=outputs[0]))
    inputs, outputs = (names[: len(names) - len(state)] for names in (main.inputs, main.outputs))
    source = SourceModel(
        "test",
        Layout.NHWC,
        Signature(main, specs(inputs), specs(outputs), tuple(state)),
        initial_state=initial and Signature(initial, (), specs(state)),
    )
    settings = resolve_settings([backend], config={"limits": limits})
    return opdock.Model(LoadedModel(ModelFile("test.model", b""), source, settings).planned())


def reshape_by_value(builder, inputs):
    return builder.reshape(inputs[0], value_of(builder, inputs[1]))


def test_a_shape_follows_a_computed_value():
    model = load(
        graph(
            "xs",
            "yz",
            node("x", "r", operator(ops.Relu())),
            node("ss", "d", operator(ops.Add())),
            node("rd", "y", reshape_by_value),
            node("xd", "z", reshape_by_value),
        )
    )
    x = np.arange(-8, 8, dtype=np.float32)
    for half in ([1, 4], [2, 2], [1, 4]):
        y, z = model.run(x, half).values()
        np.testing.assert_array_equal(z, x.reshape([2 * size for size in half]))
        np.testing.assert_array_equal(y, np.maximum(z, 0))
    assert model.plan.pending is None
    with pytest.raises(opdock.ModelError, match=r"test\.model: node 'y'.*cannot be reshaped"):
        model.run(x, [3, 3])


def test_a_lowering_may_ask_for_values_that_it_computes_itself():
    def crop(builder, inputs):
        x, n = inputs
        start = int(value_of(builder, builder.add(ops.Add(), n, n)))
        stop = int(value_of(builder, builder.add(ops.Mul(), n, n)))
        return builder.add(ops.Slice((range(start, stop),)), x)

    model = load(graph("xn", "y", node("xn", "y", crop)))
    x = np.arange(20, dtype=np.float32)
    assert [only(model.run(x, n)).tolist() for n in (3, 2, 3)] == [[6, 7, 8], [], [6, 7, 8]]


def test_a_branch_may_give_other_shapes_on_each_side():
    twice = graph("v", "w", node("vv", "w", operator(ops.Concat(0))))
    branch = Branch(twice, graph("v", "v"))
    model = load(graph("cx", "z", node("cx", "y", branch), node("yy", "z", operator(ops.Add()))))
    assert [only(model.run(c, [1])).tolist() for c in (1, 0, 1)] == [[2, 2], [2], [2, 2]]
    with pytest.raises(opdock.ModelError, match="a condition must be a single value"):
        model.run([1, 1], [1])


def doubling_loop():
    condition = graph("vl", "c", node("vl", "c", operator(ops.Less())))
    body = graph("vl", "wlv", node("vv", "w", operator(ops.Add())))
    return graph("xn", "ys", node("xn", "yms", Loop(condition, body, specs("s"))))


def test_a_loop_carries_values_and_stacks_its_scans():
    model = load(doubling_loop())
    assert [array.tolist() for array in model.run(1, 5).values()] == [8, [1, 2, 4]]
    assert [array.tolist() for array in model.run(9, 5).values()] == [9, []]


def test_an_endless_loop_meets_its_limit():
    with pytest.raises(opdock.ModelError, match=r"node 'y'.*limit of 50.*limits\.loop_iterations"):
        load(doubling_loop(), loop_iterations=50).run(0, 5)


def test_nested_loops_share_one_limit():
    (inner,) = doubling_loop().nodes
    condition = graph("xn", "c", node("xn", "c", operator(ops.Less())))
    body = graph("xn", "wny", inner, node("xx", "w", operator(ops.Add())))
    nested = graph("xn", "s", node("xn", "yms", Loop(condition, body, specs("s"))))
    # The outer loop turns 3 times, and the inner one 3, 2 and 1 times.
    assert only(load(nested, loop_iterations=9).run(1, 5)).tolist() == [8, 8, 8]
    with pytest.raises(opdock.ModelError, match=r"limits\.loop_iterations"):
        load(nested, loop_iterations=8).run(1, 5)


def test_state_persists_until_reset_and_survives_a_failed_run():
    initial = graph("", "t", node("", "t", lambda builder, _: builder.constant([0, 0], np.float32)))
    model = load(graph("xt", "uu", node("xt", "u", operator(ops.Add()))), "t", initial)
    assert [only(model.run(n)).tolist() for n in (1, 2)] == [[1, 1], [3, 3]]
    with pytest.raises(opdock.ModelError, match="do not broadcast"):
        model.run([1, 2, 3])
    assert only(model.run(1, outputs=["t"])).tolist() == [3, 3]
    model.reset()
    assert only(model.run(5)).tolist() == [5, 5]


def test_any_tensor_can_be_asked_for_by_name():
    nodes = node("x", "r", operator(ops.Relu())), node("rr", "y", operator(ops.Add()))
    model = load(graph("x", "y", *nodes))
    results = model.run([-1, 2], outputs=["r", "y"])
    assert {name: array.tolist() for name, array in results.items()} == {"r": [0, 2], "y": [0, 4]}
    with pytest.raises(opdock.InputError, match="unknown tensor 'rr'; did you mean 'r'"):
        model.run([1], outputs=["rr"])


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([node("q", "y", operator(ops.Relu()))], "'q' is read before anything writes it"),
        ([node("x", "y", operator(ops.Relu()))] * 2, "'y' is written twice"),
        ([node("xx", "y", operator(ops.Relu()))], "Relu cannot take 2 input"),
        ([node([None], "y", operator(ops.Relu()))], "a required input of Relu is absent"),
        ([node("x", "y", operator(ops.Softmax(3)))], "axis 3 is out of range for rank 1"),
        ([node("x", "y", operator(ops.Tile((1 << 40,))))], r"limits\.tensor_bytes"),
        ([node("x", "y", operator(ops.Reshape((1,) * 17)))], r"limits\.rank"),
    ],
)
def test_a_wrong_graph_is_refused_with_its_place(nodes, message):
    with pytest.raises(opdock.ModelError, match=rf"test\.model: node 'y' \(Test\): .*{message}"):
        load(graph("x", "y", *nodes)).run([1])
