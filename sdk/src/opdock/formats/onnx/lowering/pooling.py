"""Pools. They separate by axis, so more than two axes are pooled one after another."""

import math
from collections.abc import Sequence
from typing import Literal, Unpack

from opdock import ops
from opdock.errors import UnsupportedError
from opdock.formats.onnx.lowering.reduction import norm, norm_of_total, powers
from opdock.formats.onnx.lowering.table import lowers
from opdock.formats.onnx.lowering.window import (
    Geometry,
    Slide,
    as_image,
    covered,
    planar,
    slides,
    stated_slides,
)
from opdock.formats.onnx.lowering.writer import OnnxWriter
from opdock.formats.writer import Writer
from opdock.ir import Axes, Operand, resized
from opdock.ops.checks import require


def _pool(
    g: Writer, kind: type[ops.MaxPool2D | ops.AveragePool2D], x: Operand, way: Sequence[Slide]
) -> Operand:
    if len(way) <= 2:
        rows, columns = [Slide(), *way][-2:]
        y = g.op(kind((rows.taps, columns.taps), **planar(way)), as_image(g, x))
        return g.squeeze(y, 2) if x.rank == 3 else y
    for axis, slide in enumerate(way, start=2):
        before, after = math.prod(x.shape[:axis]), math.prod(x.shape[axis + 1 :])
        lines = g.reshape(x, (before, 1, slide.size, after))
        pooled = _pool(g, kind, lines, [slide, Slide(after)])
        x = g.reshape(pooled, resized(x.shape, axis, slide.stops))
    return x


def _average_with_pads(g: Writer, x: Operand, way: Sequence[Slide]) -> Operand:
    """The padding counts as zeros. The overhang still does not count."""
    x = g.pad(x, {axis: (slide.before, slide.after) for axis, slide in enumerate(way, start=2)})
    sized = zip(way, x.shape[2:], strict=True)
    inside = [slide._replace(size=size, before=0, after=0) for slide, size in sized]
    return _pool(g, ops.AveragePool2D, x, inside)


@lowers("AveragePool")
def average_pool(
    g: Writer,
    x: Operand,
    *,
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    **geometry: Unpack[Geometry],
) -> Operand:
    way = slides(x.shape[2:], geometry, ceil_mode=ceil_mode)
    if count_include_pad:
        if any(slide.dilation > 1 and slide.overhang for slide in way):
            # ONNX's reference counts the taps past the end here, and ONNX Runtime does not.
            raise UnsupportedError("count_include_pad with ceil_mode and dilations is ambiguous")
        return _average_with_pads(g, x, way)
    return _pool(g, ops.AveragePool2D, x, way)


@lowers("LpPool")
def lp_pool(
    g: Writer, x: Operand, *, p: float = 2, ceil_mode: int = 0, **geometry: Unpack[Geometry]
) -> Operand:
    way = slides(x.shape[2:], geometry, ceil_mode=ceil_mode)
    way = [slide._replace(after=slide.after + slide.overhang, overhang=0) for slide in way]
    mean = _average_with_pads(g, powers(g, x, p), way)
    total = g.mul(mean, math.prod(slide.taps for slide in way))
    return g.cast(norm_of_total(g, total, p), x.dtype)


@lowers("MaxPool")
def max_pool(
    g: OnnxWriter,
    x: Operand,
    *,
    ceil_mode: int = 0,
    storage_order: Literal[0, 1] = 0,
    **geometry: Unpack[Geometry],
) -> list[Operand]:
    way = slides(x.shape[2:], geometry, ceil_mode=ceil_mode)
    y = _pool(g, ops.MaxPool2D, x, way)
    if not any(g.wanted[1:]):
        return [y]
    return [y, g.reshape(_winners(g, x, way, column_major=bool(storage_order)), y.shape)]


def _winners(g: Writer, x: Operand, way: Sequence[Slide], *, column_major: bool) -> Operand:
    """The position in the flattened input of each window's first maximum."""
    sizes = x.shape[2:]
    planes, area = math.prod(x.shape[:2]), math.prod(sizes)
    with g.builder.unnumbered():
        table = covered(g, way)
    windows = g.op(ops.Gather(1), g.reshape(x, (planes, area)), table)
    tap = g.op(ops.ArgMax(1), windows)
    g.builder.renumber()
    with g.builder.unnumbered():
        table = covered(g, way, column_major=True) if column_major else table
        within = g.op(ops.GatherElements(0), table, g.squeeze(tap, 1))
        return g.add(within, g.mul(g.positions(planes, 0, 2), area))


@lowers("MaxUnpool")
def max_unpool(
    g: Writer,
    x: Operand,
    indices: Operand,
    output_shape: Operand | None = None,
    **geometry: Unpack[Geometry],
) -> Operand:
    require(x.shape == indices.shape, f"the indices {indices} do not fit {x}")
    sizes = [
        (slide.size - 1) * slide.stride + slide.span - slide.before - slide.after
        for slide in stated_slides(x.shape[2:], geometry)
    ]
    shape = g.integers(output_shape) if output_shape else [*x.shape[:2], *sizes]
    canvas = g.full([math.prod(shape)], 0, x.dtype)
    y = g.op(ops.ScatterElements(0), canvas, g.reshape(indices, [x.size]), g.reshape(x, [x.size]))
    return g.reshape(y, shape)


def _spatial_axes(x: Operand) -> Axes:
    require(x.rank >= 2, f"{x} has no channels")
    return tuple(range(2, x.rank))


@lowers("GlobalAveragePool")
def global_average_pool(g: Writer, x: Operand) -> Operand:
    return g.op(ops.Mean(_spatial_axes(x)), x)


@lowers("GlobalMaxPool")
def global_max_pool(g: Writer, x: Operand) -> Operand:
    return g.op(ops.ReduceMax(_spatial_axes(x)), x)


@lowers("GlobalLpPool")
def global_lp_pool(g: Writer, x: Operand, *, p: float = 2) -> Operand:
    return norm(g, x, _spatial_axes(x), p)
