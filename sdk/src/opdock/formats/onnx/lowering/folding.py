"""Col2Im, which adds up overlapping windows into an image, one axis after another.

Along an axis, the tap `t` of the window `w` lands at `w * stride + t * dilation`. The remainder of
that offset by the stride is the tap's *phase*, and the quotient shifts it by whole windows. So the
axis, seen as windows by phases, is a sum of padded slices: one for each run of taps that share a
shift and have neighbouring phases.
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
    taps, stride, terms = int(slide.taps), slide.stride, []
    longest_shift = (int(slide.span) - 1) // stride
    longest_run = stride if slide.dilation == 1 else 1
    for run in g.unroll(-(-taps // longest_run)):
        first = run * longest_run
        count = min(longest_run, taps - first)
        shift, phase = divmod(first * slide.dilation, stride)
        pads = {
            taps_axis: (phase, stride - phase - count),
            windows_axis: (shift, longest_shift - shift),
        }
        terms.append(g.pad(g.slice(x, {taps_axis: span(first, count)}), pads))
    return reduce(g.add, terms)
