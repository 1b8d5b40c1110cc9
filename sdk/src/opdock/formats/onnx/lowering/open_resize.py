"""The usual kinds of Resize, written so that one plan serves every size of an image."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from functools import reduce
from typing import Any

import numpy as np

from opdock import ops
from opdock.formats.onnx.lowering.image_resize import as_image_resize
from opdock.formats.onnx.lowering.open_antialias import antialiased_at, has_too_many_taps
from opdock.formats.onnx.lowering.sampling import (
    Coordinates,
    Filter,
    Rounding,
    Stretch,
    cubic_pieces,
    polynomial_at,
)
from opdock.formats.onnx.lowering.window import as_image
from opdock.formats.writer import Writer
from opdock.ir import Operand
from opdock.ir.sizes import greatest, is_positive, same, span, symbols_in, unrecorded

_EXACT_IN_FLOAT32 = 1 << 24
_LARGEST_SIMPLE_NUMERATOR = 1 << 12
_LEAST_SIZE_CHECKED = 4096


def has_rule(g: Writer) -> bool:
    """A stored placement means the plain nodes: one Resize, or else gathers and sums by axis."""
    return g.builder.setup.rules_on_any(*g.builder.place, ("Gather", "Mul", "Resize", "Sum"))


def open_resize(
    g: Writer,
    x: Operand,
    axes: Sequence[int],
    target: Operand,
    coordinates: Coordinates,
    how: Filter | Rounding,
) -> Operand | None:
    """`target` holds the scales or the sizes. With `None`, each shape needs a plan of its own."""
    is_usual = coordinates in ("asymmetric", "half_pixel", "pytorch_half_pixel", "align_corners")
    if not (is_usual and x.rank in (3, 4, 5) and target.shape == (len(axes),)):
        return None
    is_by_axis = x.rank == 5 or not _is_plain(how)
    if isinstance(how, Filter) and x.dtype.kind != "f" and (is_by_axis or not x.quantization):
        return None
    if is_by_axis and has_rule(g):
        return None
    shape, scales = list(x.shape), dict.fromkeys(range(x.rank), Fraction(1))
    if target.dtype.kind == "f":
        factors = g.values(target)
        if not x.is_open or not ((factors > 0) & (factors < _EXACT_IN_FLOAT32)).all():
            return None
        for axis, factor in zip(axes, factors.tolist(), strict=True):
            scales[axis] = Fraction(factor)
            shape[axis] = _scaled(g, x.shape[axis], scales[axis])
    else:
        for axis, count in zip(axes, g.integers(target), strict=True):
            shape[axis] = count
            del scales[axis]
    if not symbols_in(*x.shape, *shape) or tuple(shape[:2]) != x.shape[:2]:
        return None
    if any(scales.get(axis, 1) != 1 for axis in (0, 1)):
        return None
    if is_by_axis and not symbols_in(*x.shape[2:], *shape[2:]):
        return None  # the taps are then constants, whatever the batch
    is_enlarged = all(scales.get(axis, 0) >= 1 for axis in range(2, x.rank))
    if isinstance(how, Filter) and how.a is None and is_enlarged:
        how, is_by_axis = replace(how, antialias=False), x.rank == 5
    for axis in range(2, x.rank):
        # A loop that pastes masks meets boxes of one pixel. A guard would give it more bodies.
        may_be_one = axis not in scales and g.builder.changes_by_turn(shape[axis])
        if x.shape[axis] <= 0 or shape[axis] <= (0 if may_be_one else 1):
            return None
        if may_be_one and coordinates in ("pytorch_half_pixel", "align_corners"):
            x = _first_alone_if_one(g, x, axis, shape[axis])
    if is_by_axis:
        with g.builder.unnumbered():
            return _by_axis(g, x, (*x.shape[:2], *shape[2:]), scales, coordinates, how)
    return _resized(g, x, (*x.shape[:2], *shape[2:]), scales, coordinates, how)


def _is_plain(how: Filter | Rounding) -> bool:
    """Whether it reads no more than the two nearest elements along an axis."""
    return not isinstance(how, Filter) or (how.a is None and not how.antialias)


def _by_axis(
    g: Writer,
    x: Operand,
    shape: Sequence[int],
    scales: dict[int, Fraction],
    coordinates: Coordinates,
    how: Filter | Rounding,
) -> Operand | None:
    """One axis after another. Only a volume's planes may then be left to the IR's own `Resize`."""
    y = g.in_floats(x) if isinstance(how, Filter) else x
    has_plain_planes = _is_plain(how)
    for axis in range(2, 3 if has_plain_planes else x.rank):
        size, count, scale = x.shape[axis], shape[axis], scales.get(axis)
        if same(count, size) and scale in (None, 1):
            continue
        positions = _positions(g, size, count, scale, coordinates)
        if isinstance(how, Filter) and how.antialias:
            if has_too_many_taps(size, count):
                return None
            y = antialiased_at(g, y, axis, positions, scale, how)
        else:
            resampled = resampled_at(g, y, axis, positions, how)
            is_exact = scale or not isinstance(how, Filter)
            y = resampled if is_exact else _unless_unchanged(g, y, axis, resampled)
    if has_plain_planes:
        planes = g.reshape(y, (shape[0], shape[1] * shape[2], *x.shape[3:]))
        scales = {axis - 1: scale for axis, scale in scales.items() if axis > 2}
        image = _resized(g, planes, (*planes.shape[:2], *shape[3:]), scales, coordinates, how)
        if image is None:
            return None
        y = g.reshape(image, shape)
    return g.cast(y, x.dtype) if isinstance(how, Filter) else y


def _first_alone_if_one(g: Writer, x: Operand, axis: int, count: int) -> Operand:
    """For the coordinates by which a result of one element is the input's first."""
    with g.builder.unnumbered():
        return g.slice(x, {axis: span(0, 1 + (x.shape[axis] - 1) * is_positive(count - 1))})


