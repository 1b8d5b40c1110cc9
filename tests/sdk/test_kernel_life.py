import gc
import weakref
from collections import Counter

import numpy as np
import pytest

import opdock
from opdock import TensorSpec, ops
from opdock.testing import load_graph
from support.arrays import noise
from support.toy_backends import only, toy_backend

WEIGHTS = noise(64, 3, 3, 8)
OPEN_IMAGE = TensorSpec("x", (1, None, None, 8), np.float32)


def counting_backend(calls, *, shares=False):
    backend = toy_backend("counting", "NCHW", ["Relu"])

    @backend.kernel("Conv2D")
    class Counting(opdock.Kernel):
        prepared_inputs = (1,)
        shares_weights = shares

        def prepare(self, node, context):
            calls["prepare"] += 1
            self.total = node.inputs[1].data.sum()

        def configure(self, node):
            calls["configure"] += 1
            self.scratch_bytes = node.inputs[0].nbytes

        def run(self, inputs, outputs):
            y, scratch = outputs
            assert inputs[1] is None
            assert scratch.nbytes == inputs[0].nbytes
            assert not np.shares_memory(scratch, y)
            y[...] = self.total

    return backend


def convolve(graph, x):
    pads = ((2, x.shape[1] % 2), (1, 1))
    return graph.add(ops.Conv2D(pads=pads), x, graph.constant(WEIGHTS))


def test_weights_are_prepared_once_and_each_shape_is_configured_once():
    calls = Counter()
    model = load_graph(convolve, [OPEN_IMAGE], [counting_backend(calls)])
    for size in (4, 5, 4, 6, 5):
        np.testing.assert_allclose(only(model.run(noise(1, size, 3, 8))), WEIGHTS.sum(), rtol=1e-4)
    assert calls == {"prepare": 1, "configure": 3}


@pytest.mark.parametrize(("shares", "count"), [(False, 3), (True, 2)])
def test_layers_with_the_same_weights_may_share_their_preparation(shares, count):
    def build(graph, x, y):
        other = graph.add(ops.Conv2D(), y, graph.constant(2 * WEIGHTS))
        return convolve(graph, x), convolve(graph, y), other

    calls, specs = Counter(), [TensorSpec(name, (1, 4, 3, 8), np.float32) for name in "xy"]
    model = load_graph(build, specs, [counting_backend(calls, shares=shares)])
    results = model.run(noise(1, 4, 3, 8), noise(1, 4, 3, 8)).values()
    assert [y.flat[0] / WEIGHTS.sum() for y in results] == pytest.approx([1, 1, 2], rel=1e-4)
    assert calls == {"prepare": count, "configure": 3}


def test_weights_that_differ_only_at_their_end_are_prepared_apart_and_each_once():
    raised = WEIGHTS.copy()
    raised.flat[-1] += 100
    layers = [WEIGHTS, raised, raised, WEIGHTS]

    def build(graph, *images):
        pairs, conv = zip(images, layers, strict=True), ops.Conv2D(pads=((1, 1), (1, 1)))
        return [graph.add(conv, x, graph.constant(weights)) for x, weights in pairs]

    calls, config = Counter(), {"limits": {"cached_plans": 1}}
    specs = [TensorSpec(name, OPEN_IMAGE.shape, np.float32) for name in "abcd"]
    model = load_graph(build, specs, [counting_backend(calls, shares=True)], config=config)
    for size in (4, 5, 6):
        results = model.run(*noise(4, 1, size, 3, 8)).values()
        assert [y.flat[0] for y in results] == pytest.approx([x.sum() for x in layers], rel=1e-4)
    assert calls == {"prepare": 2, "configure": 12}


def test_a_kernel_goes_with_its_plan_though_later_weights_start_alike():
    backend, alive = opdock.Backend("growing"), weakref.WeakSet()

    @backend.kernel("Add")
    class Noted(opdock.Kernel):
        def prepare(self, node, context):
            alive.add(self)

        def run(self, inputs, outputs):
            np.add(*inputs, out=outputs[0])

    def build(graph, x):
        return graph.add(ops.Add(), x, graph.constant(np.arange(x.shape[0], dtype=np.float32)))

    spec, config = TensorSpec("x", (None,), np.float32), {"limits": {"cached_plans": 1}}
    model = load_graph(build, [spec], [backend], config=config)
    for size in (50, 5, 6, 7):
        assert only(model.run(np.zeros(size, np.float32))).tolist() == list(range(size))
    assert [kernel.node.inputs[1].shape for kernel in alive] == [(7,)]


@pytest.mark.parametrize(
    "declared", [(), (1,), property(lambda self: (1,))], ids=["none", "tuple", "property"]
)
def test_transposed_weights_are_contiguous_wherever_a_kernel_may_read_them(declared):
    backend, seen = toy_backend("turning", "NCHW", ["Relu"]), []

    @backend.kernel("Conv2D")
    class Reading(opdock.Kernel):
        prepared_inputs = declared

        def prepare(self, node, context):
            seen.append(node.inputs[1].data)

        def run(self, inputs, outputs):
            if not self.prepared_inputs:
                seen.extend([inputs[1], self.node.inputs[1].data])

    load_graph(convolve, [OPEN_IMAGE], [backend]).run(noise(1, 4, 3, 8))
    assert len(seen) == (1 if declared else 3)
    for weights in seen:
        assert weights.flags.c_contiguous
        np.testing.assert_array_equal(weights, WEIGHTS.transpose(0, 3, 1, 2))


