"""`opdock coverage`."""

import sys

import numpy as np
import pytest

from support.command_line import command, write_plugin
from support.tflite_writer import ModelWriter

pytest.importorskip("opdock_cpu")

PLUGIN = """
    import opdock

    class Absent(opdock.Context):
        host_memory = False

        def __init__(self, settings):
            raise OSError("no device")

    backend = opdock.Backend("asked", context=Absent)
    backend.accept("Relu")
    backend.accept("FullyConnected", when=lambda node: node.inputs[0].size < 8 or "too deep")
    backend.compile(lambda partition, settings: 1 / 0)
    backend.load(lambda blob, context: 1 / 0)
"""


def layers(*steps):
    """A number stands for a layer with so many outputs."""
    writer, depth = ModelWriter(), 4
    x = writer.input((1, depth))
    for step in steps:
        if isinstance(step, int):
            weights, depth = writer.constant(np.ones((step, depth), np.float32)), step
            x = writer.op("FULLY_CONNECTED", [x, weights])
        else:
            x = writer.op(step, [x])
    return writer.finish(x)


@pytest.fixture
def zoo(tmp_path, monkeypatch):
    write_plugin(tmp_path, "asked", PLUGIN)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "zoo/more").mkdir(parents=True)
    (tmp_path / "zoo/a.tflite").write_bytes(layers(4, "TANH", 4, "TANH", 10, "ABS", 3))
    (tmp_path / "zoo/more/b.tflite").write_bytes(layers(9, "TANH", 2))
    (tmp_path / "zoo/more/loop").symlink_to(tmp_path / "zoo")
    (tmp_path / "zoo/labels.txt").write_text("cat")
    yield tmp_path / "zoo"
    sys.modules.pop("opdock_asked", None)


def test_shares_and_what_is_missing_with_no_device_and_no_compiler(zoo):
    report = command("coverage", zoo, "--backend", "asked", "--json").json
    assert [list(model.values()) for model in report["models"]] == [
        ["a.tflite", 7, 3, 102, 72, 3],
        ["more/b.tflite", 3, 1, 54, 36, 1],
    ]
    assert [list(missing.values()) for missing in report["missing"]] == [
        ["FullyConnected", "too deep", 2, 2, 48, 0],
        ["Tanh", "no Tanh kernel", 2, 3, 0, 2],
        ["Abs", "no Abs kernel", 1, 1, 0, 0],
    ]


def test_a_bad_model_is_named_and_the_others_are_counted(zoo):
    (zoo / "bad.onnx").write_bytes(b"<html>")
    outcome = command("coverage", zoo, "--backend", "asked")
    assert outcome.status == 1
    assert "bad.onnx is left out" in outcome.err
    assert outcome.out.splitlines()[1].split() == [
        "a.tflite",
        "3",
        "of",
        "7",
        "42.8%",
        "72",
        "70.5%",
        "3",
    ]


def test_an_unknown_backend_and_an_empty_folder_are_errors(zoo):
    assert "unknown backend 'askd'" in command("coverage", zoo, "--backend", "askd").error
    (zoo / "empty").mkdir()
    assert "no model" in command("coverage", zoo / "empty", "--backend", "asked").error
