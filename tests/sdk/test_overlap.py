"""Work on a device is queued early and waited for late. The tests go by order, and not by time."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import opdock
from opdock import ops
from opdock.testing import load_graph
from support.toy_backends import FORMULAS, only, toy_backend

X = np.linspace(-2, 2, 24, dtype=np.float32).reshape(2, 12)


def lazy(log, on_host, name="npu", op="Relu"):
    """Does nothing until it is waited for."""
    pending = []

    class Queue(opdock.Context):
        host_memory = on_host

        def sync(self):
            log.append("wait")
            while pending:
                pending.pop(0)()

        def download(self, buffer, array):
            self.sync()
            array[...] = buffer

        def upload(self, buffer, array):
            pending.append(lambda lent=array.copy(): np.copyto(buffer, lent))  # noqa: B008

    backend = opdock.Backend(name, context=Queue)

    @backend.kernel(op)
    def queue(node, inputs, outputs):
        log.append(op)
        pending.append(lambda: np.copyto(outputs[0], FORMULAS[op](node.attrs, *inputs)))

    return backend


def logging_host(log):
    backend = opdock.Backend("plain")

    @backend.kernel("Add", "Mul", "Softmax")
    def run(node, inputs, outputs):
        log.append(node.op)
        outputs[0][...] = FORMULAS[node.op](node.attrs, *inputs)

    return backend


@pytest.mark.parametrize("on_host", [False, True])
@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_the_host_works_between_queueing_and_waiting(order, on_host):
    def build(graph, x):
        branches = (
            lambda: graph.add(ops.Relu(), graph.add(ops.Mul(), x, x)),
            lambda: graph.add(ops.Softmax(1), x),
        )
        return graph.add(ops.Add(), *[branches[at]() for at in order])

    log = []
    result = only(load_graph(build, [X], [lazy(log, on_host), logging_host(log)]).run(X))
    assert log == ["Mul", "Relu", "Softmax", "wait", "Add"]
    np.testing.assert_allclose(result, X * X + FORMULAS["Softmax"](ops.Softmax(1), X), rtol=1e-6)


@pytest.mark.parametrize("on_host", [False, True])
def test_two_devices_work_at_once(on_host):
    def build(graph, x):
        return graph.add(ops.Add(), graph.add(ops.Relu(), x), graph.add(ops.Mul(), x, x))

    log = []
    backends = [lazy(log, on_host), lazy(log, on_host, "dsp", "Mul"), logging_host(log)]
    load_graph(build, [X], backends).run(X)
    assert log == ["Relu", "Mul", "wait", "wait", "Add"]


@pytest.mark.parametrize("seed", range(40))
def test_no_buffer_is_reused_or_read_before_the_wait(seed):
    def build(graph, x):
        tensors, generator = [x], random.Random(seed)
        for _ in range(25):
            op = generator.choice([ops.Relu(), ops.Mul(), ops.Add(), ops.Add()])
            tensors.append(graph.add(op, *generator.choices(tensors[-6:], k=op.arity()[0])))
        return tensors[-4:]

    backends = [lazy([], True), lazy([], seed % 2 == 0, "dsp", "Mul"), logging_host([])]
    results = load_graph(build, [X], backends).run(X)
    for name, expected in load_graph(build, [X], [toy_backend("plain")]).run(X).items():
        np.testing.assert_array_equal(results[name], expected)


def test_a_run_does_not_wait_for_another_callers_work():
    """The first caller's work is held up until the second has its result."""
    has_started, may_finish, own = threading.Event(), threading.Event(), threading.local()

    class Queues(opdock.Context):
        def sync(self):
            own.work.result(timeout=30)

    def compute(x, y):
        if x[0, 0] < 0:
            has_started.set()
            assert may_finish.wait(30)
        np.maximum(x, 0, out=y)

    with ThreadPoolExecutor(3) as pool:
        backend = opdock.Backend("npu", context=Queues)
        backend.kernel("Relu")(lambda _, x, y: setattr(own, "work", pool.submit(compute, *x, *y)))
        model = load_graph(lambda graph, x: graph.add(ops.Relu(), x), [X], [backend])
        first = pool.submit(model.run, X)
        assert has_started.wait(30)
        np.testing.assert_array_equal(only(model.run(-X)), np.maximum(-X, 0))
        may_finish.set()
        np.testing.assert_array_equal(only(first.result()), np.maximum(X, 0))
