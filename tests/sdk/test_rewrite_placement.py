"""Rewrites give way to placement rules, and to what the backends take."""

import numpy as np
import pytest

import opdock
from opdock import ops
from opdock.testing import load_graph
from support.arrays import noise
from support.toy_backends import only, steps_of, toy_backend

X = noise(1, 4, 4, 2)


def layer(graph, x):
    """Its nodes are named `node`, `node#1` and `node#2`."""
    padded = graph.add(ops.Pad(((0, 0), (1, 1), (1, 1), (0, 0))), x)
    y = graph.add(ops.Conv2D(), padded, graph.constant(noise(3, 3, 3, 2)))
    return graph.add(ops.Add(), y, graph.constant(noise(3)))


def steps(backends=None, **placement):
    backends = backends or [toy_backend("a"), toy_backend("b")]
    model = load_graph(layer, [X], backends, config={"placement": placement}, rewrite=True)
    expected = only(load_graph(layer, [X], [toy_backend("a")]).run(X))
    np.testing.assert_allclose(only(model.run(X)), expected, atol=1e-5)
    return steps_of(model)


def test_a_layer_takes_in_its_padding_and_its_bias():
    assert steps() == [("Conv2D", "a")]


def test_a_named_node_may_take_in_others():
    assert steps(nodes={"node#1": "b"}) == [("Conv2D", "b")]


@pytest.mark.parametrize("backend", ["a", "b"])
def test_a_named_node_still_runs(backend):
    assert steps(nodes={"node#2": backend}) == [("Conv2D", "a"), ("Add", backend)]


def test_an_operator_s_work_stays_on_the_backend_of_its_rule():
    assert steps(ops={"Pad": "b"}) == [("Pad", "b"), ("Conv2D", "a")]
    assert steps(ops={"Pad": "b", "Add": "b", "Conv2D": "b"}) == [("Conv2D", "b")]


@pytest.mark.parametrize("others", [[], [toy_backend("b")]], ids=["alone", "first"])
def test_a_backend_loses_no_node_to_a_rewrite(others):
    whole = toy_backend("whole")
    picky = opdock.Backend("a")

    @picky.kernel("Pad", "Conv2D", "Add", when=lambda node: node.op == "Pad" or not padded(node))
    def run(node, inputs, outputs):
        def build(graph, x):
            return graph.add(node.attrs, x, *node.inputs[1:])

        outputs[0][...] = only(load_graph(build, inputs[:1], [whole]).run(inputs[0]))

    assert steps([picky, *others]) == [("Pad", "a"), ("Conv2D", "a")]


def padded(node):
    return np.any(getattr(node.attrs, "pads", 0))


def test_a_layer_does_not_follow_its_padding_to_a_later_backend():
    first = opdock.Backend("first")
    first.kernel("Conv2D", when=lambda node: not np.any(node.attrs.pads))(lambda *arguments: None)
    model = load_graph(layer, [X], [first, toy_backend("b")], rewrite=True)
    assert steps_of(model) == [("Pad", "b"), ("Conv2D", "first")]
