"""Scripts written for LiteRT. Each runs against the real thing and against the stand-in."""

import os
from pathlib import Path

import numpy as np
import pytest

import opdock
from opdock.compat import litert
from support.arrays import noise
from support.small_models import accumulator, convolution, fixed_batch, two_signatures, vocabulary
from support.tflite_writer import ModelWriter, Out
from support.toy_backends import only

pytest.importorskip("opdock_cpu")
pytestmark = pytest.mark.filterwarnings("ignore:.*experimental_preserve_all_tensors")

IMAGE = noise(1, 8, 6, 3)


@pytest.fixture(params=["ai_edge_litert.interpreter", "opdock.compat.litert"])
def lite(request):
    return pytest.importorskip(request.param)


def allocated(lite, content, **options):
    interpreter = lite.Interpreter(model_content=content, **options)
    interpreter.allocate_tensors()
    return interpreter


def ports(interpreter):
    return interpreter.get_input_details()[0]["index"], interpreter.get_output_details()[0]["index"]


def invoke(interpreter, value):
    x, y = ports(interpreter)
    interpreter.set_tensor(x, value)
    interpreter.invoke()
    return interpreter.get_tensor(y)


def assert_is_convolved(result, image):
    expected = only(opdock.load(convolution(image.shape), "cpu").run(image))
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(result, expected, atol=1e-5)


def quantized():
    model = ModelWriter()
    x = model.input((None, 4, 4, 2), "int8", (0.5, -3), name="x")
    weights = model.constant(np.ones((2, 1, 1, 2), np.int8), ([0.25, 0.5], 0, 0), name="weights")
    bias = model.constant(np.zeros(2, np.int32), ([0.125, 0.25], 0, 0), name="")
    return model.finish(model.op("CONV_2D", [x, weights, bias], Out(quantization=(0.1, 2))))


def recurrent():
    """Adds up its inputs in a variable tensor."""
    model = ModelWriter()
    identity, bias = np.eye(2, dtype=np.float32), np.zeros(2, np.float32)
    inputs = [model.input((1, 2)), identity, identity, bias, model.variable((1, 2), name="cell")]
    return model.finish(model.op("RNN", inputs))


def test_the_usual_script(lite, tmp_path):
    path = tmp_path / "model.tflite"
    path.write_bytes(convolution())
    interpreter = lite.Interpreter(model_path=str(path), num_threads=2)
    interpreter.allocate_tensors()
    first = invoke(interpreter, IMAGE)
    assert_is_convolved(invoke(interpreter, -IMAGE), -IMAGE)
    assert_is_convolved(first, IMAGE)


def test_set_and_get_copy(lite):
    interpreter, image = allocated(lite, convolution()), IMAGE.copy()
    x, y = ports(interpreter)
    interpreter.set_tensor(x, image)
    image[...] = 0
    interpreter.get_tensor(x)[...] = 0
    interpreter.invoke()
    interpreter.get_tensor(y)[...] = 0
    assert_is_convolved(interpreter.get_tensor(y), IMAGE)


def test_views_read_and_write_in_place(lite):
    interpreter = allocated(lite, convolution())
    x, y = map(interpreter.tensor, ports(interpreter))
    for image in (IMAGE, -IMAGE):
        x()[0][:, :] = image[0]
        interpreter.invoke()
        assert_is_convolved(y(), image)


def test_a_view_that_is_held_stops_a_run(lite):
    interpreter = allocated(lite, convolution())
    row = interpreter.tensor(ports(interpreter)[0])()[0, 1]
    for call in (interpreter.invoke, interpreter.allocate_tensors):
        with pytest.raises(RuntimeError, match="at least 1 reference to internal data"):
            call()
    del row
    assert_is_convolved(invoke(interpreter, IMAGE), IMAGE)


def test_details(lite):
    interpreter = lite.Interpreter(model_content=quantized())
    x, weights, bias, y = interpreter.get_tensor_details()
    assert repr(interpreter.get_input_details() + interpreter.get_output_details()) == repr([x, y])
    assert repr(x) == repr(
        {
            "name": "x",
            "index": 0,
            "shape": np.int32([1, 4, 4, 2]),
            "shape_signature": np.int32([-1, 4, 4, 2]),
            "dtype": np.int8,
            "quantization": (0.5, -3),
            "quantization_parameters": {
                "scales": np.float32([0.5]),
                "zero_points": np.int32([-3]),
                "quantized_dimension": 0,
                "block_size": 0,
            },
            "sparsity_parameters": {},
        }
    )
    assert weights["quantization"] == (0.0, 0)
    assert weights["quantization_parameters"]["scales"].tolist() == [0.25, 0.5]
    assert (bias["name"], bias["index"], bias["dtype"]) == ("", 2, np.int32)


