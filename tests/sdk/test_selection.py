"""A backend's say in its partitions."""

import random

import numpy as np
import pytest

import opdock
from opdock import TensorSpec, ops
from opdock.testing import load_graph
from support.plans import counted_plans
from support.toy_backends import only, toy_backend

X = np.linspace(-2, 2, 24, dtype=np.float32).reshape(1, 2, 4, 3)


def choosy(select, name="npu", **arguments):
    """`backend.compiled` collects the operators of each partition that it is given."""
    backend = toy_backend(name, ops=["Relu", "Add", "Mul"], **arguments)
    backend.select(select)
    backend.compiled = []
    backend.partition(lambda x, _: backend.compiled.append([node.op for node in x.nodes]))
    return backend


def diamond(graph, x):
    rectified = graph.add(ops.Relu(), x)
    return graph.add(ops.Add(), graph.add(ops.Mul(), rectified, x), rectified)


def load_diamond(*backends, spec=X, **arguments):
    model = load_graph(diamond, [spec], [*backends, toy_backend("plain")], **arguments)
    np.testing.assert_allclose(only(model.run(X)), np.maximum(X, 0) * (X + 1), atol=1e-6)
    return model


@pytest.mark.parametrize(
    ("select", "compiled"),
    [
        (lambda nodes: None, [["Relu", "Mul", "Add"]]),
        (lambda nodes: [nodes[::-1]], [["Relu", "Mul", "Add"]]),
        (lambda nodes: [nodes[1:], [], nodes[:1]], [["Relu"], ["Mul", "Add"]]),
        (lambda nodes: [nodes[:-1]], [["Relu", "Mul"]]),
        (lambda nodes: ([node] for node in nodes[::2]), [["Relu"], ["Add"]]),
        (lambda nodes: [], []),
    ],
)
def test_a_backend_compiles_just_what_it_keeps(select, compiled):
    backend = choosy(lambda partition, context: select(partition.nodes))
    plan = load_diamond(backend).plan
    assert backend.compiled == compiled
    assert sum(part.backend == "npu" for part in plan.partitions) == len(compiled)
    assert all(step.refusals for step in plan.steps if step.backend == "plain")


@pytest.mark.parametrize(
    ("select", "problem"),
    [
        (lambda nodes: [nodes[::2]], "is no partition: a path leaves it .* through .*Mul"),
        (lambda nodes: [nodes[::2], nodes[1:2]], "is no partition"),
        (lambda nodes: [nodes, nodes[:1]], "twice"),
        (lambda nodes: [["Relu"]], "not one of partition.nodes"),
        (lambda nodes: nodes, "lists of nodes"),
        (lambda nodes: True, "lists of nodes"),
    ],
)
def test_what_is_kept_must_be_a_partition(select, problem):
    with pytest.raises(opdock.BackendError, match=f"'npu' failed to select .*{problem}"):
        load_diamond(choosy(lambda partition, context: select(partition.nodes)))


def test_the_next_backend_selects_from_what_is_left():
    first = choosy(lambda partition, _: [partition.nodes[:1]], "first")
    second = choosy(lambda partition, _: None if len(partition.nodes) == 2 else "not a pair")
    load_diamond(first, second)
    assert (first.compiled, second.compiled) == ([["Relu"]], [["Mul", "Add"]])


def test_a_rule_keeps_a_node_that_was_left_out():
    backend = choosy(lambda partition, context: "too small to pay")
    load_diamond(backend, config={"placement": {"ops": {"Mul": "npu"}}})
    assert backend.compiled == [["Mul"]]


def test_a_declined_node_that_nobody_else_takes_is_an_error():
    with pytest.raises(opdock.UnsupportedError, match="npu: too small to pay"):
        load_graph(diamond, [X], [choosy(lambda partition, context: "too small to pay")])


@pytest.mark.parametrize("open_sizes", [False, True])
def test_each_shape_gets_its_own_answer_and_each_answer_one_placement(open_sizes):
    def select(partition, context):
        assert open_sizes or type(partition.inputs[0].size) is int
        return None if partition.inputs[0].size < 5 else "too large"

    backends = [choosy(select, open_sizes=open_sizes), toy_backend("plain", open_sizes=True)]
    model = load_graph(diamond, [TensorSpec("x", (None,), X.dtype)], backends)
    with counted_plans() as counts:
        for size in 2, 9, 3, 8, 4, 5:
            np.testing.assert_array_equal(only(model.run(np.ones(size, "f4"))), [2] * size)
            assert model.plan.steps[0].backend == ("npu" if size < 5 else "plain")
    assert counts.placements == 2


@pytest.mark.parametrize("seed", range(30))
def test_any_selection_is_compiled_as_it_was_kept(seed):
    generator, kept, compiled = random.Random(seed), [], []

    def build(graph, x):
        tensors, own = [x], random.Random(seed)
        for _ in range(14):
            op = own.choice([ops.Relu(), ops.Add(), ops.Add(), ops.Softmax(1)])
            tensors.append(graph.add(op, *own.choices(tensors[-4:], k=op.arity()[0])))
        return tensors[-3:]

    def names(nodes):
        return sorted(node.name for node in nodes if node.op != "Permute")

    def select(partition, context):
        cuts = sorted(generator.choices(range(len(partition.nodes) + 1), k=3))
        pieces = [partition.nodes[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
        del pieces[generator.randrange(4)]
        kept.extend(filter(None, map(names, pieces)))
        return pieces

    backend = choosy(select, layout=generator.choice(["NHWC", "NCHW"]))
    backend.partition(lambda partition, _: compiled.append(names(partition.nodes)))
    results = load_graph(build, [X], [backend, toy_backend("plain")]).run(X)
    assert sorted(filter(None, compiled)) == sorted(kept)
    for name, expected in load_graph(build, [X], [toy_backend("plain")]).run(X).items():
        np.testing.assert_allclose(results[name], expected, rtol=1e-5)


def test_explain_shows_the_borders():
    plan = load_diamond(choosy(lambda partition, context: [partition.nodes[1:]])).plan
    assert [step.partition for step in plan.steps] == [0, 1, 1]
    assert [line for line in str(plan).splitlines() if line.startswith("--")] == [
        "-- partition 0 on plain: 1 input(s), 96 bytes; 1 output(s), 96 bytes",
        "-- partition 1 on npu: 2 input(s), 192 bytes; 1 output(s), 96 bytes",
    ]
