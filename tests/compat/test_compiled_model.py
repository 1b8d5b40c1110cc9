"""Scripts for LiteRT's `CompiledModel`. Each runs against the real thing and the stand-in."""

import numpy as np
import pytest

from support.arrays import noise
from support.small_models import accumulator, two_signatures
from support.tflite_writer import ModelWriter, Out

pytest.importorskip("opdock_cpu")

A, B = noise(3, 2), noise(3, 2, seed=1)


@pytest.fixture(params=["ai_edge_litert.compiled_model", "opdock.compat.litert"])
def lite(request):
    return pytest.importorskip(request.param)


def test_the_usual_script(lite, tmp_path):
    (tmp_path / "model.tflite").write_bytes(accumulator())
    options = lite.Options(cpu_options=lite.CpuOptions(num_threads=2))
    with lite.CompiledModel.from_file(str(tmp_path / "model.tflite"), options=options) as model:
        assert model.get_signature_by_index(0) == {
            "key": "<placeholder signature>",
            "inputs": ["x"],
            "outputs": ["total"],
        }
        inputs, outputs = model.create_input_buffers(0), model.create_output_buffers(0)
        inputs[0].write(np.float32([1, 2]))
        for _ in range(2):
            model.run_by_index(0, inputs, outputs)
        assert outputs[0].read(2, np.float32).tolist() == [2, 4]


def test_resizing_and_running_by_name(lite):
    model = lite.CompiledModel.from_buffer(two_signatures(), lite.HardwareAccelerator.CPU)
    assert (model.get_signature_index("square"), model.get_signature_index("cube")) == (1, -1)
    model.resize_input_tensor(0, [3, 2])
    model.resize_input_tensor_by_name("add", "b", [3, 2])
    assert model.get_output_tensor_details("add")["sum"] == {
        "name": "call:0",
        "index": 2,
        "dtype": "float32",
        "shape": [3, 2],
    }
    assert model.get_input_buffer_requirements(1)["buffer_size"] == B.nbytes
    inputs = {name: model.create_input_buffer_by_name("add", name) for name in "ab"}
    inputs["a"].write(A)
    inputs["b"].write(B)
    outputs = {name: model.create_output_buffer_by_name("add", name) for name in ("sum", "product")}
    model.run_by_name("add", inputs, outputs)
    np.testing.assert_array_equal(outputs["product"].read(6, np.float32), (A * B).ravel())
    assert outputs["sum"].get_tensor_details() == {"dtype": "float32", "shape": [3, 2]}

    another = lite.CompiledModel.from_buffer(two_signatures())
    another.run_by_name("add", inputs, outputs)
    np.testing.assert_array_equal(outputs["sum"].read(6, np.float32), (A + B).ravel())


def test_a_buffer_in_the_callers_memory(lite):
    model = lite.CompiledModel.from_buffer(two_signatures())
    outputs = model.create_output_buffers(1)
    model.run_by_index(
        1, [lite.TensorBuffer.create_from_host_memory(np.float32([1, 2, 3]))], outputs
    )
    assert outputs[0].read(3, np.float32).tolist() == [1, 4, 9]


def test_buffers_follow_the_subgraph_and_not_the_signature(lite):
    writer = ModelWriter()
    a, b = writer.input((1,)), writer.input((1,))
    writer.table.inputs.reverse()
    difference, total = writer.op("SUB", [a, b], Out()), writer.op("ADD", [a, b], Out())
    writer.signature("both", {"a": a, "b": b}, {"difference": difference, "total": total})
    model = lite.CompiledModel.from_buffer(writer.finish(total, difference))
    assert model.get_signature_list() == {
        "both": {"inputs": ["b", "a"], "outputs": ["total", "difference"]}
    }


@pytest.mark.parametrize(
    "mistake",
    [
        lambda model: model.resize_input_tensor(0, [3, 3]),
        lambda model: model.create_input_buffers(5),
        lambda model: model.create_input_buffer_by_name("add", "c"),
        lambda model: model.create_input_buffers(0)[0].write(A),
        lambda model: model.create_input_buffers(0)[0].read(3, np.float32),
        lambda model: model.from_file("absent.tflite"),
    ],
)
def test_a_mistake_is_a_runtime_error(lite, mistake):
    with pytest.raises(RuntimeError):
        mistake(lite.CompiledModel.from_buffer(two_signatures()))
