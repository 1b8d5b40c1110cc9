"""ONNX Runtime's options, values and bindings, on the real thing and on the stand-in."""

import os
import queue
import threading

import numpy as np
import pytest

import opdock
from opdock.compat import onnxruntime as stand_in

pytest.importorskip("opdock_cpu")
onnx = pytest.importorskip("onnx")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def proto(graph, ir_version=8):
    return onnx.parser.parse_model(f'<ir_version: {ir_version}, opset_import: ["" : 8]> {graph}')


GRAPH = """
    affine (float[batch, 2] x, float[2] b) => (float[batch, 2] y)
    <float[2] b = {1, 2}, float[1] c = {2}> { z = Add(x, b)  y = Mul(z, c) }
"""
MODEL = proto(GRAPH).SerializeToString()
X = np.float32([[0, 1]])


@pytest.fixture(params=["onnxruntime", "opdock.compat.onnxruntime"])
def ort(request):
    return pytest.importorskip(request.param)


def y_of(session, **feed):
    return session.run(None, {"x": X} | feed)[0].tolist()


def error_name(function, *arguments, **keywords):
    with pytest.raises(Exception, match=r"\w") as raised:
        function(*arguments, **keywords)
    return raised.typename


def test_entries_and_a_negative_thread_count(ort):
    options, run_options = ort.SessionOptions(), ort.RunOptions()
    options.intra_op_num_threads = -1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    run_options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
    assert options.get_session_config_entry("session.intra_op.allow_spinning") == "0"
    assert run_options.get_run_config_entry("memory.enable_memory_arena_shrinkage") == "cpu:0"
    with pytest.raises(RuntimeError):
        run_options.get_run_config_entry("absent")
    assert ort.InferenceSession(MODEL, options).run([], {"x": X}, run_options)[0].shape == (1, 2)


def test_a_terminated_run_fails(ort):
    session, options = ort.InferenceSession(MODEL), ort.RunOptions()
    options.terminate = True
    assert error_name(session.run, None, {"x": X}, options) == "Fail"
    options.terminate = False
    assert len(session.run(None, {"x": X}, options)) == 1


def test_a_run_is_terminated_between_partitions():
    """The flag is set once the first partition has begun, so the bad index is never met."""
    text = """pick (float[2] x) => (float[2] y) {
        at = Cast<to = 7>(x)  size = ArgMax(x)  copies = Tile(x, size)  y = Gather(copies, at)
    }"""
    session = stand_in.InferenceSession(proto(text).SerializeToString())
    feed = {"x": np.float32([0, 1])}
    assert session.run(None, feed)[0].tolist() == [0, 1]
    feed["x"], answers = np.float32([0, 9]), iter([False, False])

    class Late:
        terminate = property(lambda _: next(answers, True))

    assert error_name(session.run, None, feed) == "InvalidArgument"
    assert error_name(session.run, None, feed, Late()) == "Fail"


def test_a_loop_is_terminated_on_its_way(ort):
    text = """repeat (float[n] x, int64 turns) => (float[n] y) {
        y = Loop(turns, "", x) <body = turn (int64 i, bool go, float[n] v) =>
            (bool on, float[n] next) { on = Identity(go)  next = Tanh(v) }>
    }"""
    session, options = ort.InferenceSession(proto(text).SerializeToString()), ort.RunOptions()
    x = np.ones(1 << 16, np.float32)
    (y,) = session.run(None, {"x": x, "turns": np.array(1)}, options)
    np.testing.assert_allclose(y, np.tanh(x), 1e-5)
    threading.Timer(0.05, setattr, (options, "terminate", True)).start()
    with pytest.raises(Exception, match="terminate flag") as raised:
        session.run(None, {"x": x, "turns": np.array(2**40)}, options)
    assert "limit" not in str(raised.value.__context__)


def test_an_initializer_among_the_inputs_may_be_fed(ort):
    session = ort.InferenceSession(MODEL)
    assert [(x.name, x.shape) for x in session.get_overridable_initializers()] == [("b", [2])]
    assert y_of(session, b=np.float32([10, 20])) == [[20, 42]]
    assert y_of(session) == y_of(session, b=None) == [[2, 6]]
    assert error_name(y_of, session, c=np.float32([1])) == "InvalidArgument"
    old = ort.InferenceSession(proto(GRAPH, ir_version=3).SerializeToString())
    assert old.get_overridable_initializers() == []


def test_options_may_replace_an_initializer(ort):
    options, value = ort.SessionOptions(), ort.OrtValue.ortvalue_from_numpy(np.float32([3]))
    options.add_initializer("c", value)
    assert y_of(ort.InferenceSession(MODEL, options)) == [[3, 9]]


