"""What exporters spell out in parts reaches the backends lean, and gives the same results."""

import numpy as np
import pytest

from support.arrays import noise
from support.onnx_oracle import BACKENDS, FASTEST, assert_agrees, load, model, oracle, work

IMAGE = "(float[2,4,6,5] x) => (float[] y)"
ROWS = "(float[2,5,8] x) => (float[] y)"
NORM = {
    "gain": [1.5, 0.0, -2.0, 0.3],
    "shift": noise(4, seed=1),
    "mean": noise(4, seed=2),
    "var": noise(4) ** 2,
}


@pytest.mark.parametrize(
    ("layer", "shape", "op"),
    [
        ("Conv<pads = [1, 0, 1, 2]>", (4, 4, 3, 3), "Conv2D"),
        ("Conv<group = 4>", (4, 1, 3, 3), "DepthwiseConv2D"),
        ("ConvTranspose<group = 2, strides = [2, 1]>", (4, 2, 2, 3), "TransposeConv2D"),
    ],
)
def test_batch_normalization_folds(layer, shape, op):
    text = f"{IMAGE} {{ a = {layer}(x, w) y = BatchNormalization(a, gain, shift, mean, var) }}"
    assert work(assert_agrees(model(text, w=noise(*shape), **NORM))) == {op: 1}


def test_batch_normalization_folds_into_a_1d_convolution():
    text = """(float[2,3,9] x) => (float[] y) {
        a = Conv(x, w)
        y = BatchNormalization(a, gain, shift, mean, var)
    }"""
    assert work(assert_agrees(model(text, w=noise(4, 3, 2), **NORM))) == {"Conv2D": 1}


def test_a_tensor_that_is_also_read_elsewhere_keeps_its_value():
    text = "(float[2,4,6,5] x) => (float[] a, float[] y) { a = Conv(x, w) y = Mul(a, two) }"
    proto = model(text, w=noise(4, 4, 1, 1), two=2.0)
    assert work(assert_agrees(proto)) == {"Conv2D": 1, "Mul": 1}


def test_a_tensor_that_was_folded_away_can_be_asked_for():
    loaded = load(model(f"{ROWS} {{ a = MatMul(x, w) y = Add(a, b) }}", w=noise(8, 3), b=noise(3)))
    x = noise(2, 5, 8)
    assert work(loaded) == {"FullyConnected": 1}
    np.testing.assert_allclose(loaded.run(x, outputs=["a"])["a"], x @ noise(8, 3), atol=1e-5)


@pytest.mark.parametrize(
    ("between", "shape", "folds"),
    [
        ("Transpose<perm = [0, 2, 1]>(a)", (5, 1), True),
        ("Transpose<perm = [0, 2, 1]>(a)", (5,), False),
        ("Reshape(a, rows)", (5,), True),
        ("Reshape(a, other)", (2, 1), False),
        ("Reshape(a, other)", (), True),
    ],
)
@pytest.mark.parametrize("op", ["Mul", "Sub"])
def test_scaling_folds_through_moves_that_keep_the_channels(between, shape, folds, op):
    text = f"{ROWS} {{ a = MatMul(x, w) b = {between} y = {op}(b, c) }}"
    proto = model(text, w=noise(8, 5), c=noise(*shape), rows=[10, 5], other=[5, 2, 5])
    assert (op not in work(assert_agrees(proto))) == folds


@pytest.mark.parametrize(("pads", "left"), [([0, 0, 0, 0], {}), ([1, 1, 1, 1], {"Add": 1})])
def test_scaling_folds_into_the_next_convolution_but_does_not_shift_its_padding(pads, left):
    text = f"{IMAGE} {{ a = Sub(x, half) b = Div(a, half) y = Conv<pads = {pads}>(b, w) }}"
    assert work(assert_agrees(model(text, half=0.5, w=noise(3, 4, 3, 3)))) == {"Conv2D": 1, **left}


def test_zero_padding_folds_into_a_convolution():
    text = f"{IMAGE} {{ a = Pad(x, pads) y = Conv<strides = [2, 2]>(a, w) }}"
    proto = model(text, pads=[0, 0, 0, 1, 0, 0, 1, 2], w=noise(3, 4, 3, 3))
    assert work(assert_agrees(proto)) == {"Conv2D": 1}


