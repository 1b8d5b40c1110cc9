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