def test_external_weights_of_a_model_in_memory(ort, tmp_path):
    model = proto(GRAPH)
    weights = model.graph.initializer[1]
    weights.CopyFrom(onnx.numpy_helper.from_array(np.float32([5]), "c"))
    onnx.external_data_helper.set_external_data(weights, "c.bin")
    (tmp_path / "c.bin").write_bytes(content := weights.raw_data)
    weights.ClearField("raw_data")
    in_folder, in_memory = ort.SessionOptions(), ort.SessionOptions()
    key = "session.model_external_initializers_file_folder_path"
    in_folder.add_session_config_entry(key, str(tmp_path))
    in_memory.add_external_initializers_from_files_in_memory(["c.bin"], [content], [4])
    for options in in_folder, in_memory:
        assert y_of(ort.InferenceSession(model.SerializeToString(), options)) == [[5, 15]]


@pytest.mark.parametrize("kind", ["name", "denotation"])
def test_a_free_dimension_may_be_fixed(ort, kind):
    model, options = proto(GRAPH), ort.SessionOptions()
    model.graph.input[0].type.tensor_type.shape.dim[0].denotation = "BATCH"
    getattr(options, f"add_free_dimension_override_by_{kind}")("batch", 3)
    session = ort.InferenceSession(model.SerializeToString(), options)
    assert session.get_inputs()[0].shape == [3, 2]
    assert y_of(session, x=X.repeat(3, axis=0)) == [[2, 6]] * 3
    assert error_name(y_of, session) == "InvalidArgument"


def test_the_optimized_model_can_be_loaded(ort, tmp_path):
    options = ort.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "optimized.onnx")
    ort.InferenceSession(MODEL, options)
    assert y_of(ort.InferenceSession(tmp_path / "optimized.onnx")) == [[2, 6]]


def test_a_seed_repeats_the_draws(monkeypatch):
    monkeypatch.setattr(stand_in.environment, "seed", None)
    graph = """draws () => (float[4] a, float[4] b) {
        a = RandomNormal <shape = [4]> ()  b = RandomNormal <shape = [4]> ()
    }"""

    def draws(seed):
        stand_in.set_seed(seed)
        return np.array(stand_in.InferenceSession(proto(graph).SerializeToString()).run([], {}))

    np.testing.assert_array_equal(draws(1), draws(1))
    assert len({*draws(1).flat, *draws(2).flat}) == 16


def test_what_cannot_be_heeded_is_refused(tmp_path):
    options = stand_in.SessionOptions()
    with pytest.raises(opdock.UnsupportedError, match="a backend defines operators"):
        options.register_custom_ops_library("libops.so")
    options.optimized_model_filepath = str(tmp_path / "model.ort")
    with pytest.raises(opdock.UnsupportedError, match=r"only an \.onnx file"):
        stand_in.InferenceSession(MODEL, options)


def test_a_model_that_does_not_load(ort, tmp_path):
    assert error_name(ort.InferenceSession, tmp_path / "absent.onnx") == "NoSuchFile"
    assert error_name(ort.InferenceSession, b"junk") == "InvalidProtobuf"
    assert error_name(ort.InferenceSession, MODEL[:-20]) == "InvalidProtobuf"


def test_values_share_memory_with_their_arrays(ort):
    array = X.copy()
    value = ort.OrtValue.ortvalue_from_numpy(array)
    assert (value.shape(), value.data_type(), value.element_type()) == ([1, 2], "tensor(float)", 1)
    value.update_inplace(X + 1)
    assert array.tolist() == [[1, 2]]
    (y,) = ort.InferenceSession(MODEL).run_with_ort_values(["y"], {"x": value})
    assert (y.numpy().tolist(), y.device_name()) == ([[4, 8]], "cpu")
    with pytest.raises(RuntimeError):
        ort.OrtValue.ortvalue_from_numpy(X, "cuda")


def test_a_binding_makes_its_outputs(ort):
    session = ort.InferenceSession(MODEL)
    binding = session.io_binding()
    binding.bind_cpu_input("x", X)
    with pytest.raises(RuntimeError):
        session.run_with_iobinding(binding)
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    assert binding.copy_outputs_to_cpu()[0].tolist() == [[2, 6]]
    assert binding.get_outputs()[0].shape() == [1, 2]


def test_a_binding_uses_the_callers_memory(ort):
    session, x, y = ort.InferenceSession(MODEL), X.copy(), np.zeros((1, 2), np.float32)
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_output("y", "cpu", 0, onnx.TensorProto.FLOAT, y.shape, y.ctypes.data)
    x += 1
    session.run_with_iobinding(binding)
    assert y.tolist() == [[4, 8]]
    binding.bind_ortvalue_output("y", ort.OrtValue.ortvalue_from_shape_and_type([2, 2], np.float32))
    with pytest.raises(RuntimeError):
        session.run_with_iobinding(binding)


def test_an_asynchronous_run_calls_back():
    session, calls = stand_in.InferenceSession(MODEL), queue.Queue()
    session.run_async(None, {"x": X}, lambda *arguments: calls.put(arguments), "mine")
    (y,), data, error = calls.get(timeout=60)
    assert (y.tolist(), data, error) == ([[2, 6]], "mine", "")
    session.run_async(None, {}, lambda *arguments: calls.put(arguments), None)
    assert "missing" in calls.get(timeout=60)[2]