NUMBERS = {"one": 1.0, "two": 2.0, "three": 3.0, "six": 6.0, "zero": 0.0, "half": 0.5}
NUMBERS |= {"root": 2**0.5, "cubic": 0.044715, "gain": 0.7978846, "tiny": 1e-3, "last": [-1]}
PATTERNS = {
    "Gelu/erf": "a = Div(x, root) b = Erf(a) c = Add(b, one) d = Mul(x, c) y = Mul(d, half)",
    "Gelu/halved": "a = Div(x, root) b = Erf(a) c = Add(one, b) d = Mul(x, half) y = Mul(d, c)",
    "Gelu/tanh": """a = Pow(x, three) b = Mul(a, cubic) c = Add(x, b) d = Mul(c, gain) e = Tanh(d)
        f = Add(e, one) g = Mul(x, half) y = Mul(g, f)""",
    "HardSwish/clip": "a = Add(x, three) b = Clip(a, zero, six) c = Mul(x, b) y = Div(c, six)",
    "HardSwish/sigmoid": "a = HardSigmoid<alpha = 0.16666667>(x) y = Mul(x, a)",
    "LayerNorm": """m = ReduceMean(x, last) c = Sub(x, m) s = Pow(c, two) v = ReduceMean(s, last)
        e = Add(v, tiny) d = Sqrt(e) n = Div(c, d) g = Mul(n, row) y = Add(g, row)""",
    "Softmax": """m = ReduceMax(x, last) c = Sub(x, m) e = Exp(c) s = ReduceSum(e, last)
        y = Div(e, s)""",
    "LogSoftmax": """m = ReduceMax(x, last) c = Sub(x, m) e = Exp(c) s = ReduceSum(e, last)
        l = Log(s) y = Sub(c, l)""",
}


@pytest.mark.parametrize("name", PATTERNS)
def test_an_operator_in_parts_is_recognised(name):
    proto = model(f"{ROWS} {{ {PATTERNS[name]} }}", row=noise(8), **NUMBERS)
    assert work(assert_agrees(proto)) == {name.split("/")[0]: 1}


@pytest.mark.parametrize(
    ("name", "wrong"),
    [
        ("Gelu/erf", {"root": 1.42}),
        ("Gelu/tanh", {"cubic": 0.05}),
        ("HardSwish/clip", {"zero": -1.0}),
        ("LayerNorm", {"two": 4.0}),
        ("LayerNorm", {"last": [1]}),
    ],
)
def test_a_lookalike_is_left_alone(name, wrong):
    proto = model(f"{ROWS} {{ {PATTERNS[name]} }}", row=noise(8), **NUMBERS | wrong)
    assert name.split("/")[0] not in work(assert_agrees(proto))


def test_layer_norm_over_an_image_s_channels_is_recognised():
    constants = NUMBERS | {"last": [1], "row": noise(4, 1, 1)}
    proto = model(f"{IMAGE} {{ {PATTERNS['LayerNorm']} }}", **constants)
    assert work(assert_agrees(proto)).keys() == {"LayerNorm", "Transpose"}


def test_attention_takes_in_its_scales_and_transpositions():
    text = f"""{ROWS} {{
        projected = MatMul(x, w)
        split = Reshape(projected, heads)
        plain = Reshape(x, heads)
        q = Transpose<perm = [0, 2, 1, 3]>(split)
        k = Transpose<perm = [0, 2, 3, 1]>(plain)
        v = Transpose<perm = [0, 2, 1, 3]>(plain)
        cooled = Mul(k, half)
        scores = MatMul(q, cooled)
        scaled = Div(scores, three)
        weights = Softmax(scaled)
        y = MatMul(weights, v)
    }}"""
    done = work(assert_agrees(model(text, w=noise(8, 8), heads=[2, 5, 2, 4], **NUMBERS)))
    core = {"Attention"} if "neon" in FASTEST else {"BatchMatMul", "Softmax"}
    assert done.keys() == {"FullyConnected", "Transpose", *core}


def test_a_mask_is_computed_once_and_never_expanded():
    text = """(float[2,3,5,5] x, float[2,1,1,5] mask) => (float[] y) {
        shape = Shape(x)
        wide = Expand(mask, shape)
        inverse = Sub(one, wide)
        again = Sub(one, wide)
        masked = Add(x, inverse)
        unchanged = Mul(masked, one)
        y = Mul(unchanged, again)
    }"""
    assert work(assert_agrees(model(text, one=1.0))) == {"Sub": 1, "Add": 1, "Mul": 1}


@pytest.mark.parametrize("fill", [np.finfo(np.float32).min, -np.inf])
def test_a_mask_hides_scores_that_are_not_finite(fill):
    text = """(float[2,4] x, bool[4] mask) => (float[] y) {
        masked = Where(mask, x, fill)
        y = Softmax(masked)
    }"""
    x = np.float32([[1, np.nan, 2, np.inf], [0, 3e38, 1, -np.inf]])
    assert_agrees(model(text, fill=fill), [x, np.array([True, False, True, False])])


def test_an_expanded_result_still_has_its_shape():
    text = "(float[3,1] x) => (float[] y) { wide = Expand(x, shape) y = Exp(wide) }"
    assert_agrees(model(text, shape=[2, 3, 4]))


