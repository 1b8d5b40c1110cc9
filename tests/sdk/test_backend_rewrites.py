"""A backend's own rewrites: when they are kept, and what becomes of their nodes."""

import numpy as np
import pytest

import opdock
from opdock import Quantization, TensorSpec, ops, rewrites
from opdock.testing import SimulatedDevice, load_graph
from support.toy_backends import only, steps_of

pytest.importorskip("opdock_cpu")

X = np.linspace(-2, 2, 24, dtype=np.float32).reshape(1, 2, 4, 3)


def tanh_by_sigmoid(graph, node):
    one, two = graph.constant(1, "float32"), graph.constant(2, "float32")
    gate = graph.add(ops.Sigmoid(), graph.add(ops.Mul(), node.inputs[0], two))
    return graph.add(ops.Sub(), graph.add(ops.Mul(), gate, two), one)


def gate(when=None, rewrite=tanh_by_sigmoid, **arguments):
    backend = opdock.Backend("gate", **arguments)

    @backend.kernel("Sigmoid", dtypes=["float32"], when=when)
    def sigmoid(node, inputs, outputs):
        outputs[0][...] = 1 / (1 + np.exp(-inputs[0]))

    backend.rewrite("Tanh")(rewrite)
    return backend


def load_tanh(backends, spec=X, **arguments):
    model = load_graph(lambda graph, x: graph.add(ops.Tanh(), x), [spec], backends, **arguments)
    np.testing.assert_allclose(only(model.run(X)), np.tanh(X), atol=1e-6)
    return model


def test_the_part_that_the_backend_takes_has_the_name_of_the_node():
    steps = load_tanh([gate(), "cpu"]).plan.steps
    assert [(step.name, step.backend) for step in steps] == [
        ("node#part1", "cpu"),
        ("node", "gate"),
        ("node#part3", "cpu"),
        ("node#part4", "cpu"),
    ]


def test_an_earlier_backend_keeps_the_node():
    assert steps_of(load_tanh(["cpu", gate()])) == [("Tanh", "cpu")]


def test_a_rewrite_of_which_the_backend_takes_nothing_is_dropped():
    (step,) = load_tanh([gate(when=lambda node: "too hot"), "cpu"]).plan.steps
    assert step.op == "Tanh"
    assert step.refusals["gate"] == "no Tanh kernel; rewritten, too hot"


def test_a_rewrite_is_undone_if_its_partition_is_declined():
    backend = gate()
    backend.select(lambda partition, context: "too small to pay")
    model = load_tanh([backend, "cpu"])
    assert steps_of(model) == [("Tanh", "cpu")]
    assert "too small to pay" in str(model.plan)


@pytest.mark.parametrize("placement", [{"ops": {"Tanh": "gate"}}, {"nodes": {"node": "gate"}}])
def test_a_rule_is_met_by_a_rewrite(placement):
    model = load_tanh(["cpu", gate()], config={"placement": placement})
    assert [backend for _, backend in steps_of(model)] == ["cpu", "gate", "cpu", "cpu"]


@pytest.mark.parametrize("open_sizes", [False, True])
@pytest.mark.parametrize("batches", [(1, 3, 1, 2), (3, 1, 2)])
def test_whether_it_is_kept_does_not_depend_on_earlier_shapes(batches, open_sizes):
    backend = gate(when=lambda node: node.inputs[0].shape[0] < 3, open_sizes=open_sizes)
    spec = TensorSpec("x", (None, 2), X.dtype)
    model = load_graph(lambda graph, x: graph.add(ops.Tanh(), x), [spec], [backend, "cpu"])
    for batch in batches:
        x = np.ones((batch, 2), np.float32)
        np.testing.assert_allclose(only(model.run(x)), np.tanh(x), atol=1e-6)
        assert len(model.plan.steps) == (4 if batch < 3 else 1)


@pytest.mark.parametrize(
    ("rewrite", "problem"),
    [
        (
            lambda graph, node: graph.add(ops.Mean((1,)), node.inputs[0]),
            r"float32\[1, 1, 4, 3\] for",
        ),
        (lambda graph, node: [], "not 1 operand"),
        (lambda graph, node: 1 / 0, "division by zero"),
    ],
)
def test_a_wrong_rewrite_is_blamed(rewrite, problem):
    with pytest.raises(opdock.BackendError, match=f"'gate' failed to rewrite node .*{problem}"):
        load_tanh([gate(rewrite=rewrite), "cpu"])


def test_a_rewrite_that_was_not_meant_for_a_type_does_not_apply():
    spec = TensorSpec("x", (3,), np.int8, Quantization(0.1))
    model = load_graph(lambda graph, x: graph.add(ops.Tanh(), x), [spec], [gate(), "cpu"])
    assert "rewritten, qint8[3] and float32[] differ in type" in str(model.plan)


def test_a_rewrite_is_not_applied_to_its_own_nodes():
    def nested(graph, node):
        return graph.add(ops.Tanh(), graph.add(ops.Neg(), graph.add(ops.Neg(), node.inputs[0])))

    assert steps_of(load_tanh([gate(rewrite=nested), "cpu"])) == [("Tanh", "cpu")]


class Int8Device(SimulatedDevice):
    @opdock.hookimpl
    def opdock_kernels(self):
        entries = super().opdock_kernels()
        return [opdock.KernelEntry(entry.op, entry.kernel, ["qint8"]) for entry in entries]

    @opdock.hookimpl
    def opdock_rewrites(self):
        yield opdock.RewriteEntry("Mean", rewrites.mean_as_pool)
        for op in "Mean", "Add", "Relu", "AveragePool2D":
            yield opdock.RewriteEntry(op, rewrites.uint8_as_int8)


def test_rewrites_combine_and_the_conversions_between_them_cancel():
    def build(graph, x):
        y = graph.add(ops.Add(), graph.add(ops.Relu(), x), x, quantization=Quantization(0.2, 90))
        return graph.add(ops.Mean((1, 2)), y)

    spec = TensorSpec("x", (1, 4, 4, 3), np.uint8, Quantization(0.1, 120))
    device = Int8Device(layout="NHWC", ops=["Relu", "Add", "AveragePool2D"])
    model, x = load_graph(build, [spec], [device, "cpu"]), np.arange(48, dtype="u1") * 5
    assert [step for step in steps_of(model) if step[0] != "Permute"] == [
        ("Quantize", "cpu"),
        *[(op, "device") for op in ("Relu", "Add", "AveragePool2D")],
        ("Quantize", "cpu"),
    ]
    expected = only(load_graph(build, [spec], "cpu").run(x.reshape(spec.shape)))
    np.testing.assert_array_equal(only(model.run(x.reshape(spec.shape))), expected)
