"""Sampling an image at computed positions, as gathers and a weighted sum."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import nullcontext
from functools import reduce
from itertools import product
from typing import Literal, TypeAlias

import numpy as np

from opdock import ops
from opdock.formats.writer import Writer
from opdock.ir import Operand, Shape
from opdock.ir.sizes import Size, greatest, same

Outside: TypeAlias = Literal["zeros", "border", "reflection"]
Taps: TypeAlias = Sequence[tuple[Operand, Operand]]
"""Along one axis, whole positions and their weights."""


def bilinear_sample(
    g: Writer, attrs: ops.BilinearSample, pixels: Operand, rows: Operand, columns: Operand
) -> Operand:
    (batch, _, channels), lengths = pixels.shape, attrs.size
    if attrs.outside == "zeros":
        image = g.pad(g.reshape(pixels, (batch, *lengths, channels)), {1: (0, 1), 2: (0, 1)})
        lengths = lengths[0] + 1, lengths[1] + 1
        pixels = g.reshape(image, (batch, math.prod(lengths), channels))
    by_axis = [
        placed(g, linear_taps(g, along), size, inner, attrs.outside)
        for along, size, inner in zip((rows, columns), attrs.size, (lengths[1:], ()), strict=True)
    ]
    return weighted_sum(g, pixels, by_axis)


def linear_taps(g: Writer, positions: Operand) -> Taps:
    lower = g.op(ops.Floor(), positions)
    fraction = g.sub(positions, lower)
    return [(lower, g.sub(1, fraction)), (g.add(lower, 1), fraction)]


def placed(
    g: Writer, taps: Taps, size: int, inner: Shape, outside: Outside, align_corners: int = 0
) -> Taps:
    """With valid offsets for their positions, in an image whose later axes are `inner`.

    Outside, `zeros` reads the element at `size`. That must be a zero: a weight of zero alone would
    let in the NaN of a pixel at the edge.
    """
    inside = [_inside(g, *tap, size, outside, align_corners) for tap in taps]
    stride = math.prod(inner)
    # Where only the zeros after each axis call for a product, it takes no number.
    is_padding = outside == "zeros" and all(same(size, 2) for size in inner)
    with g.builder.unnumbered() if is_padding else nullcontext():
        return [(g.scaled(index, stride), weight) for index, weight in inside]


def _inside(
    g: Writer, whole: Operand, weight: Operand, size: int, outside: Outside, align_corners: int
) -> tuple[Operand, Operand]:
    if outside == "reflection":
        period = greatest(2 * (size - 1), 1) if align_corners else 2 * size
        phase = g.binary(ops.Mod(), whole, period)
        mirrored = g.sub(period if align_corners else period - 1, phase)
        whole = g.binary(ops.Minimum(), phase, mirrored)
    if isinstance(size, Size):
        g.builder.skip_name()
        with g.builder.unnumbered():
            clamped = g.binary(ops.Minimum(), g.op(ops.Relu(), whole), size - 1)
    else:
        clamped = g.op(ops.Clip(0, size - 1), whole)
    if outside == "zeros":
        weight = g.where(is_inside := g.equal(clamped, whole), weight, 0)
        g.builder.skip_name()
        return g.cast(g.where(is_inside, clamped, size), np.int64), weight
    is_number = g.equal(clamped, clamped)  # NaN has no index
    return g.cast(g.where(is_number, clamped, 0), np.int64), weight


def weighted_sum(g: Writer, pixels: Operand, by_axis: Sequence[Taps]) -> Operand:
    """[batch, points, channels], from [batch, pixels, channels] and taps that are `placed`."""
    g.unroll(math.prod(map(len, by_axis)))
    terms = []
    for corner in product(*by_axis):
        indices, weights = zip(*corner, strict=True)
        values = g.op(ops.Gather(1, batch_axes=1), pixels, reduce(g.add, indices))
        terms.append(g.mul(values, g.unsqueeze(g.cast(reduce(g.mul, weights), pixels.dtype), 2)))
    return reduce(g.add, terms)
