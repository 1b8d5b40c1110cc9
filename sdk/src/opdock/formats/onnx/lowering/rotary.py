"""Rotary positions, and the heads that they and attention work on."""

from typing import Literal

import numpy as np

from opdock import ops
from opdock.formats.onnx.lowering.table import Ints, lowers
from opdock.formats.writer import Writer
from opdock.ir import Operand
from opdock.ops.checks import require, require_rank


def split_heads(g: Writer, x: Operand, heads: int) -> Operand:
    """From [batch, positions, heads * channels] to [batch, heads, positions, channels]."""
    require_rank(x, 3, "input")
    batch, positions, width = x.shape
    require(heads > 0 and width % heads == 0, f"{x} does not split into {heads} heads")
    return g.move_axis(g.reshape(x, (batch, positions, heads, width // heads)), 2, 1)


def merge_heads(g: Writer, x: Operand) -> Operand:
    batch, heads, positions, channels = x.shape
    return g.reshape(g.move_axis(x, 1, 2), (batch, positions, heads * channels))


def rotated(
    g: Writer,
    x: Operand,
    caches: tuple[Operand, Operand],
    positions: Operand | None,
    interleaved: int,
) -> Operand:
    """`x` has its heads split. A cache has a row for each position, and a column for each pair."""
    tables = []
    for cache in caches:
        rows = cache if positions is None else g.op(ops.Gather(from_end=False), cache, positions)
        require_rank(rows, 3, "rows of a rotary cache")
        batch, length, pairs = rows.shape
        twice = g.stack([rows, rows], 3) if interleaved else g.concat([rows, rows], 2)
        tables.append(g.reshape(twice, (batch, 1, length, 2 * pairs)))
    return g.op(ops.Rope(bool(interleaved)), x, *tables)


@lowers("RotaryEmbedding")
def rotary_embedding(
    g: Writer,
    x: Operand,
    cosines: Operand,
    sines: Operand,
    positions: Operand | None = None,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> Operand:
    g.builder.renumber()
    heads = x if x.rank == 4 else split_heads(g, x, num_heads)
    pairs = (rotary_embedding_dim or heads.shape[3]) // 2
    require(cosines.shape[-1:] == (pairs,), f"the cache {cosines} does not have {pairs} columns")
    y = rotated(g, heads, (cosines, sines), positions, interleaved)
    return y if x.rank == 4 else merge_heads(g, y)


@lowers("com.microsoft.RotaryEmbedding")
def microsoft_rotary_embedding(
    g: Writer,
    x: Operand,
    positions: Operand,
    cosines: Operand,
    sines: Operand,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    is_packed_batching: Literal[0] = 0,
    scale: float = 1.0,
) -> Operand:
    """A single position is that of the first token. ONNX Runtime pays no heed to `scale`."""
    require(x.rank in (3, 4) and cosines.rank == 2, f"the cache {cosines} does not fit {x}")
    if positions.rank < 2:
        positions = g.add(g.positions(x.shape[-2], 1, 2, positions.dtype), g.reshape(positions, ()))
    width = rotary_embedding_dim or 2 * cosines.shape[1]
    cosines, sines = (g.slice(cache, {1: range(width // 2)}) for cache in (cosines, sines))
    heads = num_heads or x.shape[-1] // width
    return rotary_embedding(
        g,
        x,
        cosines,
        sines,
        positions,
        interleaved=interleaved,
        num_heads=heads,
        rotary_embedding_dim=width,
    )


@lowers("com.microsoft.MRotaryEmbedding")
def multimodal_rotary_embedding(
    g: Writer,
    x: Operand,
    positions: Operand,
    cosines: Operand,
    sines: Operand,
    *,
    mrope_section: Ints,
    mrope_layout: Literal[0, 1] = 0,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    is_packed_batching: Literal[0] = 0,
    scale: float = 1.0,
) -> Operand:
    """A token has a position in time, height and width, and each pair of channels follows one."""
    require(positions.rank == 3 and cosines.rank == 2, f"{positions} does not fit {cosines}")
    pairs = rotary_embedding_dim // 2 or cosines.shape[1]
    fits = len(mrope_section) == 3 and min(mrope_section) >= 0 and sum(mrope_section) == pairs
    require(fits and pairs <= cosines.shape[1], "the sections do not fit {} pairs", pairs)
    followed = np.repeat(np.arange(3), mrope_section)
    if mrope_layout:
        followed[:] = 0
        for axis in 1, 2:
            followed[axis : 3 * mrope_section[axis] : 3] = axis

    def table(cache: Operand) -> Operand:
        rows = g.op(ops.Gather(from_end=False), g.slice(cache, {1: range(pairs)}), positions)
        y = g.pick(rows, 0, 0)
        for axis in 1, 2:
            y = g.where(g.constant(followed == axis), g.pick(rows, 0, axis), y)
        return g.scaled(y, scale)

    return rotary_embedding(
        g,
        x,
        table(cosines),
        table(sines),
        interleaved=interleaved,
        num_heads=num_heads,
        rotary_embedding_dim=2 * pairs,
    )
