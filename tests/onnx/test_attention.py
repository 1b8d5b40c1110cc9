"""Attention, rotary positions and RMS norms, fused and spelled out, against ONNX Runtime."""

import numpy as np
import pytest

import opdock
from support.arrays import noise
from support.onnx_oracle import FASTEST, assert_agrees, load, model, oracle, work

HEADS, KEY_HEADS, CHANNELS = 4, 2, 16
ANGLES = noise(40, CHANNELS // 2) * 3
CACHES = {"cosines": np.cos(ANGLES), "sines": np.sin(ANGLES)}


def assert_whole(loaded, **counts):
    if "neon" in FASTEST:
        assert {op: work(loaded)[op] for op in counts} == counts


def grouped(options="", rest="", packed=False):
    text = f"""(
        float[B,S,Q] q, float[B,S,32] k, float[B,S,32] v, float[B,2,P,16] pk, float[B,2,P,16] pv,
        int32[B] lasts, int32 total, int64[B,S] places, float[1,4,S,T] bias
    ) => (float[B,S,64] y, float[B,2,L,16] keys, float[B,2,L,16] values) {{
        y, keys, values = com.microsoft.GroupQueryAttention
            <num_heads = 4, kv_num_heads = 2{options}>
            (q, {'"", ""' if packed else "k, v"}, pk, pv, lasts, total{rest})
    }}"""
    return model(text, sinks=[1.5, -np.inf, 30.0, -0.5], **CACHES)


def step(lengths, new, past, packed=False):
    """Inputs for sequences that have these lengths after `new` more tokens."""
    batch, total = len(lengths), max(*lengths, new)
    widths = (HEADS + 2 * KEY_HEADS * packed) * CHANNELS, 32, 32
    caches = noise(2, batch, KEY_HEADS, past, CHANNELS)
    if past >= total:  # ONNX Runtime clears the rest only of a cache that grows
        caches[:, :, :, total - new :] = 0
    return [
        *(noise(batch, new, width, seed=seed) for seed, width in enumerate(widths)),
        *caches,
        np.int32(lengths) - 1,
        np.array(total, np.int32),
        np.arange(3, 3 + batch * new).reshape(batch, new),
        noise(1, HEADS, new, total),
    ]


STEPS = [([5], 5, 0), ([9], 1, 8), ([12], 4, 8), ([3, 3], 3, 0), ([9, 4], 1, 8), ([7], 1, 10)]
ROTARY = ", cosines, sines"


@pytest.mark.parametrize(
    ("options", "rest"),
    [
        ("", ""),
        (", scale = 0.5, softcap = 2.0", ""),
        (", local_window_size = 3", ""),
        (", do_rotary = 1", ROTARY),
        (", do_rotary = 1, rotary_interleaved = 1", ROTARY),
        (", do_rotary = 1", f"{ROTARY}, places, bias"),
    ],
)
def test_group_query_attention(options, rest):
    assert_agrees(grouped(options, rest), *(step(*sizes) for sizes in STEPS))


def test_one_input_holds_queries_keys_and_values():
    loaded = assert_agrees(grouped(", do_rotary = 1", ROTARY, True), step([9], 1, 8, True))
    assert_whole(loaded, Attention=1, Rope=2, ScatterElements=0)


def test_padding_in_the_cache_of_a_single_sequence_is_an_error():
    arrays = step([9], 1, 8)
    arrays[5] -= 2
    with pytest.raises(opdock.InputError, match="out of range"):
        load(grouped()).run(*arrays)


@pytest.mark.parametrize("capacity", [4, 6])
@pytest.mark.parametrize("steps", [[([3], 3), ([4], 1), ([13], 9)], [([9, 9], 9)]])
def test_a_cache_of_the_size_of_a_window(capacity, steps):
    """Rows past a sequence's own may hold anything, so each side goes on with its own caches."""
    proto = grouped(", do_rotary = 1, local_window_size = 4, sliding_window_cache = 1", ROTARY)
    loaded, expect = load(proto), oracle(proto)
    ours = theirs = np.zeros((2, len(steps[0][0]), KEY_HEADS, capacity, CHANNELS), np.float32)
    last = steps[-1][0]
    for lengths, new in [*steps, *(([n + more for n in last], 1) for more in range(1, 8))]:
        arrays = step(lengths, new, capacity)
        arrays[1:3] = noise(2, len(lengths), new, 32, seed=lengths[0])
        y, *ours = loaded.run(*arrays[:3], *ours, *arrays[5:]).values()
        wanted, *theirs = expect(*arrays[:3], *theirs, *arrays[5:])
        for at, length in enumerate(lengths):
            np.testing.assert_allclose(y[at, :length], wanted[at, :length], atol=2e-5)
            kept = np.s_[:, at, :, : min(length, 4)]
            np.testing.assert_allclose(np.array(ours)[kept], np.array(theirs)[kept], atol=2e-5)


@pytest.mark.parametrize("options", ["", ", local_window_size = 3, softcap = 2.0"])
def test_attention_sinks(options):
    proto = grouped(options, ', "", "", "", "", sinks')
    loaded = assert_agrees(proto, *(step(*sizes) for sizes in [*STEPS, ([140], 40, 100)]))
    assert_whole(loaded, Attention=1)


def test_a_smooth_softmax_has_sinks_of_zero():
    assert_agrees(grouped(", smooth_softmax = 1"), step([12], 4, 8))


@pytest.mark.parametrize("unidirectional", [0, 1])
def test_microsoft_attention_with_a_cache(unidirectional):
    options = f"num_heads = 2, unidirectional = {unidirectional}"
    text = f"""(float[2,3,8] x, float[2,2,5,4] pk, float[2,2,5,4] pv, float[2,2,2,5,4] past)
        => (float[] y, float[] keys, float[] values, float[] z, float[] present) {{
        y, keys, values = com.microsoft.MultiHeadAttention<{options}>(x, x, x, b, "", "", pk, pv)
        z, present = com.microsoft.Attention<{options}>(x, w, b, "", past)
    }}"""
    assert_whole(assert_agrees(model(text, w=noise(8, 24) / 3, b=noise(24))), Attention=2)


@pytest.mark.parametrize(
    "options", ["is_causal = 0", "is_causal = 1", "scale = 0.2, softcap = 1.5"]
)
@pytest.mark.parametrize("mask", ['""', "flags", "terms"])
def test_standard_attention(options, mask):
    text = f"""(float[2,4,3,8] q, float[2,2,3,8] k, float[2,2,3,6] v, float[2,2,4,8] pk,
        float[2,2,4,6] pv) => (float[] y, float[] keys, float[] values) {{
        y, keys, values = Attention<{options}>(q, k, v, {mask}, pk, pv)
    }}"""
    proto = model(text, 23, flags=noise(3, 7) > -0.7, terms=noise(2, 1, 3, 7))
    assert_whole(assert_agrees(proto), Attention=1)


def test_attention_that_gives_its_scores_is_spelled_out():
    text = """(float[1,2,3,8] q) => (float[] y, float[] scores) {
        y, "", "", scores = Attention(q, q, q)
    }"""
    assert_whole(assert_agrees(model(text, 23)), Attention=0)


@pytest.mark.parametrize(
    "call",
    [
        "RotaryEmbedding(heads, cosines, sines, places)",
        "RotaryEmbedding<num_heads = 1, rotary_embedding_dim = 16>(x, cosines, sines, places)",
        "com.microsoft.RotaryEmbedding<interleaved = 1>(x, places, cosines, sines)",
        "com.microsoft.RotaryEmbedding(heads, first, cosines, sines)",
    ],
)
def test_rotary_embedding(call):
    text = f"(float[2,3,32] x, float[2,2,3,16] heads) => (float[] y) {{ y = {call} }}"
    proto = model(text, 23, places=[[4, 5, 6], [0, 39, 2]], first=[7], **CACHES)
    assert_whole(assert_agrees(proto), Rope=1)


@pytest.mark.parametrize(
    "body",
    [
        "y = RMSNormalization<epsilon = 0.01>(x, row)",
        "y = RMSNormalization<axis = 1>(x, row)",
        """squares = Pow(x, two)
        mean = ReduceMean(squares, last)
        shifted = Add(mean, epsilon)
        root = Sqrt(shifted)
        factor = Div(one, root)
        normal = Mul(x, factor)
        y = Mul(row, normal)""",
    ],
)
def test_rms_norm(body):
    constants = {"row": noise(24), "one": 1.0, "two": 2.0, "epsilon": 0.01, "last": [-1]}
    proto = model(f"(float[2,3,24] x) => (float[] y) {{ {body} }}", 23, **constants)
    x = noise(2, 3, 24)
    x[0, 0], x[0, 1, 3], x[0, 2, 3] = 0, np.inf, np.nan
    assert_whole(assert_agrees(proto, [x]), RmsNorm=1, Mean=0)


@pytest.mark.parametrize(("order", "count"), [("negated, first", 1), ("first, negated", 0)])
def test_spelled_out_rotation(order, count):
    text = f"""(float[1,2,3,8] x, float[3,8] cosines, float[3,8] sines) => (float[] y) {{
        first = Slice(x, zero, half, last)
        second = Slice(x, half, end, last)
        negated = Neg(second)
        turned = Concat<axis = -1>({order})
        straight = Mul(x, cosines)
        crossed = Mul(turned, sines)
        y = Add(straight, crossed)
    }}"""
    proto = model(text, zero=[0], half=[4], end=[99], last=[-1])
    assert_whole(assert_agrees(proto), Rope=count)


SPELLED_OUT = """(float[2,4,3,8] q, float[2,2,5,8] k, float[2,2,5,8] v, float[2,1,3,5] mask)
    => (float[] y{more}) {{
    k5 = Unsqueeze(k, two)
    v5 = Unsqueeze(v, two)
    kr = Expand(k5, repeated)
    vr = Expand(v5, repeated)
    keys = Reshape(kr, merged)
    values = Reshape(vr, merged)
    turned = Transpose<perm = [0, 1, 3, 2]>(keys)
    a = Mul(q, root)
    b = Mul(turned, root)
    raw = MatMul(a, b)
    {scores}
    masked = Add(scores, mask)
    soft = Softmax(masked)
    {weights}
    y = MatMul(weights, values)
}}"""
CAPPED = "small = Div(raw, cap) \n flat = Tanh(small) \n scores = Mul(flat, cap)"
GUARDED = "bad = IsNaN(soft) \n weights = Where(bad, zero, soft)"


def spelled_out(scores="scores = Identity(raw)", weights="weights = Identity(soft)", more=""):
    text = SPELLED_OUT.format(scores=scores, weights=weights, more=more)
    shapes = {"two": [2], "repeated": [2, 2, 2, 5, 8], "merged": [2, 4, 5, 8]}
    return model(text, root=0.6, cap=1.5, zero=0.0, **shapes)


@pytest.mark.parametrize("parts", [{}, {"scores": CAPPED}, {"weights": GUARDED}])
def test_spelled_out_attention(parts):
    q, k, v, mask = noise(2, 4, 3, 8), *noise(2, 2, 2, 5, 8), noise(2, 1, 3, 5)
    mask[0, 0, 0], mask[0, 0, 1, :3], mask[1, 0, 2, 1] = -np.inf, -np.inf, np.nan
    v[0, 1, 2, 3] = np.nan
    loaded = assert_agrees(spelled_out(**parts), [q, k, v, mask])
    assert "neon" not in FASTEST or work(loaded) == {"Attention": 1}


def test_a_position_bias_and_a_mask_are_summed_once_for_all_layers():
    layer = """turned{0} = Transpose<perm = [0, 1, 3, 2]>(x{0})
        scores{0} = MatMul(x{0}, turned{0})
        biased{0} = Add(bias, scores{0})
        masked{0} = Add(biased{0}, mask)
        weights{0} = Softmax(masked{0})
        x{1} = MatMul(weights{0}, x{0})"""
    text = f"""(float[2,4,40,8] x0, float[4,40,40] bias, float[2,1,1,40] mask) => (float[] x2) {{
        {layer.format(0, 1)} {layer.format(1, 2)}
    }}"""
    bias, mask = noise(4, 40, 40), np.zeros((2, 1, 1, 40), np.float32)
    bias[1, 2, :30], mask[0, ..., 35:], mask[1] = -np.inf, -np.inf, np.finfo(np.float32).min
    loaded = assert_agrees(model(text), [noise(2, 4, 40, 8), bias, mask])
    assert "neon" not in FASTEST or work(loaded) == {"Attention": 2, "Add": 1}


@pytest.mark.parametrize("fill", [-1e4, -np.inf, float(np.finfo(np.float32).min)])
@pytest.mark.parametrize("sides", ["fill, scores", "scores, fill"])
@pytest.mark.parametrize("has_bias", [False, True])
def test_a_masked_fill_between_heads_that_are_in_the_batch(fill, sides, has_bias):
    """As DeBERTa has it."""
    text = f"""(float[6,20,8] q, float[6,8,9] k, float[6,9,8] v, float[6,20,9] bias,
        bool[2,1,20,9] flags) => (float[] y) {{
        raw = MatMul(q, k) biased = {"Add(raw, bias)" if has_bias else "Identity(raw)"}
        scores = Reshape(biased, apart) filled = Where(flags, {sides})
        soft = Softmax(filled) weights = Reshape(soft, joined) y = MatMul(weights, v)
    }}"""
    is_hidden, k = noise(2, 1, 20, 9) > 0, noise(6, 8, 9)
    is_hidden[..., 3], is_hidden[0, 0, 5], k[:, 0, 3] = True, True, np.nan
    flags = is_hidden == sides.startswith("fill")
    arrays = [noise(6, 20, 8), k, noise(6, 9, 8), noise(6, 20, 9), flags]
    loaded = assert_agrees(model(text, fill=fill, apart=[2, 3, 20, 9], joined=[6, 20, 9]), arrays)
    assert_whole(loaded, Attention=int(not has_bias))


def test_a_bias_that_equals_the_fill_hides_no_nan():
    text = """(float[2,4,8] q, float[2,8,4] k, float[2,4,8] v, float[2,4,4] bias, bool[4,4] seen)
        => (float[] y) {
        raw = MatMul(q, k) biased = Add(raw, bias) filled = Where(seen, biased, fill)
        weights = Softmax(filled) y = MatMul(weights, v)
    }"""
    fill, k, bias = float(np.finfo(np.float32).min), noise(2, 8, 4), noise(2, 4, 4)
    k[0, :, 0], bias[..., 0] = np.nan, fill
    arrays = [noise(2, 4, 8), k, noise(2, 4, 8), bias, np.ones((4, 4), bool)]
    assert_agrees(model(text, fill=fill), arrays)


def test_weights_that_something_else_reads_are_still_computed_once():
    assert_whole(assert_agrees(spelled_out(more=", float[] soft")), Attention=0, Softmax=1)


def test_a_mask_whose_sizes_have_names_of_their_own():
    text = """(float[b,2,n,8] x, float[c,1,1,m] mask) => (float[] y) {
        turned = Transpose<perm = [0, 1, 3, 2]>(x)
        scores = MatMul(x, turned)
        masked = Add(scores, mask)
        weights = Softmax(masked)
        y = MatMul(weights, x)
    }"""
    sizes = [(1, 5, 1, 5), (1, 5, 3, 5), (2, 4, 1, 1), (3, 1, 3, 1), (2, 6, 2, 6)]
    feeds = [[noise(b, 2, n, 8), noise(c, 1, 1, m)] for b, n, c, m in sizes]
    assert_whole(assert_agrees(model(text), *feeds), Attention=1)
