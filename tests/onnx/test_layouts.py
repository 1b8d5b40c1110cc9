"""An NCHW model on an NHWC backend is permuted at its edges only."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.arrays import noise
from support.onnx_oracle import FASTEST, assert_agrees, model, moves

WEIGHTS = {"w": noise(8, 8, 1, 1), "row": noise(8), "column": noise(8, 1, 1), "dense": noise(8, 8)}
BETWEEN = {
    "a squeeze-and-excite": ("m = GlobalAveragePool(a) g = Sigmoid(m) b = Mul(a, g)", 0),
    "a split and a join": (
        "l, r = Split<axis = 1, num_outputs = 2>(a) b = Concat<axis = 1>(r, l)",
        0,
    ),
    "a channel shuffle": (
        """groups = Reshape(a, grouped) mixed = Transpose<perm = [0, 2, 1, 3, 4]>(groups)
        whole = Reshape(mixed, image) l, r = Split<axis = 1, num_outputs = 2>(whole)
        b = Concat<axis = 1>(r, l)""",
        1,
    ),
    "a pixel shuffle": (
        """wide = Concat<axis = 1>(a, a, a, a)
        large = DepthToSpace<blocksize = 2, mode = "CRD">(wide) b = Relu(large)""",
        1,
    ),
    "a block with the channels last": (
        """last = Transpose<perm = [0, 2, 3, 1]>(a) normal = LayerNormalization(last, row)
        mixed = MatMul(normal, dense) first = Transpose<perm = [0, 3, 1, 2]>(mixed)
        scaled = Mul(first, column) b = Add(scaled, a)""",
        0,
    ),
    "an image as tokens": (
        """flat = Reshape(a, tokens) last = Transpose<perm = [0, 2, 1]>(flat)
        mixed = MatMul(last, dense) first = Transpose<perm = [0, 2, 1]>(mixed)
        b = Reshape(first, image)""",
        0,
    ),
}


@pytest.mark.parametrize("name", BETWEEN)
def test_between_two_convolutions(name):
    nodes, own_moves = BETWEEN[name]
    text = f"(float[2,8,3,5] x) => (float[] y) {{ a = Conv(x, w) {nodes} y = Conv(b, w) }}"
    shapes = {"grouped": [2, 2, 4, 3, 5], "image": [2, 8, 3, 5], "tokens": [2, 8, 15]}
    assert moves(assert_agrees(model(text, **WEIGHTS, **shapes), atol=2e-4)) == 2 + own_moves


def test_between_1d_convolutions():
    text = """(float[2,4,9] x, float[2,1,9] mask) => (float[] y) {
        a = Conv<pads = [1, 1]>(x, w)
        filter, gate = Split<axis = 1, num_outputs = 2>(a)
        opened = Sigmoid(gate)
        gated = Mul(filter, opened)
        masked = Mul(gated, mask)
        mean = ReduceMean(masked, time)
        centred = Sub(masked, mean)
        padded = Pad<mode = "reflect">(centred, pads)
        y = Conv(padded, w)
    }"""
    proto = model(text, w=noise(8, 4, 3), time=[2], pads=[0, 0, 2, 0, 0, 1])
    assert moves(assert_agrees(proto)) == 2


@st.composite
def rearrangements(draw):
    """Nodes that reshape, transpose and scale `t0` of 2 * 8 * 3 * 4 elements, and constants."""
    nodes, constants, shape = [], {}, [2, 8, 3, 4]
    for step in range(draw(st.integers(1, 6))):
        kind = draw(st.sampled_from(["Reshape", "Transpose", "Transpose", "Mul", "Add", "Relu"]))
        arguments = f"(t{step}, c{step})"
        if kind == "Reshape":
            primes = draw(st.permutations([2] * 6 + [3]))
            cuts = sorted(draw(st.lists(st.integers(0, 7), min_size=1, max_size=4)))
            ends = zip([0, *cuts], [*cuts, 7], strict=True)
            shape = constants[f"c{step}"] = [math.prod(primes[a:b]) for a, b in ends]
        elif kind == "Transpose":
            axes = list(draw(st.permutations(range(len(shape)))))
            shape, arguments = [shape[axis] for axis in axes], f"<perm = {axes}>(t{step})"
        elif kind == "Relu":
            arguments = f"(t{step})"
        else:
            own = draw(st.integers(-1, len(shape) - 1))
            constants[f"c{step}"] = noise(*(n if a == own else 1 for a, n in enumerate(shape)))
        nodes.append(f"t{step + 1} = {kind}{arguments}")
    return nodes, constants


@settings(max_examples=60, deadline=None, derandomize=True)
@given(rearrangements())
def test_any_rearrangement_between_convolutions_is_right(drawn):
    nodes, constants = drawn
    text = f"""(float[2,8,3,4] x) => (float[] y) {{
        t0 = Conv(x, w) {" ".join(nodes)} image = Reshape(t{len(nodes)}, shape) y = Conv(image, w)
    }}"""
    weights = (np.eye(8, dtype=np.float32) + noise(8, 8) / 8).reshape(8, 8, 1, 1)
    assert_agrees(model(text, w=weights, shape=[3, 8, 4, 2], **constants), atol=2e-4)


@pytest.mark.parametrize(
    "options", ["pads = [1, 1, 1, 1]", "strides = [2, 3], dilations = [2, 1], pads = [0, 2, 1, 0]"]
)
def test_filters_that_the_model_computes_stay_on_the_fastest_backend(options):
    text = f"""(float[n, 5, h, w] x, float[5, 1, 1] style) => (float[] y) {{
        filters = Mul(base, style) z = Conv<{options}>(x, filters, bias) y = Relu(z)
    }}"""
    proto = model(text, base=noise(7, 5, 3, 2), bias=noise(7))
    styles = noise(2, 5, 1, 1)
    loaded = assert_agrees(proto, [noise(2, 5, 9, 8), styles[0]], [noise(1, 5, 6, 11), styles[1]])
    assert {step.backend for step in loaded.plan.steps} == {FASTEST[0]}
