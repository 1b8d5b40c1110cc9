"""A TFLite graph is rewritten like any other, and its rules keep their meaning."""

import numpy as np
import pytest

import opdock
from support.arrays import noise
from support.tflite_oracle import assert_model_agrees
from support.tflite_writer import ModelWriter

pytest.importorskip("opdock_cpu")


def padded_and_scaled():
    model = ModelWriter()
    padded = model.op(
        "PAD", [model.input((1, 4, 4, 2)), np.int32([[0, 0], [1, 0], [0, 2], [0, 0]])]
    )
    y = model.op("CONV_2D", [padded, noise(3, 2, 2, 2), noise(3)], strideH=1, strideW=1)
    y = model.op("MUL", [y, noise(3, seed=1)])
    return model.finish(model.op("ADD", [y, noise(3, seed=2)]))


def test_the_result_is_litert_s():
    assert_model_agrees(padded_and_scaled(), [noise(1, 4, 4, 2)])


@pytest.mark.parametrize(
    ("named", "running"), [([], [1]), ([0], [0, 1]), ([2], [1, 2, 3]), ([0, 1, 2, 3], [0, 1, 2, 3])]
)
def test_an_operator_that_a_rule_names_runs(named, running):
    config = {"placement": {"nodes": dict.fromkeys(map(str, named), "cpu")}}
    steps = opdock.load(padded_and_scaled(), "cpu", config=config).plan.steps
    assert [step.index for step in steps] == running


def test_a_channels_first_signal_beside_sizes_that_are_read():
    model = ModelWriter()
    same = np.eye(4, dtype=np.float32).reshape(4, 1, 1, 4), np.zeros(4, np.float32)
    row = model.op("CONV_2D", [model.input((1, 1, 9, 4)), *same], strideH=1, strideW=1)
    planes = model.op("TRANSPOSE", [row, np.int32([0, 3, 1, 2])])
    signal = model.op("TANH", [model.op("RESHAPE", [planes, np.int32([1, 4, 9])])])
    content = model.finish(model.op("TILE", [signal, model.input((3,), "int32")]))
    x = noise(1, 1, 9, 4)
    (y,) = opdock.load(content, "cpu").run(x, np.int32([1, 1, 2])).values()
    np.testing.assert_allclose(y, np.tile(np.tanh(x[0]).transpose(0, 2, 1), 2), rtol=1e-6)
