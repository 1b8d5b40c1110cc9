"""Strings and hash tables."""

import numpy as np
import pytest

import opdock
from support.small_models import vocabulary
from support.tflite_oracle import BACKENDS, litert
from support.tflite_writer import ModelWriter, Out

pytest.importorskip("opdock_cpu")


@pytest.mark.parametrize("backends", BACKENDS)
def test_a_vocabulary_both_ways(backends):
    model = opdock.load(vocabulary(), backends)
    assert [x.dtype for x in (*model.inputs, *model.outputs)] == [object, "int64", object, "int64"]
    outputs = model.run([["elm", "fir"], ["öak".encode(), b"\xff"]])
    assert {name: y.tolist() for name, y in outputs.items()} == {
        "ids": [[2, 0], [3, 0]],
        "names": [["Ulme", "?"], ["Eiche", "?"]],
        "size": [3],
    }
    assert model.signature("look up").run({"x": [["ash", ""]]})["y"].tolist() == [["Esche", "?"]]


def test_strings_move_and_compare_as_in_litert():
    model = ModelWriter()
    a, b = model.input((4,), "STRING"), model.input((4,), "STRING")
    picked = model.op("GATHER", [model.strings(["no", "yes"]), model.input((3,), "int32")])
    outputs = [
        model.op("EQUAL", [a, b], Out("bool")),
        model.op("NOT_EQUAL", [a, model.strings("yes")], Out("bool")),
        model.op("TILE", [model.op("RESHAPE", [a, [2, 2]]), [1, 2]]),
        model.op("SLICE", [b, [1], [2]], Out(shape=(2,))),
    ]
    content = model.finish(picked, *outputs)
    arrays = (
        np.array(["yes", "new", "x", ""]),
        np.array(["no", "new", "y", ""]),
        np.int32([1, 1, 0]),
    )
    results = opdock.load(content).run(*arrays).values()
    for got, want in zip(results, litert(content)(*arrays), strict=True):
        assert got.tolist() == (want.astype(str) if got.dtype == object else want).tolist()


def test_an_operator_that_would_read_the_text_is_refused():
    model = ModelWriter()
    x = model.input((2,), "STRING")
    with pytest.raises(opdock.UnsupportedError, match="STRING is not supported"):
        opdock.load(model.finish(model.op("LESS", [x, x], Out("bool"))))


def test_a_table_that_is_filled_from_an_input_is_refused():
    model = ModelWriter()
    table = model.op("HASHTABLE", [], Out("RESOURCE", shape=(1,)))
    model.op("HASHTABLE_IMPORT", [table, model.input((1,), "STRING"), np.int64([1])], [])
    content = model.finish(model.op("HASHTABLE_SIZE", [table], Out("int64")))
    with pytest.raises(opdock.UnsupportedError, match="filled once, from constants"):
        opdock.load(content)


@pytest.mark.parametrize("header", [[9, 12, 13], [1, 12, 99], [1, 13, 12], [-1]])
def test_strings_that_lie_outside_their_buffer(header):
    model = ModelWriter()
    stored = np.frombuffer(np.int32(header).tobytes() + b"a", np.uint8)
    with pytest.raises(opdock.ModelError, match="cut short"):
        opdock.load(model.finish(model.constant(stored, shape=(1,), dtype="STRING")))


def test_numbers_that_are_declared_to_be_strings():
    model = ModelWriter()
    content = model.finish(model.op("RESHAPE", [model.input((1,), "int64"), [1]], Out("STRING")))
    with pytest.raises(opdock.ModelError, match="declared to hold strings"):
        opdock.load(content).run([7])
