"""Col2Im, which adds up overlapping windows into an image, one axis after another.

Along an axis, the tap `t` of the window `w` lands at `w * stride + t * dilation`. Taps whose
offsets leave the same remainder by the stride fall on the same *phase* of the axis, each shifted
by whole windows. So a phase is a sum of padded slices, and the axis is its phases interleaved.
"""

import math
from functools import reduce
from typing import Unpack

from opdock.formats.onnx.lowering.table import lowers
from opdock.formats.onnx.lowering.window import Geometry, Slide, slides
from opdock.formats.writer import Writer
from opdock.ir import Operand
from opdock.ir.sizes import greatest, span
from opdock.ops.checks import require


@lowers("Col2Im")
def col2im(
    g: Writer,
    x: Operand,
    image_shape: Operand,
    block_shape: Operand,
    **geometry: Unpack[Geometry],
) -> Operand:
    sizes = g.integers(image_shape)
    way = slides(sizes, geometry, g.integers(block_shape))
    taps, stops = [int(slide.taps) for slide in way], [slide.stops for slide in way]
    fits = x.rank == 3 and x.shape[2] == math.prod(stops) and x.shape[1] % math.prod(taps) == 0
    require(fits, "{} does not hold these windows", x)
    batch, channels, rank = x.shape[0], x.shape[1] // math.prod(taps), len(way)
    with g.builder.unnumbered():
        y = g.reshape(x, (batch * channels, *taps, *stops))
        for axis, slide in enumerate(way, start=1):
            y = _phases(g, y, axis, axis + rank, slide)
        pairs = [(axis + rank, axis) for axis in range(1, rank + 1)]
        lengths = [y.shape[windows] * y.shape[phases] for windows, phases in pairs]
        y = g.transpose(y, (0, *(axis for pair in pairs for axis in pair)))
        y = g.reshape(y, (batch, channels, *lengths))
        # The last window may stop short of the image's end.
        short = [greatest(0, s.before + s.size - n) for s, n in zip(way, lengths, strict=True)]
        y = g.pad(y, {axis: (0, count) for axis, count in enumerate(short, start=2)})
        return g.slice(y, {axis: span(s.before, s.size) for axis, s in enumerate(way, start=2)})


def _phases(g: Writer, x: Operand, taps_axis: int, windows_axis: int, slide: Slide) -> Operand:
    """`x` with phases in the place of its taps."""
    if slide.taps == slide.stride and slide.dilation == 1:
        return x
    longest_shift = (int(slide.span) - 1) // slide.stride
    terms: dict[int, list[Operand]] = {phase: [] for phase in g.unroll(slide.stride)}
    for tap in g.unroll(int(slide.taps)):
        shift, phase = divmod(tap * slide.dilation, slide.stride)
        values = g.slice(x, {taps_axis: span(tap, 1)})
        terms[phase].append(g.pad(values, {windows_axis: (shift, longest_shift - shift)}))
    shape = terms[0][0].shape
    sums = [
        reduce(g.add, parts) if parts else g.full(shape, 0, x.dtype) for parts in terms.values()
    ]
    return g.concat(sums, taps_axis)