def test_shape_arithmetic_folds_for_each_shape():
    text = """(float[n,c,h] x) => (float[] y) {
        shape = Shape(x)
        batch = Gather(shape, first)
        doubled = Mul(batch, two)
        wanted = Concat<axis = 0>(doubled, rest)
        rows = Reshape(x, wanted)
        y = Relu(rows)
    }"""
    proto = model(text, first=[0], two=2, rest=[-1])
    assert work(assert_agrees(proto, [noise(1, 2, 3)], [noise(3, 4, 1)])) == {"Relu": 1}


@pytest.mark.parametrize("backends", BACKENDS, ids=",".join)
def test_a_float16_network_computes_in_float32(backends):
    text = """({0}[2,4,6,5] x) => ({0}[] y, {0}[] a) {{
        a = Conv(x, w)
        pooled = GlobalAveragePool(a)
        y = Softmax<axis = 1>(pooled)
    }}"""
    x, w = noise(2, 4, 6, 5).astype(np.float16), noise(3, 4, 3, 3).astype(np.float16)
    loaded = load(model(text.format("float16"), w=w), backends)
    expected = oracle(model(text.format("float"), w=w.astype(np.float32)))(x.astype(np.float32))
    for got, want in zip(loaded.run(x).values(), expected, strict=True):
        np.testing.assert_allclose(got, want.astype(np.float16), 1e-3, 1e-5, strict=True)
    assert work(loaded) == {"Cast": 3, "Conv2D": 1, "Mean": 1, "Softmax": 1}
    halves = {step.op for step in loaded.plan.steps if step.type.startswith("float16")}
    assert halves <= {"Cast", "Permute", "Reshape"}


@pytest.mark.parametrize("backends", BACKENDS, ids=",".join)
@pytest.mark.parametrize("source", ["float", "double", "int32"])
def test_a_cast_to_float16_rounds_in_a_float16_network(backends, source):
    text = f"""({source}[3,1] u) => (float[] y, float[] product) {{
        half = Cast<to = 10>(u)
        y = Cast<to = 1>(half)
        narrow = MatMul(half, w)
        product = Cast<to = 1>(narrow)
    }}"""
    loaded = load(model(text, w=np.ones((1, 1), np.float16)), backends)
    for got in loaded.run(np.array([[2049], [1e5], [3]], loaded.inputs[0].dtype)).values():
        assert got.ravel().tolist() == [2048, np.inf, 3]


@pytest.mark.parametrize("backends", BACKENDS, ids=",".join)
def test_a_broadcast_in_a_float16_network(backends):
    text = """(float16[1,4] x) => (float16[] y) {
        product = MatMul(x, w)
        rows = Expand(product, shape)
        y = Relu(rows)
    }"""
    x, w = np.float16([[1, -2, 3, 4]]), np.eye(4, dtype=np.float16)
    loaded = load(model(text, w=w, shape=[3, 4]), backends, nodes=100)
    assert loaded.run(x)["y"].tolist() == [[1, 0, 3, 4]] * 3


def test_float16_weights_do_not_widen_what_they_are_not_connected_to():
    text = """(float16[2] u, float16[1,4] x) => (float16[] y, float16[] z) {
        doubled = Add(u, u)
        y = Sub(doubled, u)
        z = MatMul(x, w)
    }"""
    loaded = load(model(text, w=np.ones((4, 4), np.float16)))
    assert loaded.run(np.float16([6e4, 1]), np.ones((1, 4), np.float16))["y"].tolist() == [
        np.inf,
        1,
    ]


@pytest.mark.parametrize(
    ("shape", "call", "op"),
    [
        ([2, 5, 8], "GatherElements(x, spread)", "Gather"),
        ([2, 5, 4], "GatherElements(x, spread)", "GatherElements"),
        ([2, 5, 8], 'ScatterElements<reduction = "add">(x, spread, x)', "ScatterNd"),
        ([2, 5, 8], 'ScatterElements<reduction = "max">(x, spread, x)', "ScatterNd"),
    ],
)
def test_indices_that_repeat_along_rows_move_whole_rows(shape, call, op):
    text = f"""(float[2,5,8] x, int64[2,1,1] indices) => (float[] y) {{
        spread = Expand(indices, shape) y = {call}
    }}"""
    feeds = [[noise(2, 5, 8), np.reshape(rows, (2, 1, 1))] for rows in ([1, 0], [-1, 1])]
    assert op in work(assert_agrees(model(text, shape=shape), *feeds))


@pytest.mark.parametrize("batch", [1, 2])
def test_each_of_a_batch_gathers_its_own_rows(batch):
    text = f"""(float[2,5,8] x, int64[{batch},3,1] indices) => (float[] y) {{
        spread = Expand(indices, shape) y = GatherElements<axis = 1>(x, spread)
    }}"""
    indices = np.reshape([4, 0, -2, 1, 1, 3], (2, 3, 1))[:batch]
    assert "Gather" in work(assert_agrees(model(text, shape=[2, 3, 8]), [noise(2, 5, 8), indices]))
