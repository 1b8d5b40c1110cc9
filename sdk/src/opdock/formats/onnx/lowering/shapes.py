"""Operators that read or change a shape."""

import math
from typing import Literal

import numpy as np

from opdock import ops
from opdock.formats.onnx.lowering.table import Ints, lowers
from opdock.formats.writer import Writer
from opdock.ir import Operand
from opdock.ir.sizes import is_positive, same, symbols_in
from opdock.ops.checks import broadcast, checked_axis, require, require_rank


@lowers("Shape")
def shape_of(g: Writer, x: Operand, *, start: int = 0, end: int | None = None) -> Operand:
    return g.constant(x.shape[start:end], np.int64)


@lowers("Size")
def size_of(g: Writer, x: Operand) -> Operand:
    return g.constant(x.size, np.int64)


@lowers("Reshape")
def reshape(g: Writer, x: Operand, shape: Operand, *, allowzero: int = 0) -> Operand:
    sizes = g.integers(shape)
    if not allowzero:
        require(0 not in sizes[x.rank :], "{} has no size to copy for a 0 in {}", x, sizes)
        kept = (*x.shape, *sizes[x.rank :])
        sizes = [_size_or_copy(size, old) for size, old in zip(sizes, kept, strict=False)]
    return g.reshape(x, sizes)


def _size_or_copy(size: int, old: int) -> int:
    """A zero stands for the old size. If that is zero too, the same graph serves."""
    if same(size, old) or (symbols_in(size) and is_positive(size) >= is_positive(old)):
        return size
    return size or old


@lowers("Flatten")
def flatten(g: Writer, x: Operand, *, axis: int = 1) -> Operand:
    require(abs(axis) <= x.rank, "axis {} is out of range for rank {}", axis, x.rank)
    return g.reshape(x, (math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))


@lowers("Squeeze")
def squeeze(g: Writer, x: Operand, axes: Operand | None = None) -> Operand:
    if axes and axes.size:
        return g.squeeze(x, *g.integers(axes))
    return g.reshape(x, (size for size in x.shape if size != 1))


@lowers("Unsqueeze")
def unsqueeze(g: Writer, x: Operand, axes: Operand) -> Operand:
    rank = x.rank + axes.size
    added = {checked_axis(axis, rank) for axis in g.integers(axes)}
    require(len(added) == axes.size, "an axis is listed twice")
    sizes = iter(x.shape)
    return g.reshape(x, [1 if axis in added else next(sizes) for axis in range(rank)])


@lowers("Transpose")
def transpose(g: Writer, x: Operand, *, perm: Ints | None = None) -> Operand:
    return g.transpose(x, reversed(range(x.rank)) if perm is None else perm)


@lowers("Expand")
def expand(g: Writer, x: Operand, shape: Operand) -> Operand:
    return g.expand(x, broadcast(x.shape, tuple(g.integers(shape))))


@lowers("Tile")
def tile(g: Writer, x: Operand, repeats: Operand) -> Operand:
    return g.op(ops.Tile(tuple(g.integers(repeats))), x)


@lowers("Concat")
def concat(g: Writer, *parts: Operand, axis: int = 1) -> Operand:
    return g.concat(parts, axis)


@lowers("DepthToSpace")
def depth_to_space(
    g: Writer, x: Operand, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR"
) -> Operand:
    require_rank(x, 4, "input")
    batch, channels, height, width = x.shape
    require(blocksize > 0 and channels % blocksize**2 == 0, "{} has no blocks of {}", x, blocksize)
    depth, block = channels // blocksize**2, (blocksize, blocksize)
    parts, order = (*block, depth), (0, 3, 4, 1, 5, 2)
    if mode == "CRD":
        parts, order = (depth, *block), (0, 1, 4, 2, 5, 3)
    blocks = g.transpose(g.reshape(x, (batch, *parts, height, width)), order)
    return g.reshape(blocks, (batch, depth, height * blocksize, width * blocksize))


@lowers("SpaceToDepth")
def space_to_depth(
    g: Writer, x: Operand, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR"
) -> Operand:
    require_rank(x, 4, "input")
    require(blocksize > 0, "the block size must be positive, not {}", blocksize)
    batch, channels, height, width = x.shape
    rows, columns = height // blocksize, width // blocksize
    blocks = g.reshape(x, (batch, channels, rows, blocksize, columns, blocksize))
    blocks = g.transpose(blocks, (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4))
    return g.reshape(blocks, (batch, channels * blocksize**2, rows, columns))
