"""Sizes that a model computes in floating point."""

import numpy as np
import pytest

from support.arrays import noise
from support.onnx_oracle import assert_agrees, load, model, oracle, work
from support.plans import counted_plans

FOLLOWED = {
    "frames": "a = Sub(real, seven) b = Div(a, three) c = Add(b, one) v = Ceil(c)",
    "scaled": "a = Mul(real, quarters) v = Floor(a)",
    "truncated": "a = Sub(seven, real) v = Div(a, three)",
    "halves": "a = Add(real, quarters) b = Div(a, quarters) v = Floor(b)",
    "twice": "a = Div(real, three) b = Ceil(a) c = Div(b, seven) v = Ceil(c)",
    "clipped": "a = Mul(real, quarters) b = Clip(a, three, seven) v = Ceil(b)",
    "bounded": "a = Neg(real) b = Add(a, prime) c = Relu(b) d = Min(c, seven) v = Max(d, quarters)",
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


def chain(layer, depth, **constants):
    """`layer` goes from `x@` to `x#`, and its other names end in `@` too."""
    layers = (layer.replace("@", str(at)).replace("#", str(at + 1)) for at in range(depth))
    text = f"(float[1, 2, h, w] x0, int64[8] pads) => (float[] x{depth}) {{ {' '.join(layers)} }}"
    return model(text, weights=noise(2, 2, 3, 3) / 4, **constants)


def test_padding_that_timm_computes_goes_into_the_convolutions():
    layer = """
        size@ = Shape<start = 2>(x@) real@ = Cast<to = 1>(size@) half@ = Div(real@, two)
        count@ = Ceil(half@) steps@ = Sub(count@, one) last@ = Mul(steps@, two)
        start@ = Add(last@, two) end@ = Add(start@, one) lack@ = Sub(end@, real@)
        total@ = Clip(lack@, zero) share@ = Div(total@, two) whole@ = Cast<to = 7>(share@)
        before@ = Cast<to = 1>(whole@) after@ = Sub(total@, before@)
        all@ = Concat<axis = 0>(none, before@, none, after@) pads@ = Cast<to = 7>(all@)
        padded@ = Pad(x@, pads@) x# = Conv<strides = [2, 2]>(padded@, weights)
    """
    proto = chain(layer, 5, zero=0.0, one=1.0, two=2.0, none=[0.0, 0.0])
    feeds = [[noise(1, 2, *size), np.zeros(8, np.int64)] for size in ((64, 97), (33, 80), (1, 2))]
    assert work(assert_agrees(proto, *feeds)) == {"Conv2D": 5}


def test_sizes_of_many_terms_do_not_outgrow_their_expressions():
    layer = """
        scaled@ = Mul(pads, ones) padded@ = Pad(x@, scaled@)
        x# = Conv<pads = [1, 1, 1, 1]>(padded@, weights)
    """
    pads = [0, 0, 1, -1, 0, 0, 1, 2], [0, 0, -1, 2, 0, 0, 0, -1]
    feeds = [[noise(1, 2, 20, 9), np.array(own)] for own in pads]
    assert_agrees(chain(layer, 12, ones=[1] * 8), *feeds)
