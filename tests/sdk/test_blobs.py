"""A backend that compiles partitions to bytes, and loads them."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import opdock
from opdock import ops
from opdock.backend.digest import digest
from opdock.backend.registry import Registry
from opdock.compiler.blob_cache import BlobCache
from opdock.compiler.blobs import _file_stamps
from opdock.compiler.pipeline import Compiler
from opdock.formats.builder import Builder, BuildSetup
from opdock.formats.source import Signature, SourceGraph, SourceModel
from opdock.ir import Graph, Layout, Operand, Quantization
from opdock.runtime.frame import Frame
from opdock.settings import Settings
from opdock.testing import load_graph

pytest.importorskip("opdock_cpu")

X = np.arange(6, dtype=np.float32).reshape(2, 3)
NO_MODEL = SourceModel("python", Layout.NHWC, Signature(SourceGraph((), (), ()), (), ()))


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("OPDOCK_CACHE", str(tmp_path))
    return tmp_path / "blobs"


class Scale(opdock.Kernel):
    def __init__(self, blob, context):
        (self.factor,) = np.frombuffer(blob, np.float32)

    def run(self, inputs, outputs):
        np.multiply(inputs[0], self.factor, out=outputs[0])


def scaler(compiled, load=Scale, **arguments):
    """Takes products with a constant. `compiled` is told of each call of its compiler."""
    backend = opdock.Backend("scaler", options=["level"], **{"version": "1", **arguments})
    backend.accept("Mul", dtypes=["float32"])
    backend.load(load)

    @backend.compile
    def multiply_out(partition, settings):
        compiled.append(partition.inputs[0].shape)
        factor = np.prod([node.inputs[1].data for node in partition.nodes], dtype=np.float32)
        return "the factor is negative" if factor < 0 else factor.tobytes()

    return backend


def scaling(*factors):
    def build(graph, x):
        for factor in factors:
            x = graph.add(ops.Tanh(), graph.add(ops.Mul(), x, graph.constant(factor, "float32")))
        return x

    return build


def graph_of(build):
    builder = Builder(BuildSetup(Layout.NHWC))
    x = builder.operand(Operand("x", X.shape, X.dtype))
    y = build(builder, x)
    return Graph((x,), tuple(builder.nodes), (y,), Layout.NHWC)


def check(backend, factor=2, config=None):
    model = load_graph(scaling(factor), [X], [backend, "cpu"], config=config)
    np.testing.assert_allclose(model.run(X)["output0"], np.tanh(X * factor), rtol=1e-6)
    return model


def test_a_compiler_runs_once_for_one_content_version_and_options():
    compiled = []
    for _ in range(2):
        check(scaler(compiled))
        check(scaler(compiled), factor=3)
        check(scaler(compiled, version="2"))
        check(scaler(compiled), config={"backend": {"scaler": {"level": 3}}})
        assert len(compiled) == 4


def test_an_object_with_no_version_is_not_cached(cache):
    compiled = []
    for _ in range(2):
        check(scaler(compiled, version=""))
    assert len(compiled) == 2
    assert not cache.exists()


@pytest.mark.parametrize("open_sizes", [False, True])
def test_each_shape_has_a_blob(open_sizes):
    compiled = []
    spec = opdock.TensorSpec("x", (None, 3), X.dtype)
    model = load_graph(scaling(2), [spec], [scaler(compiled, open_sizes=open_sizes), "cpu"])
    for x in X, X[:1], X:
        np.testing.assert_allclose(model.run(x)["output0"], np.tanh(2 * x), rtol=1e-6)
    assert compiled == [(2, 3), (1, 3)]


def test_a_compiler_declines_with_a_reason():
    assert "not on scaler: the factor is negative" in str(check(scaler([]), factor=-1).plan)


def test_blobs_are_made_with_no_device_and_loaded_with_no_compiler(monkeypatch):
    class Device(opdock.Context):
        host_memory, is_present = False, False

        def __init__(self, settings):
            assert self.is_present

    graph, compiled = graph_of(scaling(2, -1, 3)), []
    settings = Settings((scaler(compiled, context=Device), "cpu"))
    workstation = Compiler(NO_MODEL, settings, Registry(), offline=True)
    workstation.schedule(graph)

    compiled.clear()
    monkeypatch.setattr(Device, "is_present", True)
    monkeypatch.setenv("OPDOCK_CACHE", os.devnull)
    schedule = Compiler(NO_MODEL, settings, Registry(), workstation.made_blobs).schedule(graph)
    assert not compiled
    products = [step.backend.id for step in schedule.steps if step.node.op == "Mul"]
    assert products == ["scaler", "cpu", "scaler"]
    expected = np.tanh(3 * np.tanh(-np.tanh(2 * X)))
    np.testing.assert_allclose(Frame(schedule).run([X])[0], expected, rtol=1e-6)


def test_memory_that_only_an_open_device_would_tell_of_is_refused():
    def context(settings):
        return type("Device", (opdock.Context,), {"host_memory": False})(settings)

    with pytest.raises(opdock.BackendError, match="set host_memory on the class"):
        check(scaler([], context=context))


@pytest.mark.parametrize("damage", [lambda x: x[:-1], lambda x: x[:-1] + b"!", lambda x: b""])
def test_a_damaged_file_is_compiled_again(cache, damage):
    compiled = []
    check(scaler(compiled))
    (path,) = cache.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    for _ in range(2):
        check(scaler(compiled))
    assert len(compiled) == 2


def test_a_cached_blob_that_no_longer_loads_is_compiled_again():
    compiled = []
    check(scaler(compiled))
    check(scaler(compiled, load=lambda blob, _: Scale(blob[: 4 * (len(compiled) > 1)], None)))
    assert len(compiled) == 2


def test_a_folder_that_is_open_to_others_is_not_used(cache):
    compiled = []
    check(scaler(compiled))
    assert cache.stat().st_mode & 0o777 == 0o700
    cache.chmod(0o777)
    check(scaler(compiled))
    check(scaler(compiled), factor=3)
    assert (len(compiled), len(list(cache.iterdir()))) == (3, 1)


def test_an_edit_to_an_installed_compiler_outdates_its_blobs(tmp_path, monkeypatch):
    info = tmp_path / "edited-1.dist-info"
    info.mkdir()
    (info / "entry_points.txt").write_text("[opdock.backends]\nscaler = edited:backend\n")
    monkeypatch.syspath_prepend(tmp_path)
    source = tmp_path / "edited.py"
    source.write_text("first")
    compiled, module = [], type(sys)("edited")
    module.__file__, module.backend = str(source), scaler(compiled, version="")
    monkeypatch.setitem(sys.modules, "edited", module)
    for _ in range(2):
        check("scaler")
    source.write_text("and second")
    _file_stamps.cache_clear()  # as in a new process
    check("scaler")
    assert len(compiled) == 2


def test_the_cache_stays_within_its_bound_and_keeps_what_is_used(cache):
    blobs, blob = BlobCache(cache, 1 << 20), bytes(100_000)
    for number in range(30):
        blobs.write(str(number), blob)
        os.utime(cache / f"{number}.blob", (number, number))
        assert blobs.read("0") == blob
        assert sum(path.stat().st_size for path in cache.iterdir()) <= 1 << 20
    blobs.write("large", bytes(2 << 20))
    assert [blobs.read(key) is None for key in ("1", "29", "large")] == [True, False, True]


def test_writers_that_share_a_folder_never_show_half_a_blob(cache):
    def churn(seed):
        blobs = BlobCache(cache, 300_000)
        for number in np.random.default_rng(seed).integers(8, size=30):
            blob = bytes([number]) * 70_000
            assert blobs.read(str(number)) in (None, blob)
            blobs.write(str(number), blob)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(churn, range(4)))


def digest_of(build):
    graph = graph_of(build)
    return digest(opdock.Partition(graph.nodes, (), graph.inputs, graph.outputs))


def test_a_digest_tells_content_apart():
    def quantize(scale):
        return lambda g, x: g.add(ops.Quantize(np.dtype("int8"), Quantization(scale)), x)

    builds = [
        *map(scaling, (0.0, -0.0, 2)),
        *map(quantize, (1, 2)),
        lambda g, x: g.add(ops.Softmax(0), x),
        lambda g, x: g.add(ops.Softmax(1), x),
        lambda g, x: g.add(ops.Softmax(1, beta=2), x),
        lambda g, x: g.add(ops.Sub(), x, g.add(ops.Abs(), x)),
        lambda g, x: g.add(ops.Sub(), g.add(ops.Abs(), x), x),
    ]
    assert len(set(map(digest_of, builds))) == len(builds)


def test_the_digest_that_compiled_files_hold_does_not_change():
    def build(graph, x):
        return graph.add(ops.Softmax(1, beta=0.5), scaling(2)(graph, x))

    assert digest_of(build) == "ddb1db5a02413de691e54aeda07d444f2b519cc1200b1b00831b66caa2c09822"