def test_constants_and_intermediates_can_be_read(lite):
    interpreter = allocated(lite, convolution(), experimental_preserve_all_tensors=True)
    index = {details["name"]: details["index"] for details in interpreter.get_tensor_details()}
    np.testing.assert_array_equal(interpreter.get_tensor(1), noise(4, 3, 3, 3))
    features = invoke(interpreter, IMAGE)
    interpreter.set_tensor(index["image"], -IMAGE)
    before_relu = interpreter.get_tensor(index["conv"])
    assert before_relu.min() < 0
    np.testing.assert_allclose(np.maximum(before_relu, 0), features, atol=1e-5)


def test_resizing_opens_even_a_fixed_size(lite):
    interpreter, image = allocated(lite, convolution()), noise(2, 5, 9, 3)
    interpreter.resize_tensor_input(ports(interpreter)[0], image.shape)
    assert interpreter.get_input_details()[0]["shape"].tolist() == [2, 5, 9, 3]
    with pytest.raises(RuntimeError):
        interpreter.invoke()
    interpreter.allocate_tensors()
    assert interpreter.get_output_details()[0]["shape"].tolist() == [2, 5, 9, 4]
    assert_is_convolved(invoke(interpreter, image), image)


def test_resizing_reaches_the_intermediates(lite):
    interpreter = allocated(lite, convolution(), experimental_preserve_all_tensors=True)
    interpreter.resize_tensor_input(ports(interpreter)[0], [2, 5, 9, 3])
    interpreter.allocate_tensors()
    assert interpreter.get_tensor_details()[3]["shape"].tolist() == [2, 5, 9, 4]


def test_strict_resizing_keeps_fixed_sizes(lite):
    interpreter = lite.Interpreter(model_content=convolution((None, 8, 6, 3)))
    interpreter.resize_tensor_input(0, [4, 8, 6, 3], strict=True)
    with pytest.raises(RuntimeError):
        interpreter.resize_tensor_input(0, [4, 9, 6, 3], strict=True)


def test_a_size_that_no_array_can_have_is_refused():
    interpreter = litert.Interpreter(model_content=convolution())
    interpreter.resize_tensor_input(0, [2**31 - 1] * 4)
    with pytest.raises(opdock.OpdockError, match="'image' cannot have the shape"):
        interpreter.allocate_tensors()


def test_a_batch_that_the_graph_has_fixed_cannot_grow(lite):
    plain = lite.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = allocated(lite, fixed_batch(), experimental_op_resolver_type=plain)
    interpreter.resize_tensor_input(0, [2, 2, 3])
    with pytest.raises(RuntimeError, match="RESHAPE"):
        interpreter.allocate_tensors()


def test_state_lasts_until_it_is_reset(lite):
    interpreter, step = allocated(lite, recurrent()), np.float32([[1, 2]])
    invoke(interpreter, step)
    assert invoke(interpreter, step).tolist() == [[2, 4]]
    assert interpreter.get_tensor(1).tolist() == [[2, 4]]
    interpreter.reset_all_variables()
    assert invoke(interpreter, step).tolist() == [[1, 2]]
    interpreter.set_tensor(1, 10 * step)
    assert invoke(interpreter, step).tolist() == [[11, 22]]


def test_resource_variables_outlast_a_reset(lite):
    interpreter = allocated(lite, accumulator())
    invoke(interpreter, np.float32([1, 2]))
    interpreter.reset_all_variables()
    assert invoke(interpreter, np.float32([3, 4])).tolist() == [4, 6]


def test_signatures(lite):
    interpreter = lite.Interpreter(model_content=two_signatures())
    assert interpreter.get_signature_list() == {
        "add": {"inputs": ["a", "b"], "outputs": ["product", "sum"]},
        "square": {"inputs": ["x"], "outputs": ["y"]},
    }
    add, square = map(interpreter.get_signature_runner, ["add", "square"])
    a, b = noise(3, 2), noise(3, 2, seed=1)
    results = add(b=b, a=a)
    assert list(results) == ["product", "sum"]
    np.testing.assert_array_equal(results["sum"], a + b)
    np.testing.assert_array_equal(results["product"], a * b)
    assert add.get_input_details()["b"]["name"] == "add_b:0"
    assert add.get_output_details()["sum"]["shape"].tolist() == [3, 2]
    assert square(x=np.float32([1, 2, 3]))["y"].tolist() == [1, 4, 9]