def test_the_cache_of_plans_is_bounded():
    calls = Counter()
    config = {"limits": {"cached_plans": 2}}
    model = load_graph(convolve, [OPEN_IMAGE], [counting_backend(calls)], config=config)
    for size in (4, 5, 4, 6, 4, 5):
        model.run(noise(1, size, 3, 8))
    assert calls == {"prepare": 1, "configure": 4}


def test_a_partition_gets_a_whole_run_and_exposes_only_what_leaves_it():
    whole, partitions = opdock.Backend("whole"), []
    whole.accept("Relu", "Add")

    @whole.partition
    def record(partition, context):
        partitions.append(partition)
        return opdock.Kernel()

    def build(graph, x):
        first = graph.add(ops.Relu(), x)
        outside = graph.add(ops.Mul(), first, first)
        independent = graph.add(ops.Relu(), graph.add(ops.Relu(), x))
        return graph.add(ops.Add(), outside, independent)

    load_graph(build, [noise(3)], [whole, toy_backend("other")])
    assert [[node.op for node in part.nodes] for part in partitions] == [["Relu"] * 3, ["Add"]]
    assert [(len(part.inputs), len(part.outputs)) for part in partitions] == [(1, 2), (2, 1)]


@pytest.mark.parametrize("size", [3, 100_000])
def test_results_are_the_callers_to_keep(size):
    def build(graph, x):
        y = graph.add(ops.Relu(), x)
        return [y, y, x, graph.constant(np.ones(size, np.float32))]

    x = noise(size)
    model = load_graph(build, [x], [toy_backend("a")])
    results = list(model.run(x).values())
    arrays = [x, *results, *model.run(-x).values()]
    assert not any(np.shares_memory(a, b) for i, a in enumerate(arrays) for b in arrays[:i])
    assert all(array.flags.writeable for array in results)
    np.testing.assert_array_equal(results, [np.maximum(x, 0), np.maximum(x, 0), x, np.ones(size)])


def test_large_arrays_are_used_in_place():
    backend, seen = opdock.Backend("a"), []
    backend.kernel("Relu")(lambda node, inputs, outputs: seen.extend([*inputs, *outputs]))
    model = load_graph(lambda g, x: g.add(ops.Relu(), x), [noise(100_000)], [backend])
    for x in noise(2, 100_000):
        y = only(model.run(x))
        assert np.shares_memory(seen[-2], x)
        assert seen[-1] is y
    assert not np.shares_memory(seen[1], seen[3])

    for unusable in noise(200_000)[::2], noise(100_000).astype(">f4"):
        model.run(unusable)
        assert seen[-2].flags.c_contiguous
        assert seen[-2].dtype == np.float32
    with pytest.raises(opdock.InputError, match="must be"):
        model.run(noise(100_001))


def test_a_failing_kernel_is_named_and_leaves_the_model_usable():
    backend = opdock.Backend("fragile")

    @backend.kernel("Relu")
    def relu(node, inputs, outputs):
        outputs[0][...] = 1 / int(inputs[0][0])

    model = load_graph(lambda g, x: g.add(ops.Relu(), x), [noise(1)], [backend])
    with pytest.raises(
        opdock.BackendError, match=r"'fragile' failed in node 'node' \(Relu\): Zero"
    ):
        model.run([0.0])
    assert only(model.run([2.0])) == 0.5


@pytest.mark.parametrize("how", ["close", "drop"])
def test_a_context_is_closed_once(how):
    closed = []

    class Closing(opdock.Context):
        def close(self):
            closed.append(self)

    backend = toy_backend("a", context=Closing)
    model = load_graph(lambda g, x: g.add(ops.Relu(), x), [noise(1)], [backend])
    if how == "close":
        model.close()
        assert len(closed) == 1
        with pytest.raises(opdock.OpdockError, match="the model is closed"):
            model.run(noise(1))
    del model
    gc.collect()
    assert len(closed) == 1


def test_any_object_with_sync_and_close_is_a_context():
    calls = []

    class Device:
        queue = "its own member"

        def sync(self):
            calls.append("sync")

        def close(self):
            calls.append("close")

    backend = opdock.Backend("a", context=lambda settings: Device())

    @backend.kernel("Relu")
    class Relu(opdock.Kernel):
        def prepare(self, node, context):
            calls.append(context.queue)

        def run(self, inputs, outputs):
            np.maximum(inputs[0], 0, out=outputs[0])

    with load_graph(lambda g, x: g.add(ops.Relu(), x), [noise(2)], [backend]) as model:
        assert only(model.run([-1.0, 2.0])).tolist() == [0, 2]
    assert calls == ["its own member", "sync", "close"]


def test_raw_hooks_make_a_whole_backend():
    class Config:
        id, api_version = "raw", opdock.API_VERSION

        def get_operand_layout(self):
            return opdock.Layout.UNKNOWN

        def initialize(self, settings):
            return None

    class Function:
        def __init__(self, x, y):
            self.x, self.y = x, y

        def run(self):
            np.maximum(self.x, 0, out=self.y)

    class Relu(opdock.Kernel):
        def bind(self, inputs, outputs):
            return Function(*inputs, *outputs)

    class Plugin:
        @opdock.hookimpl
        def opdock_backend_config(self):
            return Config()

        @opdock.hookimpl
        def opdock_kernels(self):
            return [opdock.KernelEntry("Relu", Relu, ["float32"])]

    assert isinstance(Config(), opdock.IBackendConfig)
    assert isinstance(Function(None, None), opdock.IFunction)
    model = load_graph(lambda g, x: g.add(ops.Relu(), x), [noise(2)], [Plugin()])
    assert only(model.run([-1.0, 2.0])).tolist() == [0, 2]
