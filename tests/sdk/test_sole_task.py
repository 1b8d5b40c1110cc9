"""A graph that is one task runs a new shape with no schedule, and must behave all the same."""

import numpy as np
import pytest

import opdock
from support.arrays import noise
from support.tflite_writer import ModelWriter, Out


def elastic(scratch_per_value=1):
    backend = opdock.Backend("elastic", open_sizes=True)

    @backend.kernel("Sub", dtypes=["float32"])
    class Sub(opdock.Kernel):
        def configure(self, node):
            self.scratch_bytes = node.outputs[0].size * scratch_per_value

        def run(self, inputs, outputs):
            result, scratch = outputs
            assert scratch.shape == (result.size * scratch_per_value,)
            if np.isnan(inputs[1]).any():
                raise opdock.InputError("it is NaN")
            np.subtract(*inputs, out=result)

    return backend


def ten_minus():
    model = ModelWriter()
    model.input((None,), name="unused")
    x = model.input((None, 1), name="x")
    return model.finish(model.op("SUB", [np.float32([10]), x], Out(shape=(None, 1), name="y")))


def run(model, x):
    return model.run(noise(1), x)["y"]


def test_new_and_repeated_shapes_in_turn():
    model = opdock.load(ten_minus(), [elastic()])
    inputs = [noise(size, 1) + turn for turn, size in enumerate([2, 3, 3, 3, 900, 3, 2, 5, 900])]
    results = [run(model, x) for x in inputs]
    for x, result in zip(inputs, results, strict=True):
        np.testing.assert_array_equal(result, 10 - x)
    run(model, noise(7, 1))
    assert "[7, 1]" in str(model.plan)


def test_a_failure_names_the_backend_and_leaves_the_model_usable():
    model = opdock.load(ten_minus(), [elastic()])
    with pytest.raises(opdock.InputError, match=r"backend 'elastic' failed in node 0.*NaN"):
        run(model, np.full((4, 1), np.nan, np.float32))
    assert run(model, np.ones((4, 1), np.float32)).tolist() == [[9]] * 4


def test_scratch_is_held_to_the_limit():
    model = opdock.load(ten_minus(), [elastic(100)], config={"limits": {"tensor_bytes": 1000}})
    with pytest.raises(opdock.ModelError, match="the arena's size in bytes is 1,100"):
        run(model, noise(11, 1))
