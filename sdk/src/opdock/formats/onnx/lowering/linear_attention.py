"""The layers of language models that keep a state of fixed size, as Qwen3.5 and LFM2 do."""

from collections.abc import Sequence
from functools import partial
from typing import Literal

import numpy as np

from opdock import ops
from opdock.formats.builder import Builder
from opdock.formats.loop import Loop
from opdock.formats.onnx.lowering.convolution import conv
from opdock.formats.onnx.lowering.fused import quick_gelu
from opdock.formats.onnx.lowering.table import lowers
from opdock.formats.source import SourceGraph
from opdock.formats.writer import Writer
from opdock.ir import Operand, TensorSpec
from opdock.ir.sizes import span
from opdock.ops.checks import require, require_rank

_silu = partial(quick_gelu, alpha=1.0)


@lowers("com.microsoft.CausalConvWithState", most_outputs=2)
def causal_convolution(
    g: Writer,
    x: Operand,
    weights: Operand,
    bias: Operand | None = None,
    past: Operand | None = None,
    *,
    activation: Literal["none", "silu", "swish"] = "none",
    dilation: int = 1,
    ndim: Literal[1] = 1,
    channels_last: Literal[0] = 0,
    state_window: Literal[0] = 0,
) -> list[Operand]:
    require(x.rank == weights.rank == 3, "the weights {} do not fit {}", weights, x)
    (batch, channels, length), kept = x.shape, (weights.shape[2] - 1) * dilation
    fits = past is None or past.shape == (batch, channels, kept)
    require(fits, "the state {} does not fit {}", past, x)
    whole = g.pad(x, {2: (kept, 0)}) if past is None else g.concat([past, x], 2)
    y = conv(g, whole, weights, bias, group=weights.shape[0], dilations=(dilation,))
    return [y if activation == "none" else _silu(g, y), g.slice(whole, {2: span(length, kept)})]


@lowers("com.microsoft.LinearAttentionGate")
def gates(
    g: Writer, a: Operand, bias: Operand, factors: Operand, b: Operand | None = None
) -> list[Operand | None]:
    decay = g.mul(g.op(ops.Softplus(), g.add(g.widened(a), bias)), factors)
    return [g.cast(decay, a.dtype), b and g.op(ops.Sigmoid(), b)]


@lowers("com.microsoft.GatedRMSNorm")
def gated_norm(
    g: Writer,
    x: Operand,
    scale: Operand,
    gate: Operand,
    *,
    activation: Literal["silu", "swish", "sigmoid"] = "silu",
    epsilon: float = 1e-5,
) -> Operand:
    require(scale.size and x.shape[-1] % scale.size == 0, "the scale {} does not fit {}", scale, x)
    heads = g.reshape(g.widened(x), (*x.shape[:-1], x.shape[-1] // scale.size, scale.size))
    normal = g.reshape(g.op(ops.RmsNorm(epsilon), heads, g.widened(scale)), x.shape)
    gate = g.widened(gate)
    gate = g.op(ops.Sigmoid(), gate) if activation == "sigmoid" else _silu(g, gate)
    return g.cast(g.mul(normal, gate), x.dtype)


@lowers("com.microsoft.LinearAttention")
def linear_attention(
    g: Writer,
    query: Operand,
    key: Operand,
    value: Operand,
    past: Operand | None = None,
    decay: Operand | None = None,
    rate: Operand | None = None,
    *,
    q_num_heads: int,
    kv_num_heads: int,
    update_rule: Literal["linear", "gated", "delta", "gated_delta"] = "gated_delta",
    scale: float = 0.0,
    chunk_size: int = 64,
    state_window: Literal[0] = 0,
) -> list[Operand]:
    """Each head's state is a matrix from keys to values, which a loop updates token by token."""
    require_rank(query, 3, "query")
    require(min(q_num_heads, kv_num_heads) > 0, "the numbers of heads must be positive")
    (batch, length, _), heads = query.shape, kv_num_heads
    depth, channels = query.shape[2] // q_num_heads, value.shape[-1] // heads
    require(depth and channels, "{} and {} have fewer channels than heads", query, value)

    def by_token(x: Operand, width: int) -> Operand:
        """As [tokens, batch, heads, rows, width]. A head that several share is repeated."""
        count = x.shape[-1] // width
        require(not count % heads or not heads % count, "{} does not fit {} heads", x, heads)
        x = g.move_axis(g.reshape(g.widened(x), (batch, length, count, 1, width)), 1, 0)
        x = g.expand(x, (length, batch, count, max(heads // count, 1), width))
        return g.reshape(x, (length, batch, heads, max(count // heads, 1), width))

    tokens = {
        "query": by_token(g.scaled(g.widened(query), scale or depth**-0.5), depth),
        "key": by_token(key, depth),
        "value": by_token(value, channels),
    }
    require(tokens["key"].shape[3] == 1, "the keys {} have too many heads", key)
    if "gated" in update_rule:
        require(decay is not None, "the rule {} needs a decay", update_rule)
        tokens["kept"] = by_token(g.op(ops.Exp(), g.widened(decay or query)), 1)
    if "delta" in update_rule:
        require(rate is not None, "the rule {} needs a beta", update_rule)
        tokens["rate"] = by_token(rate or query, 1)
    shape, dtype = (batch, heads, depth, channels), tokens["query"].dtype
    require(past is None or past.shape == shape, "the state {} must be {}", past, list(shape))
    state = g.full(shape, 0, dtype) if past is None else g.widened(past)
    state, y = _over_tokens(g, state, tokens)
    y = g.reshape(g.move_axis(y, 0, 1), (batch, length, max(heads, q_num_heads) * channels))
    return [g.cast(y, query.dtype), g.cast(state, (past or query).dtype)]


def _over_tokens(g: Writer, state: Operand, tokens: dict[str, Operand]) -> list[Operand]:
    """The last state, and each token's result. The loop carries a counter, then these inputs."""

    def goes_on(builder: Builder, carried: Sequence[Operand]) -> list[Operand]:
        inner = Writer(builder)
        return [inner.less(carried[0], inner.constant(carried[2].shape[0], np.int64))]

    def turn(builder: Builder, carried: Sequence[Operand]) -> list[Operand]:
        inner, (counter, before, *fixed) = Writer(builder), carried
        own = (inner.op(ops.Gather(), x, counter) for x in fixed)
        after, y = _step(inner, before, **dict(zip(tokens, own, strict=True)))
        return [inner.add(counter, 1), after, *fixed, y]

    inputs = [g.constant(0, np.int64), state, *tokens.values()]
    count, row = len(inputs), (*tokens["query"].shape[1:4], state.shape[3])
    loop = Loop(
        SourceGraph.written_by(goes_on, count, 1),
        SourceGraph.written_by(turn, count, count + 1),
        (TensorSpec("", row, state.dtype),),
    )
    _, state, *_, y = loop(g.builder, inputs)
    return [state, y]


def _step(
    g: Writer,
    state: Operand,
    query: Operand,
    key: Operand,
    value: Operand,
    kept: Operand | None = None,
    rate: Operand | None = None,
) -> tuple[Operand, Operand]:
    state = state if kept is None else g.mul(state, kept)
    if rate is not None:
        value = g.mul(g.sub(value, g.op(ops.BatchMatMul(), key, state)), rate)
    state = g.add(state, g.mul(g.reshape(key, (*state.shape[:3], 1)), value))
    return state, g.op(ops.BatchMatMul(), query, state)
