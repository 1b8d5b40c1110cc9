"""Padding, and the moves between space and depth or batch."""

import math
from typing import Any

from opdock import ops
from opdock.formats.tflite.lowering.table import builtin
from opdock.formats.tflite.lowering.writer import TfliteWriter
from opdock.ir import Operand
from opdock.ir.sizes import span
from opdock.ops.checks import require, require_rank


def _pairs(g: TfliteWriter, x: Operand) -> tuple[tuple[int, int], ...]:
    require(x.shape[1:] == (2,), f"{x} must hold a pair for each axis")
    values = g.integers(x)
    return tuple(zip(values[::2], values[1::2], strict=True))


@builtin("PAD")
@builtin("PADV2")
def pad(g: TfliteWriter, x: Operand, pads: Operand, fill: Operand | None = None) -> Operand:
    x = g.like_output(x) if g.output.quantization else x
    value = None if fill is None else _stored_fill(g, x, fill)
    return g.op(ops.Pad(_pairs(g, pads), value=value), x)


def _stored_fill(g: TfliteWriter, x: Operand, fill: Operand) -> Any:
    require(fill.size == 1, f"the fill must be a single value, not {fill}")
    require(fill.dtype == x.dtype, f"{x} cannot be filled with {fill}")
    value = g.values(fill)
    if x.quantization is not None and fill.quantization not in (None, x.quantization):
        assert fill.quantization is not None
        value = x.quantization.quantize(fill.quantization.dequantize(value), x.dtype)
    return value.item()


@builtin("MIRROR_PAD", "MirrorPadOptions")
def mirror_pad(g: TfliteWriter, x: Operand, pads: Operand) -> Operand:
    is_reflected = g.options.mode == "REFLECT"
    return g.op(ops.Pad(_pairs(g, pads), "reflect" if is_reflected else "symmetric"), x)


@builtin("DILATE")
def dilate(g: TfliteWriter, x: Operand, dilations: Operand, fill: Operand) -> Operand:
    steps, value = g.integers(dilations), _stored_fill(g, x, fill)
    require(len(steps) == x.rank and min(steps, default=1) > 0, f"{steps} cannot dilate {x}")
    for axis, step in enumerate(steps):
        x = dilated(g, x, axis, step, value)
    return x


@builtin("STABLEHLO_PAD", "StablehloPadOptions")
def stablehlo_pad(g: TfliteWriter, x: Operand, fill: Operand) -> Operand:
    vectors = g.options.edge_padding_low, g.options.edge_padding_high, g.options.interior_padding
    return padded_and_dilated(g, x, fill, *(vector.tolist() for vector in vectors))


def padded_and_dilated(
    g: TfliteWriter, x: Operand, fill: Operand, lows: list[int], highs: list[int], gaps: list[int]
) -> Operand:
    """With `gaps` of the fill between the elements, and then pads. A negative pad crops."""
    value = _stored_fill(g, x, fill)
    fits = len(lows) == len(highs) == len(gaps) == x.rank and min(gaps, default=0) >= 0
    require(fits, f"the pads {lows}, {highs} and {gaps} do not fit {x}")
    for axis, gap in enumerate(gaps):
        x = dilated(g, x, axis, gap + 1, value)
    edges = list(zip(lows, highs, strict=True))
    x = g.op(ops.Pad(tuple((max(a, 0), max(b, 0)) for a, b in edges), value=value), x)
    for axis, (low, high) in enumerate(edges):
        x = g.slice(x, {axis: range(max(-low, 0), x.shape[axis] + min(high, 0))})
    return x


def dilated(
    g: TfliteWriter, x: Operand, axis: int, step: int, fill: float | None = None
) -> Operand:
    """`x` with its elements `step` apart along an axis."""
    before, size, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    if step == 1 or size <= 1:
        return x
    spread = g.reshape(x, (math.prod(before) * size, 1, math.prod(after)))
    spread = g.op(ops.Pad(((0, 0), (0, step - 1), (0, 0)), value=fill), spread)
    spread = g.reshape(spread, (*before, size * step, *after))
    return g.slice(spread, {axis: range((size - 1) * step + 1)})


