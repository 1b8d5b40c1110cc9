"""Strings and maps through the commands."""

from pathlib import Path

import numpy as np
import pytest

from support.command_line import command
from support.small_models import vocabulary

pytest.importorskip("opdock_cpu")


@pytest.fixture(autouse=True)
def _on_the_reference(_in_an_empty_folder_with_toy_backends, monkeypatch):
    monkeypatch.setenv("OPDOCK_BACKENDS", "cpu")


@pytest.mark.parametrize(
    ("argument", "names"),
    [
        ("elm", [["Ulme", "Ulme"]]),
        ("words=", [["?", "?"]]),
        ("words=" + "long " * 99, [["?", "?"]]),
        ("words.json", [["Eiche", "?"]]),
        ("words.npy", [["Esche", "Ulme"]] * 2),
    ],
    ids=["text", "empty", "long", "json", "npy"],
)
def test_strings_in_and_out(saved, argument, names):
    Path("words.json").write_text('["öak", "fir"]', "utf-8")
    np.save("words.npy", [["ash", "elm"]] * 2)
    outcome = command("run", saved(vocabulary()), argument, "--json", "-o", "out.npz")
    output = outcome.json["outputs"][1]
    assert (output["dtype"], output["values"]) == ("string", names)
    with np.load("out.npz", allow_pickle=False) as arrays:
        assert arrays["names"].tolist() == names


def test_a_string_cannot_steer_the_terminal(saved):
    model = saved(vocabulary(["a"], ["\x1b[2J"]))
    assert "  '\\x1b[2J', '\\x1b[2J'\n" in command("run", model, "a").out


def test_the_other_commands_draw_strings(saved):
    model = saved(vocabulary())
    assert command("inspect", model, "--json").json["inputs"][0]["dtype"] == "object"
    for name, *options in ("run", "--random"), ("bench", "--runs=1"), ("diff",), ("explain", "elm"):
        outcome = command(name, model, *options)
        assert outcome.status == 0, outcome.err


def test_a_map_comes_from_json_and_is_ranked_by_its_keys(saved):
    proto = pytest.importorskip("onnx.parser").parse_model("""
        <ir_version: 8, opset_import: ["" : 17, "ai.onnx.ml" : 2]>
        g (map(int64, float) x) => (seq(map(string, float)) y) {
            row = ai.onnx.ml.DictVectorizer<int64_vocabulary = [4, 2]>(x)
            y = ai.onnx.ml.ZipMap<classlabels_strings = ["ash", "elm"]>(row)
        }
    """)
    model = saved(proto.SerializeToString())
    Path("x.json").write_text('{"2": 0.75}')
    assert command("run", model, "x.json", "--top=1").out.split()[-3:] == ["0.7500", "1", "elm"]
    assert command("run", model, "--random").status == 0
    assert "needs one of JSON" in command("run", model, "missing.json").error
