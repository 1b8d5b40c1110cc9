"""Gathers, scatters and segments. In this format a negative index is out of range."""

import math
import operator

import numpy as np

from opdock import ops
from opdock.formats.lookup import looked_up
from opdock.formats.tflite.lowering.table import Lower, builtin
from opdock.formats.tflite.lowering.writer import TfliteWriter
from opdock.ir import Operand
from opdock.ir.layout import inverse
from opdock.ir.sizes import same, span, symbols_in
from opdock.ops.checks import checked_axis, require, require_rank
from opdock.ops.indexing import Combine

_TAKE_ROWS = ops.Gather(from_end=False)
_ADD_INTO = ops.ScatterNd("add", from_end=False)


def as_indices(g: TfliteWriter, x: Operand) -> Operand:
    require(x.dtype.kind in "iu", f"indices must be integers, not {x}")
    return g.cast(x, np.int64 if x.dtype.itemsize == 8 else np.int32)


@builtin("GATHER", "GatherOptions")
def gather(g: TfliteWriter, x: Operand, indices: Operand) -> Operand:
    batch_axes = g.options.batch_dims
    batch_axes += indices.rank if batch_axes < 0 else 0
    attrs = ops.Gather(g.options.axis, batch_axes, from_end=False)
    return g.op(attrs, x, as_indices(g, indices))


@builtin("GATHER_ND")
def gather_nd(g: TfliteWriter, x: Operand, indices: Operand) -> Operand:
    return g.op(ops.GatherNd(from_end=False), x, as_indices(g, indices))


@builtin("EMBEDDING_LOOKUP")
def embedding_lookup(g: TfliteWriter, ids: Operand, table: Operand) -> Operand:
    """Only the rows that are looked up are dequantized: a table can be most of a model."""
    ids = as_indices(g, ids)
    if g.output.dtype.kind == "f":
        with g.builder.unnumbered():
            table = g.hybrid_weights(table)
    quantization = table.quantization
    if quantization is None or g.output.dtype == table.dtype:
        return g.cast(g.op(_TAKE_ROWS, g.plain(table), ids), g.output.dtype)
    if quantization.axis is None:
        return g.stored(g.dequantized(g.op(_TAKE_ROWS, table, ids)))
    require(quantization.axis == 0, "the table's scales must run along its rows")

    def of_rows(values: object) -> Operand:
        column = np.reshape(np.asarray(values, np.float32), (-1,) + (1,) * (table.rank - 1))
        return g.op(_TAKE_ROWS, g.constant(column), ids)

    rows = g.cast(g.op(_TAKE_ROWS, g.plain(table), ids), np.float32)
    if quantization.zero_points.any():
        rows = g.sub(rows, of_rows(quantization.zero_points))
    return g.stored(g.mul(rows, of_rows(quantization.scales)))


@builtin("EMBEDDING_LOOKUP_SPARSE", "EmbeddingLookupSparseOptions")
def embedding_lookup_sparse(
    g: TfliteWriter,
    ids: Operand,
    indices: Operand,
    shape: Operand,
    weights: Operand,
    table: Operand,
) -> Operand:
    """Combines the weighted rows whose `indices` differ only in the last place."""
    require_rank(indices, 2, "indices")
    buckets = g.integers(shape)[:-1]
    require(indices.shape[1] == len(buckets) + 1, f"the indices {indices} do not fit {shape}")
    places = g.slice(as_indices(g, indices), {1: range(len(buckets))})
    weights = g.reshape(weights, (ids.size,) + (1,) * (table.rank - 1))

    def total(terms: Operand) -> Operand:
        zeros = g.full_view((*buckets, *terms.shape[1:]), 0, terms.dtype)
        return g.op(_ADD_INTO, zeros, places, terms)

    rows = g.op(_TAKE_ROWS, table, as_indices(g, ids))
    sums = total(g.mul(rows, weights))
    combiner = g.options.combiner
    if combiner == "SUM":
        return sums
    if combiner == "MEAN":
        divisor = total(weights)
    else:
        divisor = g.op(ops.Sqrt(), total(g.mul(weights, weights)))
    is_empty = g.equal(divisor, 0)
    return g.where(is_empty, sums, g.div(sums, divisor))


@builtin("HASHTABLE_LOOKUP")
def hashtable_lookup(
    g: TfliteWriter, wanted: Operand, keys: Operand, values: Operand
) -> list[Operand]:
    """The rows of `values` whose keys are wanted, or zeros; and which were found."""
    require(values.shape[:1] == keys.shape, f"the keys {keys} do not fit the values {values}")
    matches = g.equal(g.unsqueeze(wanted, -1), keys)
    matches = g.cast(matches, np.uint8)
    found = g.reshape(g.op(ops.ReduceMax((1,)), matches), wanted.shape)
    places = g.reshape(g.op(ops.ArgMax(1), matches), wanted.shape)
    rows = g.plain(g.op(_TAKE_ROWS, values, places))
    mask = g.reshape(g.cast(found, bool), wanted.shape + (1,) * (rows.rank - 1))
    return [g.where(mask, rows, 0), found]


@builtin("HASHTABLE_FIND")
def hashtable_find(g: TfliteWriter, table: Operand, wanted: Operand, default: Operand) -> Operand:
    keys, values = g.values(table)
    return looked_up(g, wanted, keys, values, g.number(default))


