"""Gathers and scatters."""

from collections.abc import Callable
from typing import Literal, TypeAlias

import numpy as np

from opdock import ops
from opdock.formats.onnx.lowering.table import lowers
from opdock.formats.writer import Writer
from opdock.ir import Operand, Operator
from opdock.ops.checks import checked_axis, require
from opdock.ops.indexing import Combine

_Reduction: TypeAlias = Literal["none", "add", "mul", "max", "min", "mean"]


@lowers("Gather")
def gather(g: Writer, x: Operand, indices: Operand, *, axis: int = 0) -> Operand:
    if indices.data is not None and not indices.rank and x.data is None:
        size = x.shape[checked_axis(axis, x.rank)]
        if -size <= (index := g.integers(indices)[0]) < size:
            return g.pick(x, axis, index + size if index < 0 else index)
    return g.op(ops.Gather(axis), x, indices)


@lowers("GatherElements")
def gather_elements(g: Writer, x: Operand, indices: Operand, *, axis: int = 0) -> Operand:
    return g.op(ops.GatherElements(axis), x, indices)


@lowers("GatherND")
def gather_nd(g: Writer, x: Operand, indices: Operand, *, batch_dims: int = 0) -> Operand:
    return g.op(ops.GatherNd(batch_dims), x, indices)


def _scatter(
    g: Writer,
    attrs: Callable[[Combine], Operator],
    reduction: _Reduction,
    x: Operand,
    indices: Operand,
    updates: Operand,
) -> Operand:
    if reduction != "mean":
        return g.op(attrs("replace" if reduction == "none" else reduction), x, indices, updates)
    wide = {"f": np.float64, "u": np.uint64}.get(x.dtype.kind, np.int64)
    totals = g.op(attrs("add"), g.cast(x, wide), indices, g.cast(updates, wide))
    ones = [g.full(like.shape, 1, totals.dtype) for like in (x, updates)]
    counts = g.op(attrs("add"), ones[0], indices, ones[1])
    divide = ops.Div() if x.dtype.kind == "f" else ops.FloorDiv()
    return g.cast(g.op(divide, totals, counts), x.dtype)


@lowers("ScatterElements", "Scatter")
def scatter_elements(
    g: Writer, *inputs: Operand, axis: int = 0, reduction: _Reduction = "none"
) -> Operand:
    return _scatter(g, lambda combine: ops.ScatterElements(axis, combine), reduction, *inputs)


@lowers("ScatterND")
def scatter_nd(g: Writer, *inputs: Operand, reduction: _Reduction = "none") -> Operand:
    return _scatter(g, ops.ScatterNd, reduction, *inputs)


@lowers("TensorScatter")
def tensor_scatter(
    g: Writer,
    cache: Operand,
    update: Operand,
    starts: Operand | None = None,
    *,
    axis: int = -2,
    mode: Literal["linear", "circular"] = "linear",
) -> Operand:
    axis = checked_axis(axis, update.rank)
    require(axis > 0, "the sequence cannot run along the batch axis")
    rows = update.shape[: axis + 1]
    places = g.positions(rows[axis], axis, len(rows))
    if starts is not None:
        places = g.add(places, g.along(starts, 0, len(rows)))
    if mode == "circular":
        places = g.binary(ops.Mod(), places, cache.shape[axis])
    g.builder.renumber()
    places = g.expand(places, rows)
    with g.builder.unnumbered():
        outer = [g.expand(g.positions(rows[at], at, len(rows)), rows) for at in range(axis)]
        indices = g.stack([*outer, places], -1)
    return g.op(ops.ScatterNd(), cache, indices, update)


@lowers("ReverseSequence")
def reverse_sequence(
    g: Writer,
    x: Operand,
    lengths: Operand,
    *,
    batch_axis: Literal[0, 1] = 1,
    time_axis: Literal[0, 1] = 0,
) -> Operand:
    fits = batch_axis != time_axis and x.rank >= 2 and lengths.shape == (x.shape[batch_axis],)
    require(fits, f"the lengths {lengths} do not fit {x}")
    times = g.positions(x.shape[time_axis], time_axis, x.rank)
    ends = g.along(g.cast(lengths, np.int64), batch_axis, x.rank)
    sources = g.where(g.less(times, ends), g.sub(g.sub(ends, 1), times), times)
    with g.builder.unnumbered():  # the features of a step are gathered at once
        steps = g.move_axis(g.reshape(sources, x.shape[:2]), batch_axis, 0)
        y = g.op(ops.Gather(1, batch_axes=1), g.move_axis(x, batch_axis, 0), steps)
        return g.move_axis(y, 0, batch_axis)