def _unless_unchanged(g: Writer, x: Operand, axis: int, weighed: Operand) -> Operand:
    """An axis that keeps its size is copied, since a weight of zero would spread an infinity.

    A guard would do too, but a compiled file would then refuse the very size that a vision
    transformer was trained at.
    """
    size, count = x.shape[axis], weighed.shape[axis]
    if not symbols_in(size, count):
        return weighed
    differs = g.constant(is_positive(abs(count - size)), np.bool_)
    return g.where(differs, weighed, _picked(g, x, axis, g.positions(count)))


def _scaled(g: Writer, size: int, scale: Fraction) -> int:
    """The whole part of a product in float32. Where that may round, as for a third, a run tells."""
    if scale.numerator < _LARGEST_SIMPLE_NUMERATOR and size * scale.numerator <= _EXACT_IN_FLOAT32:
        return size * scale.numerator // scale.denominator
    with g.builder.unnumbered():
        product = g.mul(g.constant(size, np.float32), float(scale))
        return g.integer(g.cast(product, np.int64))


def _resized(
    g: Writer,
    x: Operand,
    shape: Sequence[int],
    scales: dict[int, Fraction],
    coordinates: Coordinates,
    how: Filter | Rounding,
) -> Operand | None:
    spatial = range(2, x.rank)
    size = (shape[2] if x.rank == 4 else 1, shape[-1])
    by_ratio = coordinates == "align_corners" or not any(axis in scales for axis in spatial)
    if isinstance(how, Filter) and by_ratio:
        kind: Any = "half_pixel" if coordinates == "pytorch_half_pixel" else coordinates
        return g.reshape(g.op(ops.Resize(size, "linear", kind), as_image(g, x)), shape)
    if coordinates == "align_corners":
        return None

    for axis in spatial:
        if axis not in scales and (times := _whole_ratio(shape[axis], x.shape[axis])):
            scales[axis] = Fraction(times)
    if all(axis in scales for axis in spatial):
        # An image's positions are the first of those of any larger one, so one check covers them.
        with unrecorded():
            largest = max(_LEAST_SIZE_CHECKED, 2 * max(map(int, x.shape[2:])))
        stretches = {
            axis: Stretch(largest, int(largest * scales[axis]), float(scales[axis]), coordinates)
            for axis in spatial
        }
        attrs = as_image_resize(x.result((1, 1, *[largest] * len(spatial))), stretches, how)
        if attrs and (isinstance(how, Filter) or all(size <= largest for size in x.shape[2:])):
            return g.reshape(g.op(replace(attrs, size=size), as_image(g, x)), shape)
    if isinstance(how, Filter) or has_rule(g):
        return None
    with g.builder.unnumbered():
        for axis in spatial:
            positions = _positions(g, x.shape[axis], shape[axis], scales.get(axis), coordinates)
            x = resampled_at(g, x, axis, positions, how)
    return x


