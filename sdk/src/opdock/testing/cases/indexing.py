"""Gathers and scatters. Some indices are out of range, which a kernel must refuse."""

from collections.abc import Sequence

import numpy as np

from opdock import ops
from opdock.ir import Array, Operand, Shape, resized
from opdock.testing.cases.catalog import cases_of
from opdock.testing.cases.sketch import Sketch
from opdock.testing.cases.values import ANY_TYPE, ANYTHING, NUMBERS, Values

_COUNT = 24
_RANKS = (1, 2, 3, 4, 4)
_REAL_TABLES = ((523, 384), (100_003, 2))
_COMBINED = Values(patterns=(), whole=(-3, 3))


def _indices(case: Sketch, shape: Shape, sizes: int | Array) -> Operand:
    """Indices below `sizes`, which is one size or one for each column."""
    kind = case.pick("indices", ("positive",) * 4 + ("negative",) * 3 + ("stray",))
    limits = np.broadcast_to(sizes, shape)
    indices = np.array(case.random.integers(-limits if kind == "negative" else 0, limits, shape))
    if kind == "stray" and indices.size:
        indices.flat[-1] = limits.flat[-1]
    dtype = case.pick("index type", (np.int32, np.int64))
    return case.given("indices", indices.astype(dtype), constant=case.flag("constant indices"))


def _rows(case: Sketch, shape: Shape, batch_axes: int) -> Operand:
    """Indices whose rows address slices of `shape`."""
    depth = min(case.pick("depth", (1, 2, 3)), len(shape) - batch_axes)
    outer = (*shape[:batch_axes], *case.pick("rows", ((1,), (4,), (2, 3), (0,))))
    return _indices(case, (*outer, depth), np.array(shape[batch_axes : batch_axes + depth]))


def _elements(case: Sketch, shape: Shape, axis: int) -> Operand:
    sizes = tuple(max(size - 1, 1) for size in shape) if case.flag("fewer indices") else shape
    return _indices(case, resized(sizes, axis, case.size("count")), shape[axis])


def _from_end(case: Sketch) -> bool:
    return not case.flag("no negative indices")


def _shape(case: Sketch) -> Shape:
    return tuple(min(size, 130) for size in case.shape(_RANKS, may_be_empty=False))


@cases_of("Gather", types=ANY_TYPE, count=_COUNT)
def gather(case: Sketch) -> Sequence[Operand]:
    if table := case.real_size(_REAL_TABLES):
        x = case.tensor("x", table, constant=case.flag("constant table"))
        rows = case.random.integers(0, table[0], (1, 300), np.int32)
        return case.add(ops.Gather(0), x, case.given("indices", rows))
    shape = _shape(case)
    axis = case.axis(len(shape))
    batch_axes = min(case.pick("batch axes", (0, 0, 1, 2)), axis)
    inner = case.pick("index shape", ((1,), (), (5,), (2, 3), (0,)))
    indices = _indices(case, (*shape[:batch_axes], *inner), shape[axis])
    is_table = indices.data is None and case.flag("constant table")
    x = case.tensor("x", shape, ANYTHING, constant=is_table)
    return case.add(ops.Gather(axis, batch_axes, _from_end(case)), x, indices)


@cases_of("GatherNd", types=ANY_TYPE, count=_COUNT)
def gather_nd(case: Sketch) -> Sequence[Operand]:
    shape = _shape(case)
    batch_axes = min(case.pick("batch axes", (0, 0, 1, 2)), len(shape) - 1)
    x = case.tensor("x", shape, ANYTHING)
    return case.add(ops.GatherNd(batch_axes, _from_end(case)), x, _rows(case, shape, batch_axes))


@cases_of("GatherElements", types=ANY_TYPE, count=_COUNT)
def gather_elements(case: Sketch) -> Sequence[Operand]:
    shape = _shape(case)
    axis = case.axis(len(shape))
    x = case.tensor("x", shape, ANYTHING)
    return case.add(ops.GatherElements(axis), x, _elements(case, shape, axis))


@cases_of("ScatterElements", "ScatterNd", types=NUMBERS, count=_COUNT)
def scatter(case: Sketch) -> Sequence[Operand]:
    shape = _shape(case)
    ways = ("replace", "max", "min", "add", "mul")
    options: dict[str, object] = {
        "combine": case.pick("combine", ways[: 3 if case.is_quantized else 5])
    }
    if case.op == "ScatterNd":
        options["from_end"] = _from_end(case)
        indices = _rows(case, shape, 0)
        updates_shape = (*indices.shape[:-1], *shape[indices.shape[-1] :])
    else:
        options["axis"] = axis = case.axis(len(shape))
        indices = _elements(case, shape, axis)
        updates_shape = indices.shape
    x = case.tensor("x", shape, _COMBINED)
    updates = case.tensor("updates", updates_shape, _COMBINED, quantization=x.quantization)
    return case.add(case.attrs(**options), x, indices, updates)
