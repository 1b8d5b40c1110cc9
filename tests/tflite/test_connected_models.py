"""Packages whose manifest joins several models."""

import json
import pickle

import numpy as np
import pytest

import opdock
from support.small_models import accumulator, echo
from support.tflite_writer import ModelWriter, Out

pytest.importorskip("opdock_cpu")

X = np.float32([1, 2])


def shifted(amount):
    """Every one has the same names."""
    model = ModelWriter()
    x, shift = model.input((2,), name="x"), model.constant([amount] * 2, name="shift")
    return model.finish(model.op("ADD", [x, shift], Out(name="y")))


def difference():
    model = ModelWriter()
    a, b = model.input((2,), name="x"), model.input((2,), name="other")
    return model.finish(model.op("SUB", [a, b], Out(name="y")))


@pytest.fixture
def package(tmp_path):
    def write(models, edges, inputs=("0:0:0",), outputs=("1:0:0",)):
        names = [f"{models.index(content)}.tflite" for content in models]
        for name, content in zip(names, models, strict=True):
            (tmp_path / name).write_bytes(content)
        connections = [{"from": source, "to": targets} for source, targets in edges.items()]
        manifest = {"models": names, "pkg-inputs": inputs, "pkg-outputs": outputs}
        (tmp_path / "metadata").mkdir(exist_ok=True)
        text = json.dumps(manifest | {"model-connect": connections})
        (tmp_path / "metadata/MANIFEST").write_text(text)
        return tmp_path

    return write


def lists(outputs):
    return {name: array.tolist() for name, array in outputs.items()}


def test_models_run_in_the_order_of_their_connections(package):
    models = [difference(), shifted(10.0), shifted(300.0)]
    edges = {"2:0:0": ["0:0:0", "1:0:0"]}
    model = opdock.load(package(models, edges, ["0:0:1", "2:0:0"], ["1:0:0", "0:0:0"]))
    assert [spec.name for spec in model.inputs] == ["other", "x"]
    assert lists(model.run(X * 5, X)) == {"y": [311, 312], "y#1": [296, 292]}
    assert lists(model.run(X, X, outputs=["2/y"])) == {"2/y": [301, 302]}
    assert {step.name: step.index for step in model.plan.steps} == {"0/y": 0, "1/y": 1, "2/y": 2}
    assert lists(pickle.loads(pickle.dumps(model)).run(X, X))["y#1"] == [300, 300]


def test_each_use_of_a_file_has_its_own_state(package):
    model = opdock.load(package([accumulator()] * 2, {"0:0:0": ["1:0:0"]}))
    assert [model.run(X)["total"][0] for _ in range(3)] == [1, 3, 6]
    model.reset()
    assert model.run(X)["total"][0] == 1


def test_a_value_keeps_its_meaning_between_types(package):
    types = [("float32", None), ("int8", (0.5, 3)), ("uint8", (0.25, 9)), ("float32", None)]
    models = [echo({"shape": (2,), "dtype": dtype, "quantization": q}) for dtype, q in types]
    edges = {f"{index}:0:0": [f"{index + 1}:0:0"] for index in range(3)}
    model = opdock.load(package(models, edges, outputs=["1:0:0", "2:0:0", "3:0:0"]))
    assert list(lists(model.run(X)).values()) == [[5, 7], [13, 17], [1, 2]]


@pytest.mark.parametrize(
    ("edges", "keywords", "problem"),
    [
        ({}, {}, "nothing feeds the input 1:0:0, 'x'"),
        ({"0:0:0": ["0:0:0", "1:0:0"]}, {}, "the input 0:0:0 is fed twice"),
        ({"0:0:0": ["1:0:0"], "1:0:0": ["0:0:0"]}, {"inputs": []}, "connected in a circle"),
        ({"0:0:1": ["1:0:0"]}, {}, "there is no output 0:0:1"),
        ({"0:0:0": ["1:0:1"]}, {}, "there is no input 1:0:1"),
        ({"0:0:0": ["2:0:0"]}, {}, "names a model beyond the 2"),
        ({"0:1:0": ["1:0:0"]}, {}, "first subgraph"),
        ({"0:0": ["1:0:0"]}, {}, "'0:0' is not like"),
        ({"0:0:0": ["1:0:0"]}, {"outputs": []}, '"pkg-outputs" lists nothing'),
    ],
)
def test_a_wrong_connection_is_named(package, edges, keywords, problem):
    with pytest.raises(opdock.ModelError, match=problem):
        opdock.load(package([shifted(1.0), shifted(2.0)], edges, **keywords))


@pytest.mark.parametrize("taken", [{"shape": (3,)}, {"shape": (2,), "dtype": "int32"}])
def test_the_two_ends_must_fit(package, taken):
    with pytest.raises(opdock.ModelError, match="cannot feed the input 1:0:0"):
        opdock.load(package([echo({"shape": (2,)}), echo(taken)], {"0:0:0": ["1:0:0"]}))
