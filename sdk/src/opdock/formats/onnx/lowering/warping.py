"""Operators that sample an image at computed positions."""

import math
from collections.abc import Sequence
from typing import Literal, Unpack

import numpy as np

from opdock import ops
from opdock.formats.definitions.sampling import Outside, Taps, linear_taps, placed, weighted_sum
from opdock.formats.onnx.lowering.convolution import conv
from opdock.formats.onnx.lowering.sampling import cubic_pieces, polynomial_at
from opdock.formats.onnx.lowering.table import lowers
from opdock.formats.onnx.lowering.window import Geometry, slides
from opdock.formats.onnx.lowering.writer import OnnxWriter
from opdock.formats.writer import Writer
from opdock.ir import Operand, resized
from opdock.ir.sizes import same
from opdock.ops.checks import require

_PARTS = ("Add", "Cast", "Clip", "Equal", "Floor", "Gather", "Mul", "Select", "Sub")
"""Those of a bilinear sampling."""


def _taps(g: Writer, positions: Operand, mode: str) -> Taps:
    if mode == "nearest":
        return [(g.op(ops.Round(), positions), g.full(positions.shape, 1, positions.dtype))]
    if mode.endswith("linear"):
        return linear_taps(g, positions)
    lower = g.op(ops.Floor(), positions)
    fraction = g.sub(positions, lower)
    near, far = cubic_pieces(-0.75)
    taps = []
    for offset, piece in zip((-1, 0, 1, 2), (far, near, near, far), strict=True):
        distance = g.op(ops.Abs(), g.sub(fraction, offset))
        weight = polynomial_at(g, piece, distance)
        taps.append((g.add(lower, offset), weight))
    return taps


def _sample(
    g: Writer,
    x: Operand,
    positions: Sequence[Operand],
    mode: str = "linear",
    outside: Outside = "zeros",
    align_corners: int = 0,
) -> Operand:
    """[batch, channels, points], from positions [batch, points] along each spatial axis."""
    sizes = x.shape[2:]
    require(all(sizes), f"there is nothing to sample in {x}")
    is_float32 = x.dtype == positions[0].dtype == np.float32
    is_bilinear = len(sizes) == 2 and mode.endswith("linear")
    origin, _ = g.builder.place
    is_whole = is_bilinear and is_float32 and not g.builder.setup.rules_on_parts(origin, _PARTS)
    if is_whole and outside != "reflection":
        # Stored placements name nodes by number, so those that follow must keep the numbers that
        # they have after the parts below. Those are 48, with 2 more for each of the 4 taps to find
        # what lies outside, and 2 that scale the rows' positions by a width other than one.
        g.builder.skip_name(48 + 2 * 4 * (outside == "zeros") + 2 * (not same(sizes[1], 1)))
        with g.builder.unnumbered():
            attrs = ops.BilinearSample((sizes[0], sizes[1]), outside)
            return g.move_axis(g.op(attrs, g.move_axis(_flat(g, x), 1, 2), *positions), 2, 1)
    if outside == "zeros":
        with g.builder.unnumbered():
            x = g.pad(x, dict.fromkeys(range(2, x.rank), (0, 1)))
    by_axis = [
        placed(g, _taps(g, along, mode), size, x.shape[at + 3 :], outside, align_corners)
        for at, (along, size) in enumerate(zip(positions, sizes, strict=True))
    ]
    flat = _flat(g, x)
    with g.builder.unnumbered():  # a pixel's channels are gathered at once
        pixels = g.move_axis(flat, 1, 2)
    sampled = weighted_sum(g, pixels, by_axis)
    with g.builder.unnumbered():
        return g.move_axis(sampled, 2, 1)


def _flat(g: Writer, x: Operand) -> Operand:
    return g.reshape(x, (*x.shape[:2], math.prod(x.shape[2:])))


@lowers("GridSample")
def grid_sample(
    g: Writer,
    x: Operand,
    grid: Operand,
    *,
    mode: Literal["linear", "nearest", "cubic", "bilinear", "bicubic"] = "linear",
    padding_mode: Outside = "zeros",
    align_corners: int = 0,
) -> Operand:
    rank = x.rank - 2
    fits = rank > 0 and grid.rank == x.rank and grid.shape[:: rank + 1] == (x.shape[0], rank)
    require(fits, f"the grid {grid} does not fit {x}")
    points = g.reshape(g.widened(grid), (x.shape[0], math.prod(grid.shape[1:-1]), rank))
    positions = []
    for axis, size in enumerate(x.shape[2:]):
        from_edge = g.add(g.pick(points, 2, rank - 1 - axis), 1)
        if align_corners:
            with g.builder.unnumbered():
                half_span = g.mul(g.constant(size - 1, from_edge.dtype), 0.5)
            positions.append(g.mul(from_edge, half_span))
        else:
            positions.append(g.mul(g.sub(g.mul(from_edge, size), 1), 0.5))
    real = g.in_floats(x)
    y = _sample(g, real, positions, mode, padding_mode, align_corners)
    return g.cast(g.reshape(y, (*x.shape[:2], *grid.shape[1:-1])), x.dtype)


@lowers("DeformConv")
def deform_conv(
    g: Writer,
    x: Operand,
    weights: Operand,
    offsets: Operand,
    bias: Operand | None = None,
    mask: Operand | None = None,
    *,
    group: int = 1,
    offset_group: int = 1,
    **geometry: Unpack[Geometry],
) -> Operand:
    """The taps are sampled into channels, for a pointwise convolution to mix."""
    way = slides(x.shape[2:], geometry, weights.shape[2:])
    rank, kernel, stops = len(way), weights.shape[2:], tuple(slide.stops for slide in way)
    taps, images = math.prod(kernel), x.shape[0] * offset_group
    fits = offsets.shape == (x.shape[0], offset_group * taps * rank, *stops)
    require(fits, f"the offsets {offsets} do not fit {x}")
    shifts = g.reshape(g.widened(offsets), (images, *kernel, rank, *stops))
    positions = []
    for axis, slide in enumerate(way):
        starts = np.arange(slide.stops) * slide.stride - slide.before
        usual = g.constant(np.arange(slide.taps)[:, None] * slide.dilation + starts, shifts.dtype)
        shape = resized((1,) * rank, axis, slide.taps) + resized((1,) * rank, axis, slide.stops)
        moved = g.add(g.pick(shifts, 1 + rank, axis), g.reshape(usual, shape))
        positions.append(g.reshape(moved, (images, -1)))
    sampled = _sample(g, g.reshape(x, (images, -1, *x.shape[2:])), positions)
    if mask is not None:
        sampled = g.mul(sampled, g.reshape(mask, (images, 1, sampled.shape[2])))
    columns = g.reshape(sampled, (x.shape[0], x.shape[1] * taps, *stops))
    pointwise = g.reshape(weights, (weights.shape[0], -1, *[1] * rank))
    return conv(g, columns, pointwise, bias, group=group)


@lowers("RoiAlign")
def roi_align(
    g: OnnxWriter,
    x: Operand,
    boxes: Operand,
    images: Operand,
    *,
    mode: Literal["avg", "max"] = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
    coordinate_transformation_mode: Literal["half_pixel", "output_half_pixel"] = "half_pixel",
) -> Operand:
    attrs = ops.RoiAlign(
        (output_height, output_width),
        "mean" if mode == "avg" else "max",
        max(sampling_ratio, 0),
        spatial_scale,
        half_pixel=g.opset >= 16 and coordinate_transformation_mode == "half_pixel",
    )
    return g.op(attrs, x, boxes, images)
