"""Attention without a cache, as the domain com.microsoft has it."""

from typing import Literal

import numpy as np

from opdock import ops
from opdock.errors import UnsupportedError
from opdock.formats.onnx.lowering.matrix import matmul
from opdock.formats.onnx.lowering.slicing import parts_of
from opdock.formats.onnx.lowering.table import Ints, lowers
from opdock.formats.onnx.lowering.writer import OnnxWriter
from opdock.ir import Operand
from opdock.ops.checks import require, require_rank


@lowers("com.microsoft.Attention")
def attention(
    g: OnnxWriter,
    x: Operand,
    weights: Operand,
    bias: Operand | None = None,
    mask: Operand | None = None,
    past: Operand | None = None,
    attention_bias: Operand | None = None,
    *caches: Operand | None,
    num_heads: int,
    qkv_hidden_sizes: Ints = (),
    unidirectional: int = 0,
    scale: float = 0.0,
    mask_filter_value: float = -10000.0,
    do_rotary: Literal[0] = 0,
    past_present_share_buffer: Literal[0] = 0,
) -> Operand:
    require_rank(weights, 2, "weights")
    sizes = qkv_hidden_sizes or [weights.shape[1] // 3] * 3
    query, key, value = (matmul(g, x, part) for part in parts_of(g, weights, 1, sizes))
    others = (bias, mask, attention_bias, past, *caches)
    return multi_head_attention(
        g,
        query,
        key,
        value,
        *others,
        num_heads=num_heads,
        unidirectional=unidirectional,
        scale=scale,
        mask_filter_value=mask_filter_value,
    )


@lowers("com.microsoft.MultiHeadAttention")
def multi_head_attention(
    g: OnnxWriter,
    query: Operand,
    key: Operand | None = None,
    value: Operand | None = None,
    bias: Operand | None = None,
    mask: Operand | None = None,
    attention_bias: Operand | None = None,
    *caches: Operand | None,
    num_heads: int,
    unidirectional: int = 0,
    scale: float = 0.0,
    mask_filter_value: float = -10000.0,
) -> Operand:
    parts = [x for x in (query, key, value) if x and x.rank == 3]
    if len(parts) < 3 or any(caches) or any(g.wanted[1:]):
        raise UnsupportedError("packed inputs and caches of keys and values are not supported")
    if bias is not None:
        biases = parts_of(g, bias, 0, [x.shape[2] for x in parts])
        parts = [g.add(*pair) for pair in zip(parts, biases, strict=True)]
    q, k, v = (g.move_axis(g.reshape(x, (*x.shape[:2], num_heads, -1)), 2, 1) for x in parts)
    scores = g.op(ops.BatchMatMul(transpose_b=True), g.scaled(q, scale or q.shape[3] ** -0.5), k)
    scores = g.biased(scores, attention_bias)
    rows, columns = scores.shape[2:]
    if mask is not None:
        hidden = g.cast(_hidden_keys(g, mask, scores), scores.dtype)
        scores = g.add(scores, g.mul(hidden, mask_filter_value))
    if unidirectional:
        is_later = g.less(g.positions(rows, 0, 2), g.positions(columns, 1, 2))
        scores = g.where(is_later, float(np.finfo(scores.dtype).min), scores)
    mixed = g.op(ops.BatchMatMul(), g.op(ops.Softmax(), scores), v)
    return g.reshape(g.move_axis(mixed, 1, 2), (*query.shape[:2], -1))


def _hidden_keys(g: OnnxWriter, mask: Operand, scores: Operand) -> Operand:
    """From a flag for each key or each score, or from each sequence's end and perhaps start."""
    batch, _, _, keys = scores.shape
    if mask.rank > 1:
        return g.equal(g.reshape(mask, (batch, 1, -1, keys)), 0)
    require(mask.size in (batch, 2 * batch), f"the mask {mask} does not fit a batch of {batch}")
    bounds = g.reshape(mask, (-1, batch, 1, 1, 1))
    positions = g.positions(keys, 3, 4, mask.dtype)
    is_past_end = g.op(ops.GreaterEqual(), positions, g.pick(bounds, 0, 0))
    if mask.size == batch:
        return is_past_end
    return g.op(ops.Or(), is_past_end, g.less(positions, g.pick(bounds, 0, 1)))
