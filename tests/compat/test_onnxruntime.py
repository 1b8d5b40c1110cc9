"""Scripts written for ONNX Runtime. Each runs against the real thing and against the stand-in."""

import os

import numpy as np
import pytest

import opdock
from opdock.compat import onnxruntime as stand_in
from support.arrays import noise
from support.command_line import write_plugin
from support.small_models import convolution

pytest.importorskip("opdock_cpu")
onnx_parser = pytest.importorskip("onnx.parser")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

MODEL = onnx_parser.parse_model("""
    <ir_version: 8, opset_import: ["" : 17], producer_name: "tests", metadata_props: ["k": "v"]>
    sums (float[batch, 3] x, int64[?] n, double d) => (float[batch, 3] y, int64[?] m, double e)
    <float[3] bias = {1, 2, 3}> {
        y = Add(x, bias)
        m = Add(n, n)
        e = Neg(d)
    }
""").SerializeToString()
FEED = {"x": noise(2, 3), "n": np.int64([4, 5]), "d": np.array(0.5)}


@pytest.fixture(params=["onnxruntime", "opdock.compat.onnxruntime"])
def ort(request):
    return pytest.importorskip(request.param)


def test_the_usual_script(ort, tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(MODEL)
    ort.set_default_logger_severity(3)
    options = ort.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.execution_mode = ort.ExecutionMode.ORT_SEQUENTIAL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    assert "CPUExecutionProvider" in ort.get_available_providers()
    session = ort.InferenceSession(path, sess_options=options, providers=["CPUExecutionProvider"])
    y, m, e = session.run(None, FEED, ort.RunOptions())
    np.testing.assert_array_equal(y, FEED["x"] + np.float32([1, 2, 3]), strict=True)
    assert (m.tolist(), e.tolist()) == ([8, 10], -0.5)
    assert session.get_providers() == ["CPUExecutionProvider"]
    assert session.get_session_options().intra_op_num_threads == 1


def test_outputs_come_in_the_order_asked_for(ort):
    e, m = ort.InferenceSession(MODEL).run(["e", "m"], FEED | {"n": [1, 2, 3]})
    assert (m.tolist(), e.tolist()) == ([2, 4, 6], -0.5)


def test_descriptions(ort):
    session = ort.InferenceSession(MODEL)
    assert [(x.name, x.type, x.shape) for x in session.get_inputs()] == [
        ("x", "tensor(float)", ["batch", 3]),
        ("n", "tensor(int64)", [None]),
        ("d", "tensor(double)", []),
    ]
    assert [y.name for y in session.get_outputs()] == ["y", "m", "e"]
    assert session.get_outputs()[0].shape == ["batch", 3]
    metadata = session.get_modelmeta()
    assert (metadata.producer_name, metadata.graph_name) == ("tests", "sums")
    assert metadata.custom_metadata_map == {"k": "v"}


@pytest.mark.parametrize(
    ("outputs", "changes"),
    [(["z"], {}), (None, {"w": noise(1)}), (None, {"x": noise(2, 4)}), (None, {"x": np.eye(3)})],
)
def test_what_does_not_fit_is_an_invalid_argument(ort, outputs, changes):
    with pytest.raises(Exception, match=r"\w") as raised:
        ort.InferenceSession(MODEL).run(outputs, FEED | changes)
    assert raised.typename == "InvalidArgument"


def test_a_missing_input_is_a_value_error(ort):
    with pytest.raises(ValueError, match=r"\['n', 'd'\]"):
        ort.InferenceSession(MODEL).run(None, {"x": FEED["x"]})


def test_a_misspelt_option_is_an_error(ort):
    with pytest.raises(AttributeError):
        ort.SessionOptions().intra_op_threads = 2


def test_the_thread_option_reaches_the_backends_of_the_settings(tmp_path, monkeypatch):
    source = """
        import opdock
        threads = []
        backend = opdock.Backend("spy", context=lambda settings: threads.append(settings.threads))
    """
    write_plugin(tmp_path, "spy", source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("OPDOCK_BACKENDS", "spy,cpu")
    stand_in.InferenceSession(MODEL, stand_in.SessionOptions(intra_op_num_threads=3))
    assert __import__("opdock_spy").threads == [3]


def test_another_format_is_refused():
    with pytest.raises(opdock.ModelError, match="is not an ONNX model"):
        stand_in.InferenceSession(convolution())


def test_strings_and_maps(ort):
    proto = onnx_parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17, "ai.onnx.ml" : 2]>
        g (map(string, float) x, string[n] s) => (seq(map(int64, float)) y, string[n] t) {
            row = ai.onnx.ml.DictVectorizer<string_vocabulary = ["a", "b"]>(x)
            y = ai.onnx.ml.ZipMap<classlabels_int64s = [4, 2]>(row)
            t = Identity(s)
        }
    """)
    session = ort.InferenceSession(proto.SerializeToString())
    assert [(x.type, x.shape) for x in session.get_inputs() + session.get_outputs()] == [
        ("map(string,tensor(float))", []),
        ("tensor(string)", ["n"]),
        ("seq(map(int64,tensor(float)))", []),
        ("tensor(string)", ["n"]),
    ]
    for strings in ["é", "x"], np.array(["é", "x"]), np.array(["é", "x"], object):
        y, t = session.run(None, {"x": {"b": 0.5}, "s": strings})
        assert (y, t.dtype, t.tolist()) == ([{4: 0, 2: 0.5}], object, ["é", "x"])
