"""The geometry that convolutions and pools share, for any number of spatial axes."""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypedDict

import numpy as np

from opdock import ops
from opdock.formats.onnx.lowering.table import Ints
from opdock.formats.writer import Writer
from opdock.ir import Operand
from opdock.ir.sizes import is_positive
from opdock.ops.checks import require
from opdock.ops.window import extent, same_pads


class Geometry(TypedDict, total=False):
    auto_pad: Literal["NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER"]
    dilations: Ints
    kernel_shape: Ints
    pads: Ints
    strides: Ints


class Slide(NamedTuple):
    """A window's way along one axis."""

    size: int = 1
    taps: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0
    overhang: int = 0
    """How far the last window reaches past the padding, when the count is rounded up."""

    @property
    def span(self) -> int:
        return extent(self.taps, self.dilation)

    @property
    def room(self) -> int:
        return self.before + self.size + self.after + self.overhang - self.span

    @property
    def stops(self) -> int:
        return self.room // self.stride + 1


def stated_slides(sizes: Ints, geometry: Geometry, taps: Ints | None = None) -> list[Slide]:
    """With the pads that are spelled out."""
    rank = len(sizes)
    kernel = tuple(geometry.get("kernel_shape") or taps or ())
    require(taps is None or kernel == tuple(taps), "kernel_shape does not fit the weights")
    strides = geometry.get("strides") or [1] * rank
    dilations = geometry.get("dilations") or [1] * rank
    is_stated = geometry.get("auto_pad", "NOTSET") in ("NOTSET", "")
    pads = (is_stated and geometry.get("pads")) or [0] * 2 * rank
    fits = rank and len(kernel) == len(strides) == len(dilations) == len(pads) / 2 == rank
    require(fits, "the window's attributes do not fit an input with {} spatial axes", rank)
    is_sound = min(*kernel, *strides, *dilations) > 0
    require(is_sound, "the window, its strides and its dilations must be positive")
    require(min(pads) >= 0, "the pads {} must not be negative", list(pads))
    columns = sizes, kernel, strides, dilations, pads[:rank], pads[rank:]
    return [Slide(*row) for row in zip(*columns, strict=True)]


def slides(
    sizes: Ints, geometry: Geometry, taps: Ints | None = None, ceil_mode: int = 0
) -> list[Slide]:
    auto_pad = geometry.get("auto_pad", "NOTSET")
    result = []
    for slide in stated_slides(sizes, geometry, taps):
        if auto_pad.startswith("SAME"):
            less, more = same_pads(slide.size, slide.taps, slide.stride, slide.dilation)
            before, after = (less, more) if auto_pad == "SAME_UPPER" else (more, less)
            slide = slide._replace(before=before, after=after)
        elif ceil_mode and auto_pad != "VALID":
            # One more window counts only if it would start before the input ends.
            starts_inside = is_positive(slide.before + slide.size - slide.stops * slide.stride)
            slide = slide._replace(overhang=starts_inside * (-slide.room % slide.stride))
        require(slide.stops >= 0, "a window of {} does not fit in {}", slide.span, slide.size)
        result.append(slide)
    return result


def planar(way: Sequence[Slide]) -> dict[str, Any]:
    """The IR's attributes for a way along two axes, or along one that is raised to two."""
    rows, columns = [Slide(), *way][-2:]
    return {
        "strides": (rows.stride, columns.stride),
        "dilations": (rows.dilation, columns.dilation),
        "pads": tuple((axis.before, axis.after + axis.overhang) for axis in (rows, columns)),
    }


def as_image(g: Writer, x: Operand) -> Operand:
    """A signal as an image of one row."""
    return g.unsqueeze(x, 2) if x.rank == 3 else x


def covered(g: Writer, way: Sequence[Slide], *, column_major: bool = False) -> Operand:
    """[taps, windows]: the position in the flattened input of each tap.

    Along each axis, a tap in the padding reads the window's first real element again. A window
    that has none reads a nearby one.
    """
    rank, sizes = len(way), [slide.size for slide in way]
    flat = g.constant(0, np.int64)
    for axis, slide in enumerate(way):
        starts = g.sub(
            g.mul(g.positions(slide.stops, rank + axis, 2 * rank), slide.stride), slide.before
        )
        taps = g.add(starts, g.mul(g.positions(slide.taps, axis, 2 * rank), slide.dilation))
        first = g.binary(ops.Maximum(), starts, g.binary(ops.Mod(), starts, slide.dilation))
        first = g.binary(ops.Minimum(), first, slide.size - 1)
        taps = g.where(g.less(taps, slide.size), g.binary(ops.Maximum(), taps, first), first)
        flat = g.add(
            flat, g.mul(taps, math.prod(sizes[:axis] if column_major else sizes[axis + 1 :]))
        )
    return g.reshape(flat, (math.prod(flat.shape[:rank]), math.prod(flat.shape[rank:])))
