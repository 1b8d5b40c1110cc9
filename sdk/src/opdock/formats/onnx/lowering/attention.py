"""Attention, in ONNX's own domain and in com.microsoft. A cache grows by a `Concat`."""

from collections.abc import Sequence
from typing import Literal, Required, TypedDict, Unpack

import numpy as np

from opdock import ops
from opdock.errors import UnsupportedError
from opdock.formats.onnx.lowering.matrix import matmul
from opdock.formats.onnx.lowering.rotary import merge_heads, split_heads
from opdock.formats.onnx.lowering.slicing import parts_of
from opdock.formats.onnx.lowering.table import Ints, lowers
from opdock.formats.onnx.lowering.writer import OnnxWriter
from opdock.formats.writer import Writer
from opdock.ir import Operand
from opdock.ops.checks import require, require_rank


def _appended(g: Writer, past: Operand | None, new: Operand) -> Operand:
    return new if past is None else g.concat([past, new], 2)


def _sum_of(g: Writer, masks: Sequence[Operand]) -> Operand | None:
    total = None
    for mask in masks:
        total = g.biased(g.reshape(mask, (1,) * (4 - mask.rank) + mask.shape), total)
    return total


def _hiding(g: Writer, is_seen: Operand, like: Operand) -> Operand:
    return g.where(is_seen, g.constant(0, like.dtype), -np.inf)


@lowers("Attention", most_outputs=3)
def standard_attention(
    g: Writer,
    query: Operand,
    key: Operand,
    value: Operand,
    mask: Operand | None = None,
    past_key: Operand | None = None,
    past_value: Operand | None = None,
    lengths: Operand | None = None,
    *,
    is_causal: int = 0,
    q_num_heads: int = 0,
    kv_num_heads: int = 0,
    scale: float | None = None,
    softcap: float = 0.0,
    left_window_size: int = -1,
    right_window_size: int = -1,
    softmax_precision: int = 0,
    qk_matmul_output_mode: int = 0,
) -> list[Operand]:
    require((past_key is None) == (past_value is None), "past_key and past_value go together")
    g.builder.renumber()
    q, new_keys, new_values = (
        split_heads(g, x, heads) if query.rank == 3 else x
        for x, heads in ((query, q_num_heads), (key, kv_num_heads), (value, kv_num_heads))
    )
    k, v = _appended(g, past_key, new_keys), _appended(g, past_value, new_values)
    require_rank(q, 4, "query")
    masks = []
    if mask is not None:
        mask = _hiding(g, mask, q) if mask.dtype == np.bool_ else g.cast(mask, q.dtype)
        masks.append(g.pad(mask, {mask.rank - 1: (0, k.shape[2] - mask.shape[-1])}, -np.inf))
    if lengths is not None:
        masks.append(_hiding(g, g.less(g.positions(k.shape[2], 3, 4), g.along(lengths, 0, 4)), q))
    attrs = ops.Attention(
        scale=q.shape[3] ** -0.5 if scale is None else scale,
        keys_before=left_window_size if left_window_size >= 0 else None,
        keys_after=0 if is_causal else right_window_size if right_window_size >= 0 else None,
        soft_cap=max(softcap, 0.0),
        zeroed_rows="hidden",
    )
    has_window, starts = (attrs.keys_before, attrs.keys_after) != (None, None), None
    if has_window and lengths is not None:
        starts = g.cast(g.sub(lengths, g.constant(q.shape[2], np.int64)), np.int32)
    elif has_window and q.shape[2] != new_keys.shape[2]:
        starts = g.full(q.shape[:1], k.shape[2] - new_keys.shape[2], np.int32)
    y = g.op(attrs, q, k, g.cast(v, q.dtype), _sum_of(g, masks), starts)
    return [merge_heads(g, y) if query.rank == 3 else y, k, v]


class SelfAttentionOptions(TypedDict, total=False):
    num_heads: Required[int]
    unidirectional: int
    scale: float
    mask_filter_value: float