def resampled_at(
    g: Writer, x: Operand, axis: int, positions: Operand, how: Filter | Rounding
) -> Operand:
    """One axis of `x`, read at float32 positions that a run computes. There is no antialiasing."""
    if not isinstance(how, Filter):
        return _picked(g, x, axis, _rounded(g, positions, how))
    if how.a is not None:
        return _cubic(g, x, axis, positions, how)
    below = g.op(ops.Floor(), positions)
    share = g.along(g.cast(g.sub(positions, below), x.dtype), axis, x.rank)
    lower, upper = (_picked(g, x, axis, places) for places in (below, g.add(below, 1)))
    return g.add(g.mul(lower, g.sub(1, share)), g.mul(upper, share))


def _whole_ratio(count: int, size: int) -> int | None:
    with unrecorded():
        times = int(count // size)
    return times if times and count == times * size else None


def _positions(
    g: Writer, size: int, count: int, scale: Fraction | None, coordinates: Coordinates
) -> Operand:
    """`Stretch.positions`, as nodes."""
    real = np.float32
    indices = g.positions(count, dtype=real)
    if coordinates == "align_corners":
        steps = g.constant(greatest(count - 1, 1), real)
        return g.div(g.mul(indices, g.constant(size - 1, real)), steps)
    ratio = float(scale) if scale else g.div(g.constant(count, real), g.constant(size, real))
    if coordinates == "asymmetric":
        return g.div(indices, ratio)
    return g.sub(g.div(g.add(indices, 0.5), ratio), 0.5)


def _rounded(g: Writer, positions: Operand, how: Rounding) -> Operand:
    if offset := {"round_prefer_ceil": 0.5, "round_prefer_floor": -0.5}.get(how):
        positions = g.add(g.cast(positions, np.float64), offset)
    return g.op(ops.Floor() if how in ("floor", "round_prefer_ceil") else ops.Ceil(), positions)


def _picked(g: Writer, x: Operand, axis: int, places: Operand) -> Operand:
    """A place outside gives the element at the edge."""
    indices = g.op(ops.Relu(), g.cast(places, np.int64))
    return g.op(ops.Gather(axis), x, g.binary(ops.Minimum(), indices, x.shape[axis] - 1))


def _cubic(g: Writer, x: Operand, axis: int, positions: Operand, how: Filter) -> Operand:
    """`Filter.taps`, as nodes, and the sum that they weigh."""
    assert how.a is not None
    near, far = cubic_pieces(how.a)
    below, taps = g.op(ops.Floor(), positions), []
    for offset, piece in (-1, far), (0, near), (1, near), (2, far):
        places = g.add(below, offset)
        weights = polynomial_at(g, piece, g.op(ops.Abs(), g.sub(places, positions)))
        if how.exclude_outside:
            weights = g.where(g.less(places, g.constant(x.shape[axis], np.float32)), weights, 0)
            weights = g.where(g.less(places, 0), 0, weights)
        taps.append((places, weights))
    total = reduce(g.add, (weights for _, weights in taps))
    terms = (
        g.mul(
            _picked(g, x, axis, places),
            g.along(g.cast(g.div(weights, total), x.dtype), axis, x.rank),
        )
        for places, weights in taps
    )
    return reduce(g.add, terms)
