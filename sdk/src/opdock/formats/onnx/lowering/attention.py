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
    if mask is not None and mask.shape != x.shape[:2] and mask.shape[1:] == (1,):
        mask = None  # exporters' way to give none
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
    if key is None or value is None or query.rank != 3 or any(caches) or any(g.wanted[1:]):
        raise UnsupportedError("packed inputs and caches of keys and values are not supported")
    # Keys and values of rank 4 are in heads already, as cross-attention keeps them, and biased.
    flat = [query] if key.rank == value.rank == 4 else [query, key, value]
    require(all(x.rank == 3 for x in flat), f"the keys {key} do not fit the values {value}")
    if bias is not None:
        sizes = [x.shape[2] if x.rank == 3 else num_heads * x.shape[3] for x in (query, key, value)]
        flat = [g.add(*pair) for pair in zip(flat, parts_of(g, bias, 0, sizes), strict=False)]
    heads = [g.move_axis(g.reshape(x, (*x.shape[:2], num_heads, -1)), 2, 1) for x in flat]
    q, k, v = (*heads, key, value)[:3]
    scores = g.op(ops.BatchMatMul(transpose_b=True), g.scaled(q, scale or q.shape[3] ** -0.5), k)
    scores = g.biased(scores, attention_bias)
    if mask is not None or unidirectional:
        scores = g.add(scores, _penalties(g, scores, mask, mask_filter_value, unidirectional))
    mixed = g.op(ops.BatchMatMul(), g.op(ops.Softmax(), scores), v)
    return g.reshape(g.move_axis(mixed, 1, 2), (*query.shape[:2], -1))


def _penalties(
    g: OnnxWriter, scores: Operand, mask: Operand | None, filter_value: float, unidirectional: int
) -> Operand:
    """What is added to the scores. So, as in ONNX Runtime, a mask does not hide a NaN."""
    penalties = g.constant(0, scores.dtype)
    if mask is not None:
        penalties = g.where(_hidden_keys(g, mask, scores), filter_value, penalties)
    if unidirectional:
        queries, keys = (g.positions(scores.shape[2 + axis], axis, 2) for axis in range(2))
        # The last query sees every key, also where there are more keys than queries.
        is_later = g.op(ops.And(), g.less(queries, keys), g.less(queries, scores.shape[2] - 1))
        penalties = g.where(is_later, float(np.finfo(scores.dtype).min), penalties)
    return penalties


def _hidden_keys(g: OnnxWriter, mask: Operand, scores: Operand) -> Operand:
    """From a flag for each key or each score, or from each sequence's end and perhaps start."""
    batch, _, _, keys = scores.shape
    if mask.rank > 1:
        return g.less(g.reshape(mask, (batch, 1, -1, keys)), 1)
    # The longest form goes on to offsets, which only kernels for GPUs read.
    fits = mask.size in (batch, 2 * batch, 3 * batch + 2)
    require(fits, f"the mask {mask} does not fit a batch of {batch}")
    positions = g.positions(keys, 3, 4, mask.dtype)
    ends = g.along(g.slice(mask, {0: range(batch)}), 0, 4)
    is_past_end = g.op(ops.GreaterEqual(), positions, ends)
    if mask.size != 2 * batch:
        return is_past_end
    starts = g.along(g.slice(mask, {0: range(batch, 2 * batch)}), 0, 4)
    return g.op(ops.Or(), is_past_end, g.less(positions, starts))
