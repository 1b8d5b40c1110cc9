"""Streams that carry outputs back to inputs."""

import numpy as np
import pytest

import opdock
from support.arrays import noise
from support.onnx_oracle import BACKENDS, load, model

CARRY = {"next_*": "past_*"}
PICKING = """(float[2] x, int64 at, float[2] past_sum, float[n] past_all)
    => (float y, float[2] next_sum, float[m] next_all) {
    next_sum = Add(past_sum, x)
    next_all = Concat<axis = 0>(past_all, x)
    y = Gather(next_all, at)
}"""
X, FIRST = noise(2), np.array(0)
START = np.zeros(2, np.float32), np.zeros(0, np.float32)


@pytest.fixture(params=BACKENDS, ids=",".join)
def loaded(request):
    return load(model(PICKING), request.param)


def test_carried_values_stay_inside_and_may_grow(loaded):
    stream = loaded.stream(CARRY)
    assert stream.run(X, FIRST, *START) == {"y": X[0]}
    for turn in range(2, 6):
        results = stream.run(turn * X, np.array(-1), outputs=["y", "next_all"])
        assert (results["y"], len(results["next_all"])) == (turn * X[1], 2 * turn)
        results["next_all"][:] = 99
    assert stream.run({"x": X, "at": FIRST}) == {"y": X[0]}


def test_streams_keep_their_state_apart_until_a_reset(loaded):
    first, second = loaded.stream(CARRY), loaded.stream(CARRY)
    first.run(X, FIRST, *START)
    second.run(-X, FIRST, *START)
    assert (first.run(X, FIRST)["y"], second.run(X, FIRST)["y"]) == (X[0], -X[0])
    first.reset()
    assert first.run(2 * X, FIRST, *START)["y"] == 2 * X[0]


def test_a_failed_run_changes_nothing(loaded):
    stream = loaded.stream(CARRY)
    stream.run(X, FIRST, *START)
    with pytest.raises(opdock.InputError):
        stream.run(X, np.array(40))
    np.testing.assert_array_equal(stream.run(X, FIRST, outputs="next_sum")["next_sum"], 2 * X)


def test_misuse_is_named(loaded):
    with loaded.stream(CARRY) as stream:
        stream.run(X, FIRST, *START)
        with pytest.raises(opdock.InputError, match="carries the input 'past_sum'"):
            stream.run({"x": X, "at": FIRST, "past_sum": X})
        with pytest.raises(opdock.InputError, match="takes 2 input"):
            stream.run(X, FIRST, *START)
    with pytest.raises(opdock.OpdockError, match="closed"):
        stream.run(X, FIRST)


@pytest.mark.parametrize(
    ("carry", "problem"),
    [
        ({"next_sun": "past_sum"}, "next_sum"),
        ({"next_sum": "past_sun"}, "past_sum"),
        ({"next_*": "past_sum"}, "number of"),
        ({"y": "at"}, "int64"),
        ({"next_sum": "x", "next_all": "x"}, "both lead"),
    ],
)
def test_a_wrong_carry_is_refused_at_once(loaded, carry, problem):
    with pytest.raises(opdock.ConfigError, match=problem):
        loaded.stream(carry)