@builtin("HASHTABLE_SIZE")
def hashtable_size(g: TfliteWriter, table: Operand) -> Operand:
    keys, _ = g.values(table)
    return g.constant([np.unique(keys).size], np.int64)


@builtin("SCATTER_ND")
def scatter_nd(g: TfliteWriter, indices: Operand, updates: Operand, shape: Operand) -> Operand:
    zeros = g.full_view(g.integers(shape), 0, updates.dtype)
    return g.op(_ADD_INTO, zeros, as_indices(g, indices), g.plain(updates))


@builtin("SPARSE_TO_DENSE")
def sparse_to_dense(
    g: TfliteWriter, indices: Operand, shape: Operand, values: Operand, default: Operand
) -> Operand:
    if indices.rank < 2:
        indices = g.reshape(indices, (indices.size, 1))
    default = g.plain(g.reshape(default, ()))
    dense = g.expand(default, g.integers(shape))
    values = g.expand(g.plain(values), indices.shape[:1])
    return g.op(ops.ScatterNd(from_end=False), dense, as_indices(g, indices), values)


@builtin("DYNAMIC_UPDATE_SLICE")
def dynamic_update_slice(g: TfliteWriter, x: Operand, update: Operand, start: Operand) -> Operand:
    """A scatter, so that a start that changes on every run needs no new plan."""
    fits = update.rank == x.rank == start.size and all(map(operator.le, update.shape, x.shape))
    require(fits, f"{update} at {start} does not fit in {x}")
    # Axes that the update spans to the end are moved as whole slices.
    cut = [axis for axis in range(x.rank) if not same(update.shape[axis], x.shape[axis])]
    if not cut:
        return update
    addressed = update.shape[: cut[-1] + 1]
    count = len(addressed)
    start = g.slice(as_indices(g, g.reshape(start, (x.rank,))), {0: range(count)})
    latest = g.constant([*map(operator.sub, x.shape, addressed)], start.dtype)
    places = g.op(ops.Minimum(), g.op(ops.Relu(), start), latest)
    places = g.reshape(places, (1,) * count + (count,))
    if symbols_in(addressed):
        along = (g.positions(size, axis, count, start.dtype) for axis, size in enumerate(addressed))
        places = g.add(g.stack([g.expand(one, addressed) for one in along], -1), places)
    elif math.prod(addressed) != 1:
        g.reserve((*addressed, count), start.dtype)
        offsets = np.moveaxis(np.indices(addressed, start.dtype), 0, -1)
        places = g.add(g.constant(offsets), places)
    return g.op(ops.ScatterNd(), x, places, g.relabelled(update, x.quantization))


@builtin("REVERSE_SEQUENCE", "ReverseSequenceOptions")
def reverse_sequence(g: TfliteWriter, x: Operand, lengths: Operand) -> Operand:
    time, batch = (checked_axis(n, x.rank) for n in (g.options.seq_dim, g.options.batch_dim))
    require(lengths.shape == (x.shape[batch],), f"the lengths {lengths} do not fit {x}")
    order = (batch, time, *(axis for axis in range(x.rank) if axis not in (batch, time)))
    lengths = g.unsqueeze(as_indices(g, lengths), 1)
    steps = g.positions(x.shape[time], dtype=lengths.dtype)
    mirrored = g.sub(g.sub(lengths, 1), steps)
    sources = g.where(g.less(steps, lengths), mirrored, steps)
    turned = g.op(ops.Gather(1, batch_axes=1), g.transpose(x, order), sources)
    return g.transpose(turned, inverse(order))


def _segments(g: TfliteWriter, x: Operand, ids: Operand, count: int, combine: Combine) -> Operand:
    """Negative ids are dropped: they go to a first segment, which is cut off."""
    require(x.shape[: ids.rank] == ids.shape and count >= 0, f"the ids {ids} do not fit {x}")
    bounds = np.finfo(x.dtype) if x.dtype.kind == "f" else np.iinfo(x.dtype)
    start = {"add": 0, "mul": 1, "max": bounds.min, "min": bounds.max}[combine]
    rest = x.shape[ids.rank :]
    ids = g.reshape(g.cast(as_indices(g, ids), np.int64), (ids.size, 1))
    places = g.op(ops.Add(ops.Activation(0)), ids, g.constant(1, ids.dtype))
    rows = g.reshape(x, (math.prod(x.shape[: x.rank - len(rest)]), *rest))
    empty = g.full_view((count + 1, *rest), start, x.dtype)
    return g.slice(g.op(ops.ScatterNd(combine), empty, places, rows), {0: span(1, count)})


@builtin("SEGMENT_SUM")
def segment_sum(g: TfliteWriter, x: Operand, ids: Operand) -> Operand:
    last = g.integer(g.op(ops.ReduceMax((0,)), ids)) if ids.size else -1
    return _segments(g, x, ids, last + 1, "add")


def _unsorted_segments(combine: Combine) -> Lower:
    return lambda g, x, ids, count: _segments(g, x, ids, g.integer(count), combine)


builtin("UNSORTED_SEGMENT_SUM")(_unsorted_segments("add"))
builtin("UNSORTED_SEGMENT_PROD")(_unsorted_segments("mul"))
builtin("UNSORTED_SEGMENT_MAX")(_unsorted_segments("max"))
builtin("UNSORTED_SEGMENT_MIN")(_unsorted_segments("min"))