@lowers("com.microsoft.Attention")
def attention(
    g: OnnxWriter,
    x: Operand,
    weights: Operand,
    bias: Operand | None = None,
    mask: Operand | None = None,
    past: Operand | None = None,
    attention_bias: Operand | None = None,
    past_length: Operand | None = None,
    *,
    qkv_hidden_sizes: Ints = (),
    do_rotary: Literal[0] = 0,
    past_present_share_buffer: Literal[0] = 0,
    **options: Unpack[SelfAttentionOptions],
) -> list[Operand]:
    require_rank(weights, 2, "weights")
    sizes = qkv_hidden_sizes or [weights.shape[1] // 3] * 3
    projections = [matmul(g, x, part) for part in parts_of(g, weights, 1, sizes)]
    return self_attention(g, projections, bias, mask, attention_bias, past, options)


def self_attention(
    g: OnnxWriter,
    projections: Sequence[Operand],
    bias: Operand | None,
    mask: Operand | None,
    attention_bias: Operand | None,
    past: Operand | None,
    options: SelfAttentionOptions,
) -> list[Operand]:
    """The past and the present have the keys and the values stacked."""
    query, key, value = projections
    if mask is not None and mask.shape != query.shape[:2] and mask.shape[1:] == (1,):
        mask = None  # exporters' way to give none
    past_key, past_value = (past and g.pick(past, 0, index) for index in range(2))
    others = (bias, mask, attention_bias, past_key, past_value)
    y, *present = multi_head_attention(g, query, key, value, *others, **options)
    return [y, g.stack(present, 0)] if any(g.wanted[1:]) else [y]


@lowers("com.microsoft.MultiHeadAttention", most_outputs=3)
def multi_head_attention(
    g: OnnxWriter,
    query: Operand,
    key: Operand | None = None,
    value: Operand | None = None,
    bias: Operand | None = None,
    mask: Operand | None = None,
    attention_bias: Operand | None = None,
    past_key: Operand | None = None,
    past_value: Operand | None = None,
    *shared_cache: Operand | None,
    num_heads: int,
    unidirectional: int = 0,
    scale: float = 0.0,
    mask_filter_value: float = -10000.0,
) -> list[Operand]:
    if key is None or value is None or query.rank != 3 or any(shared_cache):
        raise UnsupportedError("packed inputs and a cache of fixed size are not supported")
    # Keys and values of rank 4 are in heads already, as cross-attention keeps them, and biased.
    flat = [query] if key.rank == value.rank == 4 else [query, key, value]
    require(all(x.rank == 3 for x in flat), f"the keys {key} do not fit the values {value}")
    if bias is not None:
        sizes = [x.shape[2] if x.rank == 3 else num_heads * x.shape[3] for x in (query, key, value)]
        flat = [g.add(*pair) for pair in zip(flat, parts_of(g, bias, 0, sizes), strict=False)]
    q, new_keys, new_values = (*(split_heads(g, x, num_heads) for x in flat), key, value)[:3]
    k, v = _appended(g, past_key, new_keys), _appended(g, past_value, new_values)
    g.builder.renumber()
    masks = [attention_bias] if attention_bias else []
    if mask is not None or unidirectional:
        penalties = g.constant(0, q.dtype)
        if mask is not None:
            penalties = g.where(_hidden_keys(g, mask, k), mask_filter_value, penalties)
        # These are added too, so that as in ONNX Runtime no mask hides a NaN.
        if unidirectional:
            is_later = _later_keys(g, q.shape[2], k.shape[2], k.shape[2] - new_keys.shape[2])
            penalties = g.where(is_later, float(np.finfo(q.dtype).min), penalties)
        masks.append(penalties)
    attrs = ops.Attention(scale=scale or q.shape[3] ** -0.5)
    return [merge_heads(g, g.op(attrs, q, k, v, _sum_of(g, masks))), k, v]


def _later_keys(g: OnnxWriter, query_count: int, key_count: int, past: int) -> Operand:
    """The last query sees every key, also where there are more new keys than queries."""
    queries, keys = g.positions(query_count, 0, 2), g.positions(key_count, 1, 2)
    return g.op(ops.And(), g.less(g.add(queries, past), keys), g.less(queries, query_count - 1))


def _hidden_keys(g: OnnxWriter, mask: Operand, all_keys: Operand) -> Operand:
    """From a flag for each key or each score, or from each sequence's end and perhaps start."""
    batch, _, keys, _ = all_keys.shape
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
