"""Resize of a region that a run computes, so that one plan serves all of a detector's boxes."""

from collections.abc import Sequence

import numpy as np

from opdock import ops
from opdock.formats.onnx.lowering.open_resize import resampled_at
from opdock.formats.onnx.lowering.sampling import Filter, Rounding
from opdock.formats.writer import Writer
from opdock.ir import Operand
from opdock.ir.sizes import greatest, same
from opdock.ops.checks import require


def computed_crop(
    g: Writer,
    x: Operand,
    axes: Sequence[int],
    counts: Sequence[int],
    roi: Operand,
    how: Filter | Rounding,
    fill: float,
) -> Operand:
    """`roi` has a start for each of the axes, and then an end for each."""
    order = tuple(range(x.rank))
    if (move := g.builder.writer(x)) and isinstance(move.attrs, ops.Transpose):
        # tf2onnx turns the whole image for each box. To turn the box costs less.
        order, x = move.attrs.axes, move.inputs[0]
        axes = [order[axis] for axis in axes]
    known, edges = _constant_elements(g, roi), g.cast(g.reshape(roi, (2, len(axes))), np.float32)
    outside = []
    for at, (axis, count) in enumerate(zip(axes, counts, strict=True)):
        size = x.shape[axis]
        if same(count, size) and (same(size, 1) or known[at :: len(axes)] == [0, 1]):
            continue
        require(size or not count, "there is nothing to resize in {}", x)
        start, end = g.split(g.pick(edges, 1, at), 0, [1, 1])
        last = g.constant(size - 1, np.float32)
        # In the order of ONNX Runtime's arithmetic, which decides whether an edge is inside.
        if count == 1:
            positions = g.mul(g.mul(g.add(start, end), 0.5), last)
        else:
            spans = g.mul(g.mul(g.positions(count, dtype=np.float32), g.sub(end, start)), last)
            steps = g.constant(greatest(count - 1, 1), np.float32)
            positions = g.add(g.mul(start, last), g.div(spans, steps))
        x = resampled_at(g, x, axis, positions, how)
        is_outside = g.op(ops.Or(), g.less(positions, 0), g.less(last, positions))
        outside.append(g.along(is_outside, axis, x.rank))
    for is_outside in outside:
        x = g.where(is_outside, fill, x)
    return g.transpose(x, order)


def _constant_elements(g: Writer, vector: Operand) -> list[float | None]:
    """Exporters join the box to constants for the batch and the channels."""
    elements: list[float | None] = []
    pending = [vector]
    while pending:
        part = pending.pop()
        writer = g.builder.writer(part)
        if writer and isinstance(writer.attrs, ops.Concat) and part.rank == 1 and part.size:
            pending += reversed(writer.inputs)
        else:
            elements += [None] * part.size if part.data is None else part.data.ravel().tolist()
    return elements
