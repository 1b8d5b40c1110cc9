"""The kit on rewrites, the stock ones among them, on selection, and on blocked memory."""

import math
from functools import partial

import numpy as np
import pytest

import opdock
from opdock import ops, rewrites
from opdock.backend.registry import Registry
from opdock.testing import assert_conforms
from opdock.testing.conformance.harness import open_harness
from opdock.testing.conformance.suite import conform

pytest.importorskip("opdock_cpu")


def borrowing(names, dtypes=None, when=None):
    """A backend with some of the reference's kernels."""
    reference = Registry().get("cpu")
    backend = opdock.Backend("borrower", reference.layout)
    for entry in (entry for op in names for entry in reference.entries.get(op, ())):
        own = [x for x in dtypes or entry.dtypes or () if x in (entry.dtypes or dtypes)] or None
        if own or not dtypes:
            backend.kernel(entry.op, dtypes=own, when=when or entry.when)(entry.kernel)
    return backend


def passed(backend, op, effort=0.3):
    with open_harness(backend) as harness:
        report = conform(harness, [op], effort=effort)
    assert report.conforms, str(report)
    return report.operators[0].passed


@pytest.mark.parametrize(
    ("op", "rewrite", "targets"),
    [
        ("FullyConnected", rewrites.fully_connected_as_convolution, ["Conv2D"]),
        ("Mean", rewrites.mean_as_pool, ["AveragePool2D"]),
        ("HardSwish", rewrites.hard_swish_in_parts, ["Add", "Mul"]),
    ],
)
def test_a_stock_rewrite_conforms(op, rewrite, targets):
    backend = borrowing(targets, ["float32", "qint8", "quint8", "qint16"])
    backend.rewrite(op)(rewrite)
    assert passed(backend, op).keys() >= {"float32", "qint8", "quint8"}


@pytest.mark.parametrize("op", ["Conv2D", "DepthwiseConv2D", "TransposeConv2D"])
def test_dense_weights_conform(op):
    def backend(**declared):
        made = borrowing([op], ["float32", "qint8"], lambda node: node.attrs.dilations == (1, 1))
        made.rewrite(op, **declared)(partial(rewrites.dilated_as_dense, floats=True))
        return made

    assert passed(backend(finite_only=True), op, effort=0.2).keys() == {"float32", "qint8"}


@pytest.mark.parametrize("op", ["Conv2D", "Add", "Pad", "MaxPool2D", "Quantize", "Dequantize"])
def test_uint8_as_int8_conforms(op):
    backend = borrowing([op], ["qint8", "float32"])
    backend.rewrite(op)(rewrites.uint8_as_int8)
    assert passed(backend, op, effort=0.1)["quint8"]


def test_a_wrong_rewrite_is_found_and_a_declared_tolerance_holds():
    def backend(**declared):
        made = borrowing(["Sigmoid"], ["float32"])

        @made.rewrite("Tanh", **declared)
        def tanh(graph, node):
            one, two = graph.constant(1, "float32"), graph.constant(2.0005, "float32")
            gate = graph.add(ops.Sigmoid(), graph.add(ops.Mul(), node.inputs[0], two))
            return graph.add(ops.Sub(), graph.add(ops.Add(), gate, gate), one)

        return made

    with pytest.raises(AssertionError, match="Tanh on float32 fails the check of values"):
        assert_conforms(backend(), ["Tanh"])
    assert_conforms(backend(tolerance=1e-3), ["Tanh"])


def test_nodes_that_selection_leaves_out_are_tested_all_the_same():
    backend = opdock.Backend("choosy")
    backend.kernel("Abs", dtypes=["float32"])(lambda node, x, y: np.copyto(y[0], x[0]))
    backend.select(lambda partition, context: "too small to pay")
    with pytest.raises(AssertionError, match="Abs on float32 fails the check of values"):
        assert_conforms(backend)


def blocked(lanes_written=None, stored_type=None, **arguments):
    def stored(operand):
        *outer, last = operand.shape or (1,)
        dtype = np.dtype(
            stored_type if stored_type and operand.dtype.kind == "f" else operand.dtype
        )
        return (*outer, last // 16 * 16 + 16), dtype

    class Memory(opdock.Context):
        host_memory = False

        def nbytes(self, operand):
            shape, dtype = stored(operand)
            return math.prod(shape) * dtype.itemsize

        def view(self, arena, offset, operand):
            padded = np.ndarray(*stored(operand), arena, offset)
            rest = arena[offset + padded.nbytes :]
            return padded[..., : (operand.shape or (1,))[-1]].reshape(operand.shape), rest

        def upload(self, buffer, array):
            buffer[0][...] = array

        def download(self, buffer, array):
            array[...] = buffer[0]

    backend = opdock.Backend("blocked", "NHWC", context=Memory, **arguments)

    @backend.kernel("Relu", dtypes=["float32"])
    def relu(node, inputs, outputs):
        np.maximum(inputs[0][0], 0, out=outputs[0][0])
        outputs[0][1][: lanes_written or 0] = 1

    return backend


def test_blocked_memory_conforms_and_its_overruns_are_found():
    assert_conforms(blocked(), effort=0.1)
    assert_conforms(blocked(stored_type=np.float16, precision="float16"), effort=0.1)
    with pytest.raises(AssertionError, match="fails the check of bounds"):
        assert_conforms(blocked(lanes_written=64), effort=0.2)
