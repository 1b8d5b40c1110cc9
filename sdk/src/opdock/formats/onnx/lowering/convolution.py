"""Convolutions. One axis is raised to two; more than two are made of planar ones."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Unpack

from opdock import ops
from opdock.formats.onnx.lowering.table import Ints, lowers
from opdock.formats.onnx.lowering.window import (
    Geometry,
    Slide,
    as_image,
    planar,
    slides,
    stated_slides,
)
from opdock.formats.writer import Writer
from opdock.ir import Operand
from opdock.ir.sizes import greatest, span
from opdock.ops.checks import require

_MOST_STACKED_CHANNELS = 64
"""With more, summing several convolutions costs little beside their work, and takes less memory."""


def _require_fit(x: Operand, weights: Operand) -> None:
    require(x.rank == weights.rank > 2, "the weights {} do not fit {}", weights, x)


@lowers("Conv")
def conv(
    g: Writer,
    x: Operand,
    weights: Operand,
    bias: Operand | None = None,
    *,
    group: int = 1,
    **geometry: Unpack[Geometry],
) -> Operand:
    _require_fit(x, weights)
    return _convolve(g, x, weights, bias, group, slides(x.shape[2:], geometry, weights.shape[2:]))


def _convolve(
    g: Writer, x: Operand, weights: Operand, bias: Operand | None, group: int, way: Sequence[Slide]
) -> Operand:
    if len(way) == 3 and group == 1 and weights.shape[1] <= _MOST_STACKED_CHANNELS:
        return _convolve_stacked_planes(g, x, weights, bias, way)
    if len(way) > 2:
        return _convolve_planes(g, x, weights, bias, group, way)
    is_depthwise = group == x.shape[1] > 1
    geometry = planar(way)
    attrs = (
        ops.DepthwiseConv2D(**geometry) if is_depthwise else ops.Conv2D(groups=group, **geometry)
    )
    y = g.op(attrs, as_image(g, x), as_image(g, weights), bias)
    return g.squeeze(y, 2) if x.rank == 3 else y


def _convolve_stacked_planes(
    g: Writer, x: Operand, weights: Operand, bias: Operand | None, way: Sequence[Slide]
) -> Operand:
    """The planes that a window meets become the channels of one image, for a single convolution."""
    depth, *others = way
    with g.builder.unnumbered():
        planes = g.pad(g.move_axis(x, 1, -1), {1: (depth.before, depth.after)})
        met = (
            span(tap * depth.dilation, depth.stops, depth.stride) for tap in g.unroll(depth.taps)
        )
        stacked = g.concat([g.slice(planes, {1: taken}) for taken in met], 4)
        images = g.reshape(stacked, (x.shape[0] * depth.stops, *stacked.shape[2:]))
        images, taps = g.move_axis(images, 3, 1), g.move_axis(weights, 2, 1)
        filters = g.reshape(taps, (taps.shape[0], math.prod(taps.shape[1:3]), *taps.shape[3:]))
    y = _convolve(g, images, filters, bias, 1, others)
    with g.builder.unnumbered():
        return g.move_axis(g.reshape(y, (x.shape[0], depth.stops, *y.shape[1:])), 1, 2)


def _convolve_planes(
    g: Writer, x: Operand, weights: Operand, bias: Operand | None, group: int, way: Sequence[Slide]
) -> Operand:
    """For each tap along the first spatial axis, convolve the planes that it meets as a batch."""
    g.unroll(math.prod(slide.taps for slide in way[:-2]))
    depth, *others = way
    planes = g.move_axis(g.pad(x, {2: (depth.before, depth.after)}), 2, 1)
    terms = []
    for tap in range(depth.taps):
        met = span(tap * depth.dilation, depth.stops, depth.stride)
        batch = g.reshape(g.slice(planes, {1: met}), (x.shape[0] * depth.stops, *planes.shape[2:]))
        own_bias = None if tap else bias
        terms.append(_convolve(g, batch, g.pick(weights, 2, tap), own_bias, group, others))
    y = reduce(g.add, terms)
    return g.move_axis(g.reshape(y, (x.shape[0], depth.stops, *y.shape[1:])), 1, 2)


@lowers("ConvTranspose")
def conv_transpose(
    g: Writer,
    x: Operand,
    weights: Operand,
    bias: Operand | None = None,
    *,
    group: int = 1,
    output_padding: Ints = (),
    output_shape: Ints = (),
    **geometry: Unpack[Geometry],
) -> Operand:
    _require_fit(x, weights)
    g.builder.renumber_if_open(weights.shape)
    rank = x.rank - 2
    stated = stated_slides(x.shape[2:], geometry, weights.shape[2:])
    sizes: Sequence[int | None] = output_shape[-rank:] or [None] * rank
    way = [
        _cropping(slide, extra, size, geometry.get("auto_pad", ""))
        for slide, extra, size in zip(stated, output_padding or [0] * rank, sizes, strict=True)
    ]
    return _spread(g, x, _outputs_first(g, weights, group), bias, group, way)


def _spread(
    g: Writer, x: Operand, weights: Operand, bias: Operand | None, group: int, way: Sequence[Slide]
) -> Operand:
    if len(way) > 2:
        with g.builder.unnumbered():
            y = _spread_planes(g, x, weights, group, way)
            return g.biased(y, bias and g.along(bias, 1, y.rank))
    attrs = ops.TransposeConv2D(groups=group, **planar(way))
    y = g.op(attrs, as_image(g, x), as_image(g, weights), bias)
    return g.squeeze(y, 2) if x.rank == 3 else y


def _cropping(slide: Slide, extra: int, size: int | None, auto_pad: str) -> Slide:
    """`slide` with the pads that crop the full result to the size that is wanted."""
    full = (slide.size - 1) * slide.stride + slide.span
    if size is None and auto_pad.startswith("SAME"):
        size = slide.size * slide.stride
    if size is None:
        return slide._replace(after=slide.after - extra)
    total = greatest(full + extra - size, 0)
    before = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
    return slide._replace(before=before, after=full - size - before)


def _outputs_first(g: Writer, weights: Operand, group: int) -> Operand:
    inputs, outputs, *taps = weights.shape
    require(
        group > 0 and inputs % group == 0, "the weights {} are not in {} groups", weights, group
    )
    if group == 1:
        return g.move_axis(weights, 1, 0)
    grouped = g.reshape(weights, (group, inputs // group, outputs, *taps))
    return g.reshape(g.move_axis(grouped, 2, 1), (group * outputs, inputs // group, *taps))


def _spread_planes(
    g: Writer, x: Operand, weights: Operand, group: int, way: Sequence[Slide]
) -> Operand:
    """For each tap along the first spatial axis, a transposed convolution of all planes as a batch.

    The result's planes come in blocks of one stride. A tap gives the same plane of every block,
    its phase, some blocks after the plane that it has read.
    """
    depth, *others = way
    g.unroll(math.prod(slide.taps + slide.stride for slide in way[:-2]))
    batch, most_lag = x.shape[0], (depth.span - 1) // depth.stride
    planes = g.reshape(g.move_axis(x, 2, 1), (batch * depth.size, x.shape[1], *x.shape[3:]))
    phases: list[list[Operand]] = [[] for _ in range(depth.stride)]
    for tap in range(depth.taps):
        lag, phase = divmod(tap * depth.dilation, depth.stride)
        term = _spread(g, planes, g.pick(weights, 2, tap), None, group, others)
        term = g.move_axis(term, 1, -1)
        term = g.reshape(term, (batch, depth.size, *term.shape[1:]))
        phases[phase].append(g.pad(term, {1: (lag, most_lag - lag)}))
    shape = phases[0][0].shape
    sums = (reduce(g.add, terms) if terms else g.full(shape, 0, x.dtype) for terms in phases)
    y = g.reshape(g.stack(sums, 2), (batch, shape[1] * depth.stride, *shape[2:]))
    end = (depth.size - 1) * depth.stride + depth.span - depth.after
    y = g.pad(y, {1: (0, greatest(end - y.shape[1], 0))})
    return g.move_axis(g.slice(y, {1: span(depth.before, end - depth.before)}), -1, 1)