@pytest.mark.parametrize(
    "mistake",
    [
        lambda lite: lite.Interpreter(),
        lambda lite: lite.Interpreter(model_path="absent.tflite"),
        lambda lite: lite.Interpreter(model_content=b"no model at all"),
        lambda lite: lite.Interpreter(model_path="a.tflite", model_content=convolution()),
        lambda lite: lite.Interpreter(model_content=convolution(), num_threads=0),
        lambda lite: lite.Interpreter(model_content=convolution(), num_threads=1.5),
        lambda lite: lite.Interpreter(model_content=convolution()).set_tensor(0, IMAGE),
        lambda lite: lite.Interpreter(model_content=convolution()).get_tensor(4),
        lambda lite: allocated(lite, convolution()).set_tensor(0, IMAGE.astype(np.float64)),
        lambda lite: allocated(lite, convolution()).set_tensor(0, IMAGE[0]),
        lambda lite: allocated(lite, convolution()).set_tensor(0, noise(1, 3, 8, 6)),
        lambda lite: allocated(lite, convolution()).set_tensor(99, IMAGE),
        lambda lite: allocated(lite, convolution()).get_tensor(99),
        lambda lite: allocated(lite, convolution()).get_tensor(-1),
        lambda lite: allocated(lite, convolution()).resize_tensor_input(0, [[1, 2]]),
        lambda lite: allocated(lite, convolution()).get_tensor_details(1),
        lambda lite: allocated(lite, convolution()).get_signature_runner(),
        lambda lite: allocated(lite, two_signatures()).get_signature_runner(),
        lambda lite: allocated(lite, two_signatures()).get_signature_runner("sum"),
        lambda lite: allocated(lite, two_signatures()).get_signature_runner("add")(a=noise(1, 2)),
        lambda lite: allocated(lite, two_signatures()).get_signature_runner("square")(y=noise(3)),
    ],
)
def test_mistakes_that_are_value_errors(lite, mistake):
    with pytest.raises(ValueError, match=r"\w"):
        mistake(lite)


def test_mistakes_that_are_runtime_errors(lite):
    with pytest.raises(RuntimeError):
        lite.Interpreter(model_content=convolution()).invoke()
    with pytest.raises(RuntimeError):
        allocated(lite, convolution()).resize_tensor_input(99, [1])
    model = ModelWriter()
    content = model.finish(model.op("Mystery", [model.input((2,))], custom={}))
    interpreter = lite.Interpreter(model_content=content)
    with pytest.raises(RuntimeError, match="Mystery"):
        interpreter.allocate_tensors()


def test_backends_come_from_the_settings_and_never_from_delegates(monkeypatch):
    with pytest.raises(ValueError, match="OPDOCK_BACKENDS"):
        litert.load_delegate("libedgetpu.so.1")
    with pytest.raises(ValueError, match="OPDOCK_BACKENDS"):
        litert.Interpreter(model_content=convolution(), experimental_delegates=[object()])
    monkeypatch.setenv("OPDOCK_BACKENDS", "cpy")
    with pytest.raises(opdock.OpdockError, match="did you mean 'cpu'"):
        litert.Interpreter(model_content=convolution())


@pytest.mark.skipif("OPDOCK_TEST_DATA" not in os.environ, reason="OPDOCK_TEST_DATA is not set")
@pytest.mark.parametrize(
    "name", ["mlperf_kws_int8", "tflm_mnist_lstm", "mediapipe_face_detection_full_range_sparse"]
)
def test_a_real_model_is_described_as_litert_describes_it(name):
    real = pytest.importorskip("ai_edge_litert.interpreter")
    path = Path(os.environ["OPDOCK_TEST_DATA"], "models", f"{name}.tflite")
    theirs, ours = real.Interpreter(path), litert.Interpreter(path)
    np.testing.assert_equal(ours.get_tensor_details(), theirs.get_tensor_details())
    assert ours.get_signature_list() == theirs.get_signature_list()


@pytest.mark.parametrize(("steps", "is_cleared"), [(2, True), (3, False)])
def test_variable_tensors_are_cleared_when_a_resize_lays_them_out_anew(lite, steps, is_cleared):
    model = ModelWriter()
    layer = [np.float32([[1]]), np.float32([[0.5]]), np.float32([0]), model.variable((1, 1))]
    content = model.finish(
        model.op("UNIDIRECTIONAL_SEQUENCE_RNN", [model.input((1, 3, 1)), *layer])
    )
    interpreter = allocated(lite, content)
    invoke(interpreter, np.ones((1, 3, 1), np.float32))
    interpreter.resize_tensor_input(ports(interpreter)[0], [1, steps, 1])
    interpreter.allocate_tensors()
    first = invoke(interpreter, np.zeros((1, steps, 1), np.float32))[0, 0, 0]
    assert first == (0 if is_cleared else 0.875)


def test_strings_are_bytes(lite):
    interpreter = allocated(lite, vocabulary())
    (x,), (ids, names, size) = interpreter.get_input_details(), interpreter.get_output_details()
    assert x["dtype"] is names["dtype"] is np.bytes_
    for words in np.array([["öak", "fir"]]), np.array([["öak".encode(), b"fir"]], object):
        interpreter.set_tensor(x["index"], words)
        interpreter.invoke()
        results = [interpreter.get_tensor(y["index"]).tolist() for y in (ids, names, size)]
        assert results == [[[3, 0]], [[b"Eiche", b"?"]], [3]]
    runner = interpreter.get_signature_runner()
    assert runner(x=np.array([["a", "elm"]] * 2))["y"].tolist() == [[b"?", b"Ulme"]] * 2
