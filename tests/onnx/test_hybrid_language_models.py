"""Linear attention and mixtures of experts, as ONNX Runtime's model builder writes them."""

import numpy as np
import pytest

from support.arrays import noise
from support.onnx_oracle import FASTEST, assert_agrees, load, model
from support.plans import assert_one_graph_serves


def one_node(inputs, outputs, call, **constants):
    declared = ", ".join(f"float[] {name}" for name in outputs.split(", "))
    return model(f"({inputs}) => ({declared}) {{ {outputs} = com.microsoft.{call} }}", **constants)


@pytest.mark.parametrize(
    "call", ['<activation = "silu">(x, w, bias, past)', "<dilation = 3>(x, w)", "(x, w, bias)"]
)
def test_causal_convolution(call):
    inputs = "float[2,5,n] x, float[2,5,3] past"
    proto = one_node(inputs, "y, z", f"CausalConvWithState{call}", w=noise(5, 1, 4), bias=noise(5))
    assert_agrees(proto, *([noise(2, 5, n), noise(2, 5, 3, seed=1)] for n in (6, 1, 2)))


@pytest.mark.parametrize(
    ("outputs", "call"),
    [
        ("y, z", "LinearAttentionGate(x, row, row, gate)"),
        ("y", "GatedRMSNorm<epsilon = 0.1>(x, head, gate)"),
        ("y", 'GatedRMSNorm<activation = "sigmoid">(x, row, gate)'),
        ("y", "GatedAdd(x, gate, column)"),
    ],
)
def test_gates(outputs, call):
    constants = {"row": noise(8), "head": noise(4), "column": noise(2, 3, 1)}
    assert_agrees(one_node("float[2,3,8] x, float[2,3,8] gate", outputs, call, **constants))


@pytest.mark.parametrize(
    ("rule", "query_heads", "key_heads", "decays", "rates"),
    [
        ("gated_delta", 2, 2, 4, 4),
        ("gated_delta", 8, 4, 12, 1),
        ("gated", 4, 4, 12, 4),
        ("delta", 4, 4, 4, 4),
        ("linear", 4, 4, 4, 4),
    ],
)
def test_one_plan_serves_linear_attention_at_any_length(
    rule, query_heads, key_heads, decays, rates
):
    widths = {"q": 3 * query_heads, "k": 3 * key_heads, "v": 20, "decay": decays, "rate": rates}
    inputs = ", ".join(f"float[2,n,{width}] {name}" for name, width in widths.items())
    options = f'q_num_heads = {query_heads}, kv_num_heads = 4, update_rule = "{rule}"'
    call = f"LinearAttention<{options}>(q, k, v, past, decay, rate)"
    proto = one_node(f"{inputs}, float[2,4,3,5] past", "y, state", call)
    first, *others = (
        [noise(2, n, width, seed=at) / 3 for at, width in enumerate(widths.values())]
        + [noise(2, 4, 3, 5)]
        for n in (5, 1, 9)
    )
    assert_agrees(proto, first, *others)
    assert_one_graph_serves(load(proto), first, *others)


@pytest.mark.parametrize(
    "options",
    [
        "mrope_section = [2, 3, 3], num_heads = 2, rotary_embedding_dim = 16",
        "mrope_section = [4, 2, 2], mrope_layout = 1, num_heads = 3, interleaved = 1, scale = 0.5",
    ],
)
def test_positions_in_time_height_and_width(options):
    call = f"MRotaryEmbedding<{options}>(x, positions, cosines, sines)"
    caches = {"cosines": noise(20, 8), "sines": noise(20, 8, seed=1)}
    positions = np.arange(18).reshape(3, 2, 3)
    assert_agrees(one_node("float[2,3,48] x", "y", call, positions=positions, **caches))


SWIGLU = 'activation_type = "swiglu", swiglu_fusion = 1'
TOKENS = [[noise(n, 32), noise(n, 5, seed=1)] for n in (7, 1, 2)]
ROUTED = "float[n,32] x, float[n,5] scores"


@pytest.mark.parametrize(
    "options",
    [
        f"k = 2, normalize_routing_weights = 1, {SWIGLU}",
        f"k = 3, {SWIGLU}, activation_alpha = 1.7, activation_beta = 1.0, swiglu_limit = 0.7",
        *(f'k = 2, activation_type = "{name}"' for name in ("relu", "gelu", "silu", "identity")),
    ],
)
def test_a_mixture_of_experts(options):
    weights = {"w": noise(5, 32, 32) / 5, "u": noise(5, 32, 16 if "swiglu" in options else 32) / 5}
    call = f"MoE<{options}>(x, scores, w, bias, u, bias)"
    loaded = assert_agrees(one_node(ROUTED, "y", call, bias=noise(5, 32), **weights), *TOKENS)
    assert {step.backend for step in loaded.plan.steps} == {FASTEST[0]}


@pytest.mark.parametrize("favoured", [0, 9], ids=["evenly", "one expert for all"])
def test_each_token_of_a_long_prompt_meets_its_own_experts_only(favoured):
    """An expert's tokens make several groups. A NaN stays in its own token's result."""
    weights = {"w": noise(5, 32, 32) / 5, "u": noise(5, 32, 32, seed=1) / 5}
    proto = one_node(
        ROUTED, "y", 'MoE<k = 2, activation_type = "silu">(x, scores, w, , u)', **weights
    )
    feeds = [[noise(n, 32), noise(n, 5, seed=1)] for n in (41, 600, 1)]
    for x, scores in feeds:
        scores[:, 3] += favoured
        x[1::20, 0] = np.nan
    assert_agrees(proto, *feeds)
    assert_one_graph_serves(load(proto), *feeds)


def test_the_last_of_equal_experts_is_picked():
    call = "MoE<k = 2, normalize_routing_weights = 1>(x, scores, w, , w)"
    x, scores = TOKENS[0]
    assert_agrees(one_node(ROUTED, "y", call, w=noise(5, 32, 32) / 5), [x, np.zeros_like(scores)])


@pytest.mark.parametrize(("bits", "block"), [(4, 16), (8, 0)])
@pytest.mark.parametrize("rest", ["", ', "", "", "", "", first_zeros, second_zeros'])
def test_quantized_experts(bits, block, rest):
    rng, constants = np.random.default_rng(0), {"bias": noise(5, 64)}
    for name, rows in ("first", 64), ("second", 32):
        blocks = (5, rows, 32 // block) if block else (5, rows)
        constants[name] = rng.integers(0, 256, (5, rows, 4 * bits), np.uint8)
        constants[f"{name}_scales"] = noise(*blocks) / 2**bits / 2
        constants[f"{name}_zeros"] = rng.integers(
            0, 256, (*blocks[:-1], blocks[-1] * bits // 8), "B"
        )
    options = f"k = 2, normalize_routing_weights = 1, {SWIGLU}, expert_weight_bits = {bits}"
    options += f", block_size = {block}" if block else ""
    call = f"QMoE<{options}>(x, scores, first, first_scales, bias, second, second_scales{rest})"
    assert_agrees(one_node(ROUTED, "y", call, **constants), *TOKENS)
