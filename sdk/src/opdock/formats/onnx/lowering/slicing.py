"""Operators that cut or extend axes."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np

from opdock import ops
from opdock.formats.onnx.lowering.table import lowers
from opdock.formats.onnx.lowering.writer import OnnxWriter
from opdock.formats.writer import Writer
from opdock.ir import Operand
from opdock.ir.sizes import greatest, least, sliced, span
from opdock.ops.checks import checked_axis, none_negative, require
from opdock.ops.window import Pair


def _distinct_axes(g: Writer, axes: Operand | None, count: int, rank: int) -> list[int]:
    listed = [checked_axis(axis, rank) for axis in (g.integers(axes) if axes else range(count))]
    require(len(set(listed)) == len(listed) == count, f"{listed} are not {count} distinct axes")
    return listed


@lowers("Slice")
def slice_(
    g: Writer,
    x: Operand,
    starts: Operand,
    ends: Operand,
    axes: Operand | None = None,
    steps: Operand | None = None,
) -> Operand:
    listed = _distinct_axes(g, axes, starts.size, x.rank)
    strides = g.integers(steps) if steps else [1] * starts.size
    require(starts.size == ends.size == len(strides), "starts, ends and steps differ in length")
    require(all(strides), "a step is zero")
    taken = {}
    for axis, start, end, step in zip(
        listed, g.integers(starts), g.integers(ends), strides, strict=True
    ):
        size = x.shape[axis]
        # Going backwards from before the first element, ONNX takes that one and Python none.
        taken[axis] = sliced(size, greatest(start, -size) if step < 0 else start, end, step)
    return g.slice(x, taken)


def parts_of(g: Writer, x: Operand, axis: int, sizes: Sequence[int]) -> list[Operand]:
    size = x.shape[checked_axis(axis, x.rank)]
    fits = none_negative(sizes) and sum(sizes) == size
    require(fits, f"axis {axis} of {x} does not split into {list(sizes)}")
    return g.split(x, axis, sizes)


@lowers("Split")
def split_(
    g: OnnxWriter,
    x: Operand,
    split: Operand | None = None,
    *,
    axis: int = 0,
    num_outputs: int | None = None,
) -> list[Operand]:
    count, size = len(g.wanted), x.shape[checked_axis(axis, x.rank)]
    if split and split.size:
        sizes = g.integers(split)
    elif num_outputs is None:
        sizes = [size // count] * count
    else:
        step = -(-size // count)
        sizes = [least(greatest(size - part * step, 0), step) for part in range(count)]
    require(len(sizes) == count == (num_outputs or count), "its parts and outputs differ in number")
    return parts_of(g, x, axis, sizes)


@lowers("Pad")
def pad(
    g: Writer,
    x: Operand,
    pads: Operand,
    value: Operand | None = None,
    axes: Operand | None = None,
    *,
    mode: Literal["constant", "reflect", "edge", "wrap"] = "constant",
) -> Operand:
    amounts = g.integers(pads)
    count = axes.size if axes else x.rank
    require(len(amounts) == 2 * count, f"{len(amounts)} pads do not fit {count} axes")
    grown, cut = {}, {}
    for position, axis in enumerate(_distinct_axes(g, axes, count, x.rank)):
        before, after = amounts[position], amounts[count + position]
        grown[axis] = greatest(before, 0), greatest(after, 0)
        cut[axis] = greatest(-before, 0), greatest(-after, 0)
    if mode == "constant":  # a negative pad may crop the fill of the other end
        return _cropped(g, _filled(g, x, grown, value), cut)
    pairs = tuple(grown.get(axis, (0, 0)) for axis in range(x.rank))
    return g.op(ops.Pad(pairs, mode), _cropped(g, x, cut))


def _cropped(g: Writer, x: Operand, cut: Mapping[int, Pair]) -> Operand:
    fits = all(sum(pair) <= x.shape[axis] for axis, pair in cut.items())
    require(fits, f"the pads crop more than the whole of {x}")
    return g.slice(x, {at: span(cut[at][0], x.shape[at] - sum(cut[at])) for at in cut})


def _filled(g: Writer, x: Operand, pads: Mapping[int, Pair], value: Operand | None) -> Operand:
    if value is None or not value.size:
        return g.pad(x, pads)
    if value.data is not None:
        return g.pad(x, pads, g.number(value))
    # A fill that is computed would otherwise need a plan for each of its values.
    is_inside = g.pad(g.full(x.shape, True, np.bool_), pads)
    return g.where(is_inside, g.pad(x, pads), g.reshape(value, ()))


@lowers("Trilu")
def trilu(g: Writer, x: Operand, k: Operand | None = None, *, upper: int = 1) -> Operand:
    require(x.rank >= 2, f"{x} holds no matrix")
    rows, columns = x.shape[-2:]
    diagonal = g.sub(g.positions(columns, 1, 2), g.positions(rows, 0, 2))
    kept = ops.GreaterEqual() if upper else ops.LessEqual()
    return g.where(g.binary(kept, diagonal, g.reshape(k, ()) if k else 0), x, 0)
