"""A file that is not a sound model gets an error that names the file, the place and the cause."""

import flatbuffers
import numpy as np
import pytest
from circle_schema.v0_4.circle.Model import ModelT as OldModel

import opdock
from support.tflite_writer import ModelWriter, Out

pytest.importorskip("opdock_cpu")


def convolution():
    """Its tensors are the input, the weights, the sums and the output."""
    model = ModelWriter()
    x = model.input((1, 4, 4, 2), "int8", (0.5, 0), "x")
    weights = model.constant(np.ones((3, 1, 1, 2), np.int8), ([1, 2, 3], 0), "w")
    sums = model.op("CONV_2D", [x, weights], Out(name="sums"))
    return model.outputs(model.op("RELU", [sums], Out(name="y")))


def refusal(content, tmp_path, **limits):
    (path := tmp_path / "broken.tflite").write_bytes(content)
    with pytest.raises(opdock.OpdockError, match=r"broken\.tflite: ") as raised:
        opdock.load(path, config={"limits": limits})
    return str(raised.value)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:1f\n", "git lfs pull"),
        (b"\n<!DOCTYPE html>\n<html>", "an HTML page"),
        (b"\x89HDF\r\n", "HDF5"),
        (b"anything else", "not a TFLite, Circle, nnpackage or ONNX model"),
        (convolution().finish()[:300], "cut short"),
    ],
)
def test_what_is_not_a_model_is_named(content, expected, tmp_path):
    assert expected in refusal(content, tmp_path)


@pytest.mark.parametrize(
    ("kind", "index", "field", "value", "expected"),
    [
        ("operators", 0, "inputs", [0, 9], "operator 0: there is no tensor 9"),
        ("operators", 0, "inputs", [0, -2], "operator 0: there is no tensor -2"),
        ("operators", 0, "inputs", [-1, 1], "(CONV_2D): input 0 is required"),
        ("operators", 0, "inputs", [0], "(CONV_2D): the operator cannot take 1 input"),
        ("operators", 0, "inputs", [3, 1], "'y' is read before anything writes it"),
        ("operators", 1, "inputs", [3], "'y' is read before anything writes it"),
        ("operators", 1, "outputs", [2], "'sums' is written twice"),
        ("operators", 1, "outputs", [], "the operator has no output"),
        ("operators", 1, "opcodeIndex", 7, "operator 1: there is no code 7"),
        ("operators", 0, "builtinOptions", None, "a stride must be positive"),
        ("tensors", 1, "buffer", 5, "tensor 1: there is no buffer 5"),
        ("tensors", 1, "shape", [3, 2, 2, 2], "'w': 6 values do not fill [3, 2, 2, 2]"),
        ("tensors", 1, "shape", [2, 1, 1, 2], "'w': 3 scales do not fit axis 0"),
        ("tensors", 1, "quantization", None, "needs quantized weights"),
        ("tensors", 2, "quantization", None, "(CONV_2D): the output 'sums' has no quantization"),
        ("tensors", 0, "shape", [1, -4, 4, 2], "tensor 0: [1, -4, 4, 2] has a negative size"),
        ("tensors", 0, "shape", [1] * 17, "limits.rank"),
        ("tensors", 0, "shape", [1 << 30, 1 << 30, 1, 2], "limits.tensor_bytes"),
        ("tensors", 0, "type", 99, "tensor 0: the type 99 is not known"),
        ("tensors", 3, "type", 0, "(RELU): the output 'y'"),
    ],
)
def test_an_unsound_field(kind, index, field, value, expected, tmp_path):
    model = convolution()
    setattr(getattr(model.table, kind)[index], field, value)
    assert expected in refusal(model.finish(), tmp_path)


@pytest.mark.parametrize(
    ("field", "value", "expected"),
    [
        ("scale", [-1.0], "positive, finite"),
        ("scale", [np.nan], "positive, finite"),
        ("zeroPoint", [300], "outside the range of int8"),
    ],
)
def test_unsound_quantization(field, value, expected, tmp_path):
    model = convolution()
    setattr(model.table.tensors[0].quantization, field, value)
    assert expected in refusal(model.finish(), tmp_path)


@pytest.mark.parametrize(
    ("identifier", "expected"), [(b"TFL3", "weights in another file"), (b"CIR0", "compressed")]
)
def test_the_last_field_of_a_tensor_differs_between_the_schemas(identifier, expected, tmp_path):
    model = convolution()
    model.table.tensors[1].compressionType = 1
    assert f"tensor 1: {expected}" in refusal(model.finish(identifier=identifier), tmp_path)


def test_an_old_circle_file_may_put_channels_first(tmp_path):
    root, builder = OldModel.InitFromPackedBuf(convolution().finish(), 0), flatbuffers.Builder()
    root.subgraphs[0].dataFormat = 1
    builder.Finish(root.Pack(builder), b"CIR0")
    assert "CHANNELS_FIRST" in refusal(bytes(builder.Output()), tmp_path)


@pytest.mark.parametrize(
    ("op", "dtype"),
    [
        ("ATAN2", "complex64"),
        ("FLOOR_DIV", "complex64"),
        ("FLOOR_MOD", "complex64"),
        ("SQUARED_DIFFERENCE", "bool"),
    ],
)
def test_a_type_that_an_operator_is_not_defined_on(op, dtype, tmp_path):
    model = ModelWriter()
    x = model.input((2,), dtype)
    assert f"not defined on {dtype}" in refusal(model.finish(model.op(op, [x, x])), tmp_path)


def test_an_operator_that_is_refused_only_once_its_branch_is_taken():
    model = ModelWriter()
    branch = model.subgraph()
    branch.outputs(branch.op("ADD", [branch.input(()), 1.0], fusedActivationFunction="SIGN_BIT"))
    inputs = [model.input((), "bool"), model.input(())]
    y = model.op("IF", inputs, Out("float32"), thenSubgraphIndex=1, elseSubgraphIndex=1)
    with pytest.raises(opdock.OpdockError, match=r"no backend takes ADD.*\n.*SIGN_BIT"):
        opdock.load(model.finish(y)).run(True, 1.0)


def test_ranges_that_are_too_large_together(tmp_path):
    model = ModelWriter()
    lasts = [model.op("SLICE", [model.op("RANGE", [0, 1000, 1]), [999], [1]]) for _ in range(3)]
    assert "limits.tensor_bytes" in refusal(model.finish(*lasts), tmp_path, tensor_bytes=10_000)


def chain_of_branches(depth, *, last_calls=None):
    """Each graph runs the next in both branches of an IF."""
    model = ModelWriter()
    graphs = [model, *(model.subgraph() for _ in range(depth))]
    for graph in graphs:
        x = graph.input((), "bool")
        callee = graph.index + 1 if graph.index < depth else last_calls
        if callee is not None:
            x = graph.op("IF", [x, x], thenSubgraphIndex=callee, elseSubgraphIndex=callee)
        graph.outputs(x)
    return model.finish()


def test_subgraphs_that_never_end(tmp_path):
    assert "subgraph 1 calls itself" in refusal(chain_of_branches(2, last_calls=1), tmp_path)
    assert "there is no subgraph 9" in refusal(chain_of_branches(1, last_calls=9), tmp_path)
    assert "limits.nesting" in refusal(chain_of_branches(20), tmp_path)
    assert "limits.nodes" in refusal(chain_of_branches(15), tmp_path, nodes=500)
