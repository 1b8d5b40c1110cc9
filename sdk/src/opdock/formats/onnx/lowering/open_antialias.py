"""An antialiased Resize of open sizes, whose taps a run computes: `Filter.taps`, as nodes."""

import math
from fractions import Fraction

import numpy as np

from opdock import ops
from opdock.formats.onnx.lowering.sampling import (
    Filter,
    cubic_pieces,
    place_before_long_rows,
    polynomial_at,
)
from opdock.formats.writer import Writer
from opdock.ir import Operand
from opdock.ir.sizes import greatest

_MOST_PAIRS = 1 << 17


def has_too_many_taps(size: int, count: int) -> bool:
    """Evening the weights compares each two taps of each result, which is about size² / count."""
    return size * size > _MOST_PAIRS * count


def antialiased_at(
    g: Writer, x: Operand, axis: int, positions: Operand, scale: Fraction | None, how: Filter
) -> Operand:
    """One axis of `x`, filtered around `positions`. With no `scale`, the sizes' ratio is that."""
    size, count = x.shape[axis], positions.size
    indices, weights = _taps(g, size, g.unsqueeze(positions, 1), scale, how)
    place = place_before_long_rows(x.shape, axis)
    x = g.move_axis(x, axis, place)
    outer, inner = x.shape[:place], x.shape[place + 1 :]
    rows = g.reshape(x, (math.prod(outer), size, math.prod(inner)))
    gathered = g.op(ops.Gather(1), rows, indices)
    sums = g.op(ops.BatchMatMul(), g.unsqueeze(g.cast(weights, x.dtype), 1), gathered)
    return g.move_axis(g.reshape(sums, (*outer, count, *inner)), place, axis)


def _taps(
    g: Writer, size: int, positions: Operand, scale: Fraction | None, how: Filter
) -> tuple[Operand, Operand]:
    """Indices and weights, with a row for each position."""
    real, count, support = np.float32, positions.size, 1 if how.a is None else 2
    ratio = g.constant(float(scale), real) if scale else None
    ratio = ratio or g.div(g.constant(count, real), g.constant(size, real))
    reach = math.ceil(support / scale) if scale else -(-support * size // count)
    reach = greatest(reach, support)
    offsets = g.sub(g.positions(2 * reach, dtype=real), g.constant(reach - 1, real))
    places = g.add(g.op(ops.Floor(), positions), offsets)
    distances = g.op(ops.Abs(), g.sub(places, positions))
    weights = _weights(g, g.mul(distances, g.binary(ops.Minimum(), ratio, 1)), how)
    inside = g.binary(ops.Minimum(), g.op(ops.Relu(), places), g.constant(size - 1, real))
    if how.exclude_outside:
        weights = g.where(g.equal(inside, places), weights, 0)
    totals = g.op(ops.Sum((1,)), weights)
    return _evened(g, inside, g.div(weights, g.where(g.equal(totals, 0), 1, totals)))


def _weights(g: Writer, distances: Operand, how: Filter) -> Operand:
    if how.a is None:
        return g.op(ops.Relu(), g.sub(1, distances))
    near, far = (polynomial_at(g, piece, distances) for piece in cubic_pieces(how.a))
    return g.where(g.less(1, distances), g.where(g.less(distances, 2), far, 0), near)


def _evened(g: Writer, places: Operand, weights: Operand) -> tuple[Operand, Operand]:
    """So that an infinite element does not become NaN, as `sampling._evened` explains."""
    strongest = g.op(ops.ArgMax(1), g.op(ops.Abs(), weights))
    places = g.where(g.equal(weights, 0), g.op(ops.GatherElements(1), places, strongest), places)
    is_alike = g.cast(g.equal(g.unsqueeze(places, 1), g.unsqueeze(places, 2)), np.float32)
    totals = g.op(ops.Sum((2,)), g.mul(is_alike, g.unsqueeze(weights, 1)))
    return g.cast(places, np.int64), g.squeeze(g.div(totals, g.op(ops.Sum((2,)), is_alike)), 2)
