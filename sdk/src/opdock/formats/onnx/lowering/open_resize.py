"""The usual kinds of Resize, written so that one plan serves every size of an image."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from opdock import ops
from opdock.formats.onnx.lowering.image_resize import as_image_resize
from opdock.formats.onnx.lowering.sampling import Coordinates, Filter, Rounding, Stretch
from opdock.formats.onnx.lowering.window import as_image
from opdock.formats.writer import Writer
from opdock.ir import Operand
from opdock.ir.sizes import symbols_in, unrecorded

_EXACT_IN_FLOAT32 = 1 << 24
_LARGEST_SIMPLE_NUMERATOR = 1 << 12
_LEAST_SIZE_CHECKED = 4096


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
    is_plain = not isinstance(how, Filter) or (how.a is None and not how.antialias)
    if not (is_usual and is_plain and x.rank in (3, 4) and target.shape == (len(axes),)):
        return None
    if isinstance(how, Filter) and x.dtype.kind != "f":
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
    if not all(size > 0 for size in x.shape[2:]) or not all(count > 1 for count in shape[2:]):
        return None
    return _resized(g, x, (*x.shape[:2], *shape[2:]), scales, coordinates, how)


def _scaled(g: Writer, size: int, scale: Fraction) -> int:
    """The whole part of a product in float32. Where that may round, as for a third, a run tells."""
    if scale.numerator < _LARGEST_SIMPLE_NUMERATOR and size * scale.numerator <= _EXACT_IN_FLOAT32:
        return size * scale.numerator // scale.denominator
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
    if isinstance(how, Filter):
        return None
    for axis in spatial:
        nearest = _nearest(g, x.shape[axis], shape[axis], scales.get(axis), coordinates, how)
        x = g.op(ops.Gather(axis), x, nearest)
    return x


def _whole_ratio(count: int, size: int) -> int | None:
    with unrecorded():
        times = int(count // size)
    return times if times and count == times * size else None


def _nearest(
    g: Writer,
    size: int,
    count: int,
    scale: Fraction | None,
    coordinates: Coordinates,
    how: Rounding,
) -> Operand:
    """`Stretch.nearest`, as nodes."""
    real = np.float32
    ratio = float(scale) if scale else g.div(g.constant(count, real), g.constant(size, real))
    indices = g.positions(count, dtype=real)
    if coordinates == "asymmetric":
        positions = g.div(indices, ratio)
    else:
        positions = g.sub(g.div(g.add(indices, 0.5), ratio), 0.5)
    offset = {"round_prefer_ceil": 0.5, "round_prefer_floor": -0.5}.get(how, 0.0)
    direction = ops.Floor() if how in ("floor", "round_prefer_ceil") else ops.Ceil()
    nearest = g.cast(g.op(direction, g.add(g.cast(positions, np.float64), offset)), np.int64)
    return g.binary(ops.Minimum(), g.op(ops.Relu(), nearest), size - 1)
