"""The operators of a transformer, in plain arithmetic. float16 is computed in float32."""

from __future__ import annotations

import numpy as np

from opdock import ops
from opdock.formats.writer import Writer
from opdock.ir import Operand
from opdock.ir.sizes import span


def rms_norm(
    g: Writer, attrs: ops.RmsNorm, x: Operand, scale: Operand | None, bias: Operand | None
) -> Operand:
    wide = g.widened(x)
    mean_square = g.op(ops.Mean((-1,)), g.mul(wide, wide))
    y = g.cast(g.mul(wide, g.op(ops.Rsqrt(), g.add(mean_square, attrs.epsilon))), x.dtype)
    return g.biased(y if scale is None else g.mul(y, scale), bias)


def rope(g: Writer, attrs: ops.Rope, x: Operand, cosines: Operand, sines: Operand) -> Operand:
    width = cosines.shape[-1]
    wide = g.widened(g.slice(x, {-1: range(width)}))
    if attrs.interleaved:
        firsts, seconds = (g.slice(wide, {-1: range(at, width, 2)}) for at in (0, 1))
        turned = g.reshape(g.stack([g.op(ops.Neg(), seconds), firsts], -1), wide.shape)
    else:
        firsts, seconds = (
            g.slice(wide, {-1: range(at, at + width // 2)}) for at in (0, width // 2)
        )
        turned = g.concat([g.op(ops.Neg(), seconds), firsts], -1)
    y = g.cast(g.add(g.mul(wide, g.widened(cosines)), g.mul(turned, g.widened(sines))), x.dtype)
    return (
        y
        if width == x.shape[-1]
        else g.concat([y, g.slice(x, {-1: range(width, x.shape[-1])})], -1)
    )


def attention(
    g: Writer,
    attrs: ops.Attention,
    queries: Operand,
    keys: Operand,
    values: Operand,
    mask: Operand | None,
    starts: Operand | None,
) -> Operand:
    (batch, heads, positions, _), (_, key_heads, length, _) = queries.shape, keys.shape

    def with_heads(x: Operand, count: int) -> Operand:
        """The queries that share a head of keys are one matrix, so no key is repeated."""
        return g.reshape(x, (batch, count, heads // count * positions, x.shape[3]))

    scaled = with_heads(g.scaled(g.widened(queries), attrs.scale), key_heads)
    scores = with_heads(g.op(ops.BatchMatMul(transpose_b=True), scaled, g.widened(keys)), heads)
    if attrs.soft_cap:
        scores = g.mul(g.op(ops.Tanh(), g.div(scores, attrs.soft_cap)), attrs.soft_cap)
    if mask is not None:
        scores = g.add(scores, mask := g.widened(mask))
        if attrs.fill is not None:
            scores = g.where(g.equal(mask, attrs.fill), attrs.fill, scores)
    if (attrs.keys_before, attrs.keys_after) != (None, None):
        start = (
            g.constant(length - positions, np.int64) if starts is None else g.along(starts, 0, 4)
        )
        scores = _within_window(g, attrs, scores, g.cast(start, np.int64))
    if attrs.sinks:
        sinks = g.along(g.constant(attrs.sinks, scores.dtype), 1, 4)
        scores = g.concat([scores, g.expand(sinks, (batch, heads, positions, 1))], 3)
    weights = g.op(ops.Softmax(), scores)
    if attrs.sinks:
        weights = g.slice(weights, {3: span(0, length)})
    if attrs.zeroed_rows == "nan":
        weights = g.where(g.op(ops.NotEqual(), weights, weights), 0, weights)
    elif attrs.zeroed_rows == "hidden":
        weights = g.where(g.equal(g.op(ops.ReduceMax((3,)), scores), -np.inf), 0, weights)
    mixed = g.op(ops.BatchMatMul(), with_heads(weights, key_heads), g.widened(values))
    return g.cast(with_heads(mixed, heads), queries.dtype)


def _within_window(g: Writer, attrs: ops.Attention, scores: Operand, start: Operand) -> Operand:
    own = g.add(g.positions(scores.shape[2], 2, 4), start)
    ahead = g.sub(g.positions(scores.shape[3], 3, 4), own)
    if attrs.keys_before is not None:
        scores = g.where(g.less(ahead, -attrs.keys_before), -np.inf, scores)
    if attrs.keys_after is not None:
        scores = g.where(g.less(attrs.keys_after, ahead), -np.inf, scores)
    return scores
