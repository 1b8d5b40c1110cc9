"""GroupQueryAttention, with which ONNX Runtime's exporter writes language models.

Each sequence of the batch has its own length, and its new keys and values go right after that many
rows of the cache. The cache grows to what the longest needs, unless it has more rows already.
A window-sized cache never grows, but drops its oldest rows.
"""

from typing import Literal

import numpy as np

from opdock import ops
from opdock.errors import ModelError, UnsupportedError
from opdock.formats.onnx.lowering.rotary import merge_heads, rotated, split_heads
from opdock.formats.onnx.lowering.slicing import parts_of
from opdock.formats.onnx.lowering.table import lowers
from opdock.formats.writer import Writer
from opdock.ir import Operand
from opdock.ops.checks import require, require_rank


@lowers("com.microsoft.GroupQueryAttention", most_outputs=3)
def group_query_attention(
    g: Writer,
    query: Operand,
    key: Operand | None,
    value: Operand | None,
    past_key: Operand | None,
    past_value: Operand | None,
    last_positions: Operand,
    total_length: Operand,
    cosines: Operand | None = None,
    sines: Operand | None = None,
    positions: Operand | None = None,
    bias: Operand | None = None,
    sink: Operand | None = None,
    key_scale: Operand | None = None,
    value_scale: Operand | None = None,
    query_norm: Operand | None = None,
    key_norm: Operand | None = None,
    query_lengths: Operand | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    scale: float = 0.0,
    softcap: float = 0.0,
    local_window_size: int = -1,
    do_rotary: int = 0,
    rotary_interleaved: int = 0,
    qk_norm_epsilon: float = 1e-6,
    causal: Literal[1] = 1,
    smooth_softmax: Literal[-1, 0, 1] = 0,
    qk_output: Literal[0] = 0,
    sliding_window_cache: int = 0,
    k_quant_type: Literal["NONE"] = "NONE",
    v_quant_type: Literal["NONE"] = "NONE",
) -> list[Operand]:
    if key_scale or value_scale or query_lengths:
        raise UnsupportedError("query_seqlens and a quantized cache are not supported")
    q, k, v = _heads(g, query, key, value, num_heads, kv_num_heads)
    if query_norm and key_norm:
        q, k = (g.op(ops.RmsNorm(qk_norm_epsilon), *x) for x in ((q, query_norm), (k, key_norm)))
    (batch, _, length, channels), total = q.shape, g.integer(total_length)
    lasts = g.cast(g.reshape(last_positions, (batch,)), np.int32)
    # The first prompt may be padded at its end, and so be longer than its sequence.
    starts = g.binary(ops.Maximum(), g.sub(lasts, g.constant(length - 1, np.int32)), 0)
    past = 0 if past_key is None else past_key.shape[2]
    is_windowed = bool(sliding_window_cache)
    appends = not is_windowed and (past_key is None or (batch == 1 and total == past + length))
    if appends:
        starts = _required(g, starts, past)
    rows = g.add(g.unsqueeze(starts, 1), g.positions(length, 1, 2, np.int32))
    if do_rotary:
        if cosines is None or sines is None:
            raise ModelError("do_rotary needs the caches of cosines and sines")
        turns = rows if positions is None else _given_positions(g, positions, length, total)
        q, k = (rotated(g, x, (cosines, sines), turns, rotary_interleaved) for x in (q, k))
    if is_windowed:
        fits = past_key and past_value and 0 < local_window_size <= past
        require(fits, "a cache of {} rows does not hold the window {}", past, local_window_size)
        require(bias is None, "a bias with a window-sized cache is not supported")
        before, after = (_evicted(g, n, past, local_window_size) for n in (starts, g.add(lasts, 1)))
        starts, rows = g.sub(starts, before), g.sub(rows, g.unsqueeze(before, 1))
        total = past + length
    if past_key and past_value:
        k, v = (
            g.concat([old, new], 2) if appends else _written(g, old, new, rows, total)
            for old, new in ((past_key, k), (past_value, v))
        )
    if bias is not None:
        require_rank(bias, 4, "attention bias")
        bias = g.pad(bias, {3: (0, k.shape[2] - bias.shape[3])})
    sinks = g.values(sink).ravel().tolist() if sink else [0.0] * num_heads * (smooth_softmax == 1)
    attrs = ops.Attention(
        scale=scale or channels**-0.5,
        keys_before=local_window_size - 1 if local_window_size > 0 else None,
        keys_after=0,
        soft_cap=softcap,
        sinks=tuple(sinks),
    )
    y = merge_heads(g, g.op(attrs, q, k, v, bias, starts))
    if is_windowed:
        k, v = (_shifted(g, cache, g.sub(after, before), past) for cache in (k, v))
    return [y, k, v]


def _evicted(g: Writer, lengths: Operand, capacity: int, window: int) -> Operand:
    """How many positions a window-sized cache has dropped. When full, it keeps only the window."""
    at_once = g.constant(capacity - window + 1, np.int32)
    excess = g.op(ops.Relu(), g.sub(lengths, g.constant(window, np.int32)))
    return g.mul(g.op(ops.FloorDiv(), excess, at_once), at_once)


def _shifted(g: Writer, cache: Operand, dropped: Operand, capacity: int) -> Operand:
    """So many rows of each sequence, after those that it drops. Any row serves past its end."""
    batch, heads, length, _ = cache.shape
    rows = g.add(g.along(dropped, 0, 3), g.positions(capacity, 2, 3, np.int32))
    rows = g.op(ops.Minimum(), rows, g.constant(length - 1, np.int32))
    return g.op(ops.Gather(2, batch_axes=2), cache, g.expand(rows, (batch, heads, capacity)))


def _heads(
    g: Writer,
    query: Operand,
    key: Operand | None,
    value: Operand | None,
    heads: int,
    key_heads: int,
) -> list[Operand]:
    """Without keys and values, the query holds all three."""
    counts = heads, key_heads, key_heads
    if key is None or value is None:
        return parts_of(g, split_heads(g, query, sum(counts)), 1, counts)
    return [split_heads(g, *pair) for pair in zip((query, key, value), counts, strict=True)]


def _required(g: Writer, starts: Operand, past: int) -> Operand:
    """`starts`, by a lookup that fails unless each is `past`: a cache that grows has no padding."""
    expected = g.constant([past], np.int32)
    return g.op(ops.Gather(from_end=False), expected, g.sub(starts, expected))


def _given_positions(g: Writer, positions: Operand, length: int, total: int) -> Operand:
    """For the first prompt, only the first of them counts."""
    if total != length:
        return g.reshape(positions, (-1, length))
    first = g.pick(g.reshape(positions, (-1,)), 0, 0)
    return g.add(g.positions(length, 1, 2, positions.dtype), first)


def _written(g: Writer, old: Operand, new: Operand, rows: Operand, total: int) -> Operand:
    """The cache with each sequence's new rows at `rows`, and zeros after them."""
    require_rank(old, 4, "cache")
    cache = g.pad(old, {2: (0, max(total - old.shape[2], 0))})
    places = g.unsqueeze(g.unsqueeze(rows, 1), 3)
    is_past = g.less(g.positions(cache.shape[2], 2, 4, np.int32), g.slice(places, {2: range(1)}))
    return g.op(
        ops.ScatterElements(2), g.where(is_past, cache, 0), g.expand(places, new.shape), new
    )
