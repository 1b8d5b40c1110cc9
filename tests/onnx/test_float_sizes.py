"""Sizes that a model computes in floating point."""

import numpy as np
import pytest

from support.onnx_oracle import load, model, oracle, work
from support.plans import counted_plans

FOLLOWED = {
    "frames": "a = Sub(real, seven) b = Div(a, three) c = Add(b, one) v = Ceil(c)",
    "scaled": "a = Mul(real, quarters) v = Floor(a)",
    "truncated": "a = Sub(seven, real) v = Div(a, three)",
    "halves": "a = Add(real, quarters) b = Div(a, quarters) v = Floor(b)",
    "twice": "a = Div(real, three) b = Ceil(a) c = Div(b, seven) v = Ceil(c)",
}
ROUNDED = {
    "a factor that is not exact": "a = Mul(real, tenth) v = Ceil(a)",
    "a quotient that is multiplied back": "a = Div(real, prime) b = Mul(a, prime) v = Floor(b)",
    "two quotients": "a = Div(real, three) b = Div(real, seven) c = Sub(a, b) v = Floor(c)",
}


def sizing(formula):
    text = f"""(float[n, 0] x) => (int64[1] y) {{
        rows = Shape<end = 1>(x) real = Cast<to = 1>(rows) {formula} y = Cast<to = 7>(v)
    }}"""
    return model(text, one=1.0, three=3.0, seven=7.0, prime=41.0, quarters=0.75, tenth=0.1)


def lengths(*counts):
    return [[np.zeros((count, 0), np.float32)] for count in counts]


@pytest.mark.parametrize("formula", (FOLLOWED | ROUNDED).values(), ids=FOLLOWED | ROUNDED)
def test_a_size_is_what_the_floats_give(formula):
    edges = [2**power + step for power in (20, 22, 24, 25) for step in range(-3, 9)]
    proto = sizing(formula)
    loaded, expect = load(proto), oracle(proto)
    for arrays in lengths(*range(1, 130), *edges, 5):
        assert loaded.run(*arrays)["y"] == expect(*arrays)[0]


@pytest.mark.parametrize("name", FOLLOWED)
def test_floats_that_are_exact_enough_become_an_expression(name):
    loaded = load(sizing(FOLLOWED[name]))
    first, *others = lengths(20, 3, 7, 1000)
    loaded.run(*first)
    with counted_plans() as counts:
        for arrays in others:
            loaded.run(*arrays)
    assert (counts.lowerings, work(loaded)) == (0, {"Sizes": 1})