def _regrouped(
    g: TfliteWriter,
    x: Operand,
    split: tuple[int, ...],
    axes: tuple[int, ...],
    shape: tuple[int, ...],
) -> Operand:
    return g.reshape(g.transpose(g.reshape(x, split), axes), shape)


@builtin("SPACE_TO_DEPTH", "SpaceToDepthOptions")
def space_to_depth(g: TfliteWriter, x: Operand) -> Operand:
    require_rank(x, 4, "input")
    (batch, height, width, depth), block = x.shape, g.options.block_size
    require(block > 0 and height % block == width % block == 0, f"blocks of {block} do not fit {x}")
    rows, columns = height // block, width // block
    split = (batch * rows, block, columns, block * depth)
    return _regrouped(g, x, split, (0, 2, 1, 3), (batch, rows, columns, depth * block * block))


@builtin("DEPTH_TO_SPACE", "DepthToSpaceOptions")
def depth_to_space(g: TfliteWriter, x: Operand) -> Operand:
    require_rank(x, 4, "input")
    (batch, height, width, depth), block = x.shape, g.options.block_size
    require(block > 0 and depth % block**2 == 0, f"blocks of {block} do not fit {x}")
    shape = (batch, height * block, width * block, depth // block**2)
    return _regrouped(g, x, (batch * height, width, block, depth // block), (0, 2, 1, 3), shape)


def _blocks(g: TfliteWriter, x: Operand, blocks: Operand, margins: Operand) -> list[int]:
    sizes = g.integers(blocks)
    fits = len(sizes) < x.rank and margins.shape == (len(sizes), 2) and min(sizes, default=1) > 0
    require(fits, f"blocks of {sizes} with margins {margins} do not fit {x}")
    return sizes


@builtin("SPACE_TO_BATCH_ND")
def space_to_batch(g: TfliteWriter, x: Operand, block_shape: Operand, pads: Operand) -> Operand:
    blocks = _blocks(g, x, block_shape, pads)
    count, rest = len(blocks), x.shape[1 + len(blocks) :]
    x = g.op(ops.Pad(((0, 0), *_pairs(g, pads), *((0, 0) for _ in rest))), x)
    cells = [divmod(size, block) for size, block in zip(x.shape[1:], blocks, strict=False)]
    require(not any(left for _, left in cells), f"blocks of {blocks} do not fit {x}")
    sizes = [size for size, _ in cells]
    pairs = [n for pair in zip(sizes, blocks, strict=True) for n in pair]
    axes = (*range(2, 2 * count + 1, 2), 0, *range(1, 2 * count + 2, 2))
    shape = (x.shape[0] * math.prod(blocks), *sizes, *rest)
    return _regrouped(g, x, (x.shape[0], *pairs, math.prod(rest)), axes, shape)


@builtin("BATCH_TO_SPACE_ND")
def batch_to_space(g: TfliteWriter, x: Operand, block_shape: Operand, crops: Operand) -> Operand:
    blocks = _blocks(g, x, block_shape, crops)
    count = len(blocks)
    sizes, rest = x.shape[1 : 1 + count], x.shape[1 + count :]
    batch, left = divmod(x.shape[0], math.prod(blocks))
    require(not left, f"blocks of {blocks} do not fit {x}")
    pairs = [axis for i in range(count) for axis in (count + 1 + i, i)]
    shape = (batch, *(size * block for size, block in zip(sizes, blocks, strict=True)), *rest)
    split = (*blocks, batch, *sizes, math.prod(rest))
    x = _regrouped(g, x, split, (count, *pairs, 2 * count + 1), shape)
    for axis, (before, after) in enumerate(_pairs(g, crops), start=1):
        fits = before >= 0 and after >= 0 and before + after <= x.shape[axis]
        require(fits, f"the crops {[before, after]} do not fit axis {axis} of {x}")
        x = g.slice(x, {axis: span(before, x.shape[axis] - before - after)})
    return x
