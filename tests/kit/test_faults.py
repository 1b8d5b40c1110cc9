"""A fault of each kind is planted, and must be caught, named and printed as a test that fails."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import opdock
from opdock.testing import SimulatedDevice, assert_conforms
from opdock.testing.conformance.harness import open_harness
from opdock.testing.conformance.suite import conform
from support.mutants import mutant
from support.toy_backends import FORMULAS, toy_backend

pytest.importorskip("opdock_cpu")

PLANTED = {}


def planted(check):
    def register(make):
        PLANTED[make.__name__] = make, check
        return make

    return register


def with_kernel(kernel, op="Relu", dtype="float32", layout="NCHW", **options):
    backend = opdock.Backend("faulty", layout, **options)
    backend.kernel(op, dtypes=[dtype])(kernel)
    return backend


def planted_kernel(check, op="Relu", dtype="float32"):
    """For a function of the attributes, the output and the inputs."""

    def register(function):
        def kernel(node, inputs, outputs):
            function(node.attrs, *outputs, *inputs)

        PLANTED[function.__name__] = lambda: with_kernel(kernel, op, dtype), check
        return function

    return register


def relu(node, inputs, outputs):
    np.maximum(inputs[0], 0, out=outputs[0])


def beyond(array, offset):
    """The element at `offset` from the start of `array`, wherever that is."""
    return as_strided(array.reshape(-1), (2,), (offset * array.itemsize,))[1:]


@planted_kernel("values", "Tanh")
def computes_in_float16(attrs, y, x):
    y[...] = np.tanh(x.astype(np.float16))


@planted_kernel("values")
def is_one_bit_off(attrs, y, x):
    y[...] = np.where(x > 0, np.nextafter(x, np.float32(0)), 0)


@planted_kernel("values")
def flushes_small_values(attrs, y, x):
    y[...] = np.where(x > 1e-12, x, 0)


@planted_kernel("values")
def copies_the_tail_of_a_vector(attrs, y, x):
    whole = x.size // 8 * 8 or x.size
    y[...] = x
    y.reshape(-1)[:whole] = np.maximum(x.reshape(-1)[:whole], 0)


@planted_kernel("values")
def counts_in_16_bits(attrs, y, x):
    y.reshape(-1)[:] = np.maximum(x.reshape(-1)[np.arange(x.size) & 0xFFFF], 0)


@planted_kernel("values")
def repeats_the_first_image(attrs, y, x):
    y[...] = np.maximum(x[:1] if x.ndim == 4 else x, 0)


@planted_kernel("values", dtype="qint8")
def ignores_the_zero_point(attrs, y, x):
    np.maximum(x, 0, out=y)


@planted_kernel("values", "Add")
def ignores_the_activation(attrs, y, a, b):
    np.add(a, b, out=y)


@planted_kernel("values", "Softmax")
def remaps_an_axis_again(attrs, y, x):
    axis = (0, 2, 3, 1)[attrs.axis] if x.ndim == 4 else attrs.axis
    powers = np.exp(attrs.beta * (x - x.max(axis, keepdims=True, initial=-np.inf)))
    y[...] = powers / powers.sum(axis, keepdims=True)


@planted_kernel("values", "Pad", "qint8")
def pads_with_zeros(attrs, y, x):
    y[...] = np.pad(x, attrs.pads, attrs.mode)


@planted_kernel("error")
def cannot_take_an_empty_tensor(attrs, y, x):
    np.clip(x, 0, max(x.max(), 0), out=y)


@planted_kernel("error")
def exits(attrs, y, x):
    raise SystemExit(0)


@planted_kernel("outputs")
def expects_zeros_in_the_output(attrs, y, x):
    np.copyto(y, x, where=x > 0)


@planted_kernel("outputs")
def returns_its_result(attrs, y, x):
    return np.maximum(x, 0)


@planted_kernel("inputs")
def works_in_its_input(attrs, y, x):
    y[...] = np.maximum(x, 0, out=x)


@planted_kernel("error")
def borrows_its_input_and_gives_it_back(attrs, y, x):
    np.negative(x, out=x)
    np.maximum(-x, 0, out=y)
    np.negative(x, out=x)


@planted_kernel("bounds")
def writes_past_the_end(attrs, y, x):
    np.maximum(x, 0, out=y)
    if y.size % 4 == 3:
        beyond(y, y.size)[...] = 0


@planted_kernel("bounds")
def writes_before_the_start(attrs, y, x):
    np.maximum(x, 0, out=y)
    beyond(y, -1)[...] = 0


@planted_kernel("values")
def reads_past_the_end(attrs, y, x):
    y[...] = np.maximum(x, 0) + 0 * beyond(x, x.size).sum()


@planted_kernel("indices", "GatherElements")
def wraps_a_stray_index(attrs, y, x, indices):
    used = tuple(slice(None if axis == attrs.axis else n) for axis, n in enumerate(indices.shape))
    y[...] = np.take_along_axis(x[used], indices % x.shape[attrs.axis], attrs.axis)


@planted("values")
def has_a_wrong_kernel_for_a_rare_case():
    backend = opdock.Backend("faulty", "NCHW")

    def is_rare(node):
        return node.layout == "NCHW" and node.inputs[0].shape[:2] == (1, 16)

    backend.kernel("Relu", dtypes=["float32"], when=is_rare)(lambda _, x, y: np.copyto(*y, *x))
    backend.kernel("Relu", dtypes=["float32"])(relu)
    return backend


@planted("second run")
def remembers_its_first_result():
    class Relu(opdock.Kernel):
        result = None

        def run(self, inputs, outputs):
            if self.result is None:
                self.result = np.maximum(inputs[0], 0)
            outputs[0][...] = self.result

    return with_kernel(Relu)


@planted("binding")
def keeps_its_buffers_in_the_kernel():
    class Relu(opdock.Kernel):
        def bind(self, inputs, outputs):
            self.buffers = inputs, outputs
            return self

        def run(self):
            relu(self.node, *self.buffers)

    return with_kernel(Relu)


@planted("threads")
def keeps_a_temporary_in_the_kernel():
    class Relu(opdock.Kernel):
        def configure(self, node):
            self.result = np.empty(node.outputs[0].shape, np.float32)

        def run(self, inputs, outputs):
            outputs[0][...] = np.maximum(inputs[0], 0, out=self.result)

    return with_kernel(Relu)


@planted("prepare")
def takes_a_size_in_prepare():
    class Relu(opdock.Kernel):
        def prepare(self, node, context):
            self.count = node.inputs[0].size

        def run(self, inputs, outputs):
            outputs[0].reshape(-1)[:] = np.maximum(inputs[0], 0).reshape(self.count)

    return with_kernel(Relu)


@planted("values")
def permutes_by_reshaping():
    backend = with_kernel(relu)

    @backend.permute
    def permute(node, inputs, outputs):
        outputs[0][...] = inputs[0].reshape(outputs[0].shape)

    return backend


@planted("partition")
def fuses_a_relu_away():
    backend = toy_backend("faulty", ops=["Relu", "Transpose"], permutes=False, dtypes=["float32"])

    @backend.partition
    class Program(opdock.Kernel):
        def __init__(self, partition, context):
            self.partition = partition

        def run(self, inputs, outputs):
            names = [x.name for x in self.partition.inputs]
            values = dict(zip(names, inputs, strict=True))
            for position, node in enumerate(self.partition.nodes):
                x, is_lost = values[node.inputs[0].name], position and node.op == "Relu"
                values[node.outputs[0].name] = x if is_lost else FORMULAS[node.op](node.attrs, x)
            for operand, array in zip(self.partition.outputs, outputs, strict=True):
                array[...] = values[operand.name]

    return backend


@planted("sync")
def syncs_one_call_late():
    class Queue(opdock.Context):
        def __init__(self, settings):
            super().__init__(settings)
            self.queued, self.started = [], []

        def sync(self):
            for work in self.started:
                relu(None, *work)
            self.queued, self.started = [], self.queued

    class Relu(opdock.Kernel):
        def prepare(self, node, context):
            self.queue = context

        def run(self, inputs, outputs):
            self.queue.queued.append((inputs, outputs))

    return with_kernel(Relu, layout="UNKNOWN", context=Queue)


@planted("transfer")
def downloads_without_waiting():
    class Hasty(SimulatedDevice):
        def initialize(self, settings):
            queue = super().initialize(settings)
            queue.download = lambda buffer, array: np.copyto(array, buffer.contents)
            return queue

    return Hasty("faulty", ops=["Relu"])


def first_failure(backend):
    with open_harness(backend, threads=1) as harness:
        report = conform(harness, effort=0.15)
    assert not report.conforms
    return report.failures[0]


def run_pasted(source, backend):
    namespace = {"backend": backend}
    exec(source, namespace)
    [test] = [value for name, value in namespace.items() if name.startswith("test_")]
    test()


@pytest.mark.parametrize("name", PLANTED)
def test_a_planted_fault_is_caught_and_its_test_fails_alike(name):
    make, check = PLANTED[name]
    failure = first_failure(make())
    assert failure.check == check
    if check != "transfer":
        assert len(failure.test.splitlines()) < 30
        with pytest.raises(AssertionError, match=f"^{check}: "):
            run_pasted(failure.test, make())


def test_a_backend_that_forgot_its_layout_is_told():
    backend = mutant(["MaxPool2D"], layout="UNKNOWN")
    assert first_failure(backend).problem.endswith("no layout gets the model's, here NCHW")


def test_a_failure_is_shrunk_and_its_test_passes_once_the_fault_is_mended():
    failure = first_failure(PLANTED["writes_past_the_end"][0]())
    assert failure.problem.endswith(("float32[3]", "float32[3, 1]"))
    run_pasted(failure.test, with_kernel(relu))


def test_the_pasted_test_imports_the_backend_from_its_module(tmp_path, monkeypatch):
    source = "import opdock\nidle = opdock.Backend('idle')\nidle.kernel('Relu')(lambda *_: None)"
    (tmp_path / "idle_plugin.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(AssertionError, match="from idle_plugin import idle as backend"):
        assert_conforms(__import__("idle_plugin").idle, effort=0.1)
