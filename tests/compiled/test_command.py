import numpy as np
import pytest

import opdock
from support import small_models
from support.arrays import noise
from support.command_line import command
from support.tflite_writer import ModelWriter, Out

pytest.importorskip("opdock_cpu")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.tflite").write_bytes(small_models.convolution())
    np.save("x.npy", noise(1, 8, 6, 3))
    assert command("compile", "m.tflite", "-o", "m.opdock").status == 0


@pytest.mark.parametrize(
    "arguments", [["run", "x.npy"], ["explain"], ["diff", "x.npy", "--backends", "cpu"]]
)
def test_a_command_says_the_same_of_both_files(arguments):
    name, *rest = arguments
    source, compiled = (command(name, x, *rest, "--json").json for x in ("m.tflite", "m.opdock"))
    assert str(compiled).replace("m.opdock", "m.tflite") == str(source)


def test_inspect_shows_the_model_s_own_operators():
    source, compiled = (command("inspect", x, "--json").json for x in ("m.tflite", "m.opdock"))
    assert compiled == source | {"format": f"compiled from {source['format']}"}


def test_bench_and_tune_read_it():
    assert command("bench", "m.opdock", "--runs", 1).status == 0
    assert command("tune", "m.opdock", "--backends", "cpu", "-o", "tuned.toml").status == 0
    assert opdock.load("m.tflite", config="tuned.toml").plan.backends.keys() == {"cpu"}


def test_the_model_is_never_written_over():
    assert "also reads it" in command("compile", "m.tflite", "-o", "m.tflite").error
    with pytest.raises(opdock.OpdockError, match="the model itself"):
        opdock.compile("m.tflite", "./m.tflite")
    opdock.load("m.tflite")


def test_each_shape_gets_its_blob(tmp_path, monkeypatch):
    model = ModelWriter()
    (tmp_path / "open.tflite").write_bytes(
        model.finish(model.op("TANH", [model.input((None, 3))], Out(name="y")))
    )
    backend, compiled_for = opdock.Backend("npu"), []
    backend.accept("Tanh", dtypes=["float32"])

    @backend.compile
    def compile_partition(partition, settings):
        compiled_for.append(partition.inputs[0].shape)
        return b"tanh"

    @backend.load
    def load(blob, context):
        class Tanh(opdock.Kernel):
            def run(self, inputs, outputs):
                getattr(np, blob.decode())(inputs[0], out=outputs[0])

        return Tanh()

    examples = [{opdock.load("open.tflite").inputs[0].name: (rows, 3)} for rows in (2, 5)]
    opdock.compile("open.tflite", "open.opdock", [backend, "cpu"], examples=examples)
    assert compiled_for == [(2, 3), (5, 3)]
    loaded = opdock.load("open.opdock", [backend, "cpu"])
    for x in noise(5, 3), noise(2, 3):
        np.testing.assert_equal(loaded.run(x)["y"], np.tanh(x))
    assert compiled_for == [(2, 3), (5, 3)]
