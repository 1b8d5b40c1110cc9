"""The reader knows the format by its own tables, and they say what the onnx package says."""

import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import opdock
from opdock.formats.file import ModelFile
from opdock.ir import Limits
from support.arrays import noise
from support.onnx_oracle import assert_agrees, model, onnx

schemas = pytest.importorskip("opdock.formats.onnx.schemas")
reader = pytest.importorskip("opdock.formats.onnx.reader")

TOOL = Path(__file__).parents[2] / "tools" / "onnx_tables.py"
NUMERIC_TYPES = sorted(set(onnx.helper.get_all_tensor_dtypes()) - {onnx.TensorProto.STRING})


def test_the_tables_are_those_of_the_installed_package():
    if onnx.defs.onnx_opset_version() < schemas.NEWEST_OPSET:
        pytest.skip("the installed onnx is older than the tables")
    for path, content in runpy.run_path(str(TOOL))["contents"]().items():
        assert path.read_bytes() == content, f"run python {TOOL}"


def test_each_opset_finds_the_version_that_the_package_finds():
    operators = {(x.domain, x.name) for x in onnx.defs.get_all_schemas_with_history()}
    for domain, op in operators:
        for opset in range(1, onnx.defs.onnx_opset_version()):
            found = schemas.find_schema(domain, op, opset)
            exists = onnx.defs.has(op, opset, domain)
            expected = onnx.defs.get_schema(op, opset, domain).since_version if exists else None
            assert (found and found.since_version) == expected


def test_an_opset_past_the_tables_is_asked_of_the_package(monkeypatch):
    monkeypatch.setattr(schemas, "_table", lambda: {"opset": 12})
    monkeypatch.setattr(schemas, "find_schema", schemas.find_schema.__wrapped__)
    assert schemas.find_schema("", "Softmax", 14).since_version == 13
    assert schemas.find_schema("", "Unheard", 14) is None


def run_without_onnx(tmp_path, text, **constants):
    path = tmp_path / "model.onnx"
    path.write_bytes(model(text, opset=21, **constants).SerializeToString())
    code = """import sys; sys.modules["onnx"] = sys.modules["ml_dtypes"] = None
import numpy, opdock
print(opdock.load(sys.argv[1], "cpu").run(numpy.ones(2, "float32"))["y"])"""
    done = subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True)
    return done.stdout + done.stderr


def test_a_common_model_loads_without_the_package(tmp_path):
    text = "(float[2] x) => (float[2] y) { w = DequantizeLinear(codes, half) y = Add(x, w) }"
    codes = np.array([-8, 7], onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.INT4))
    assert run_without_onnx(tmp_path, text, codes=codes, half=0.5) == "[-3.   4.5]\n"


def test_a_function_body_names_the_package_that_it_needs(tmp_path):
    printed = run_without_onnx(tmp_path, "(float[2] x) => (float[2] y) { y = Shrink(x) }")
    assert "UnsupportedError" in printed
    assert "needs the onnx package: pip install 'opdock[onnx]'" in printed


def constant_of(content):
    (w,) = reader.read_onnx(ModelFile.open(content), Limits()).main.graph.constants.values()
    return w.data.view(w.dtype[0]) if w.dtype.names else w.data


def holding(tensor):
    proto = model("(float[1] x) => (float[1] y) { y = Relu(x) }")
    proto.graph.initializer.append(tensor)
    return proto.SerializeToString()


@pytest.mark.parametrize("code", NUMERIC_TYPES, ids=onnx.TensorProto.DataType.Name)
@pytest.mark.parametrize("form", ["numbers", "raw", "large"])
def test_a_tensor_has_the_values_that_the_package_gives(code, form):
    shape = (401, 351) if form == "large" else (3, 5)
    dtype = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(code))
    values = (noise(*shape) * 2).astype(np.int8 if "int" in dtype.name else float).astype(dtype)
    tensor = onnx.numpy_helper.from_array(values, "w")
    if form == "numbers":
        tensor = onnx.helper.make_tensor("w", code, shape, values)
    got = constant_of(holding(tensor))
    np.testing.assert_array_equal(got, onnx.numpy_helper.to_array(tensor).astype(got.dtype))


@pytest.mark.parametrize("change", [-4, 4])
@pytest.mark.parametrize("size", [10, 10_000])
def test_data_of_the_wrong_length_are_refused(size, change):
    tensor = onnx.TensorProto(name="w", dims=[size], data_type=1, raw_data=bytes(4 * size + change))
    with pytest.raises(opdock.ModelError, match="'w' do not fit its shape"):
        opdock.load(holding(tensor))


def test_large_weights_are_not_copied():
    content = holding(onnx.numpy_helper.from_array(noise(100, 100), "w"))
    assert np.shares_memory(constant_of(content), np.frombuffer(content, np.uint8))


def large_constant_in_a_branch(name="w"):
    text = f"""(float[2,100] x) => (float[] y) {{
        y = If(yes) <
            then_branch = a () => (float[] p) {{
                {name} = Constant<value = float {{0}}>()
                p = MatMul(x, {name})
            }},
            else_branch = b () => (float[] q) {{ q = Neg(x) }}
        >
    }}"""
    proto = model(text, yes=True)
    constant = proto.graph.node[0].attribute[0].g.node[0]
    constant.attribute[0].t.CopyFrom(onnx.numpy_helper.from_array(noise(100, 100)))
    return proto


@pytest.mark.parametrize("name", ["w", "ww", "www", "wwww"])
def test_large_weights_may_lie_deep_in_the_file_at_any_alignment(name):
    assert_agrees(large_constant_in_a_branch(name))


def test_damage_around_large_weights_is_a_clear_error_or_harmless():
    content = large_constant_in_a_branch().SerializeToString()
    start = content.index(noise(100, 100).tobytes())
    refused = 0
    for at in range(1, start):
        damaged = bytearray(content)
        damaged[at] ^= 0x81
        for variant in bytes(damaged), content[: at * 400]:
            try:
                opdock.load(variant, "cpu")
            except opdock.ModelError:
                refused += 1
    assert refused > start
