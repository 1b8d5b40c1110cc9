"""StableHLO's gather, scatter and windowed reduction. Its simpler operators are with their kin."""

import math
from collections.abc import Sequence
from functools import partial, reduce

import numpy as np

from opdock import ops
from opdock.errors import UnsupportedError
from opdock.formats.tflite.lowering.padding import padded_and_dilated
from opdock.formats.tflite.lowering.table import builtin
from opdock.formats.tflite.lowering.writer import TfliteWriter
from opdock.ir import Operand
from opdock.ir.layout import inverse
from opdock.ops.checks import require
from opdock.ops.indexing import Combine
from opdock.ops.window import extent

# By the name of a body's operator, without StableHLO's prefix, or of a `ReduceWindowFunction`.
_COMBINES: dict[str, Combine] = {
    "ADD": "add",
    **dict.fromkeys(("MUL", "MULTIPLY"), "mul"),
    "MAXIMUM": "max",
    "MINIMUM": "min",
}
_COMBINES_OF_BOOLS: dict[str, Combine] = {
    **dict.fromkeys(("ADD", "MAXIMUM", "OR", "LOGICAL_OR", "ANY"), "max"),
    **dict.fromkeys(("MUL", "MULTIPLY", "MINIMUM", "AND", "LOGICAL_AND", "ALL"), "min"),
}
_FUNCTIONS = {"add": ops.Add(), "mul": ops.Mul(), "max": ops.Maximum(), "min": ops.Minimum()}


def _combine_named(name: str, x: Operand) -> Combine:
    combines = _COMBINES_OF_BOOLS if x.dtype.kind == "b" else _COMBINES
    combine = combines.get(name.removeprefix("STABLEHLO_"))
    if combine is None:
        raise UnsupportedError(f"combining {x.dtype} values by {name} is not supported")
    return combine


def _combine_of(g: TfliteWriter, index: int, x: Operand) -> Combine:
    """What a subgraph makes of an old value and a new one. It must be one operator, or none."""
    require(0 <= index < len(g.subgraphs), f"there is no subgraph {index}")
    body = g.subgraphs[index]
    if not body.operations and len(body.inputs) == 2 and body.outputs == body.inputs[1:]:
        return "replace"
    if len(body.operations) == 1 and len(body.inputs) == 2:
        (only,) = body.operations
        is_activated = getattr(only.options, "fused_activation_function", "NONE") != "NONE"
        is_whole = set(only.inputs) == set(body.inputs) and only.outputs == body.outputs
        if is_whole and not (only.is_custom or only.unknown or is_activated):
            return _combine_named(only.op, x)
    raise UnsupportedError(f"subgraph {index} does more than apply one operator to its two inputs")


def _others(rank: int, axes: Sequence[int]) -> list[int]:
    """The axes that are not among these, which must be distinct and within the rank."""
    others = [axis for axis in range(rank) if axis not in axes]
    require(len(axes) + len(others) == rank, f"the axes {list(axes)} do not fit the rank {rank}")
    return others


def _starts(
    g: TfliteWriter, indices: Operand, vector_axis: int, axes: Sequence[int]
) -> tuple[tuple[int, ...], dict[int, Operand]]:
    """The shape of the batch of windows, and where each starts along each of `axes`."""
    require(indices.dtype.kind in "iu", f"indices must be integers, not {indices}")
    require(0 <= vector_axis <= indices.rank, f"{indices} has no axis {vector_axis}")
    indices = g.cast(indices, np.int64)
    if vector_axis == indices.rank:
        indices = g.unsqueeze(indices, -1)
    require(indices.shape[vector_axis] == len(axes), f"{indices} does not address the axes {axes}")
    batch = indices.shape[:vector_axis] + indices.shape[vector_axis + 1 :]
    return batch, {axis: g.pick(indices, vector_axis, n) for n, axis in enumerate(axes)}


def _places(g: TfliteWriter, starts: Sequence[Operand], window: Sequence[int]) -> list[Operand]:
    """For each axis of a window, its elements' coordinates, which broadcast to batch + window."""
    places = []
    for axis, (start, size) in enumerate(zip(starts, window, strict=True)):
        spread = g.reshape(start, start.shape + (1,) * len(window))
        places.append(g.add(spread, g.positions(size, axis, len(window))))
    return places


def _rows(
    g: TfliteWriter, places: Sequence[Operand], sizes: Sequence[int], shape: Sequence[int]
) -> Operand:
    """Coordinates as positions along one axis, into which axes of those sizes are merged."""
    rows = places[0] if places else g.constant(0, np.int64)
    for place, size in zip(places[1:], sizes[1:], strict=True):
        rows = g.add(g.mul(rows, size), place)
    return g.expand(rows, shape)


def _merged(g: TfliteWriter, x: Operand, axes: Sequence[int]) -> Operand:
    """`x` with those axes merged into its first."""
    x = g.transpose(x, (*axes, *_others(x.rank, axes)))
    return g.reshape(x, (math.prod(x.shape[: len(axes)]), *x.shape[len(axes) :]))


@builtin("STABLEHLO_GATHER", "StablehloGatherOptions")
def gather(g: TfliteWriter, x: Operand, indices: Operand) -> Operand:
    """Takes a window at each start. One that would reach outside is moved back in."""
    options = g.options
    sizes, addressed = options.slice_sizes.tolist(), options.start_index_map.tolist()
    fits = len(sizes) == x.rank and all(0 <= n <= m for n, m in zip(sizes, x.shape, strict=True))
    require(fits, f"a window of {sizes} does not fit {x}")
    rest = _others(x.rank, addressed)
    batch, starts = _starts(g, indices, options.index_vector_dim, addressed)
    clamped = [
        g.binary(ops.Minimum(), g.op(ops.Relu(), start), x.shape[axis] - sizes[axis])
        for axis, start in starts.items()
    ]
    window = [sizes[axis] for axis in addressed]
    lengths = [x.shape[axis] for axis in addressed]
    rows = _rows(g, _places(g, clamped, window), lengths, (*batch, *window))
    table = _merged(g, g.slice(x, {axis: range(sizes[axis]) for axis in rest}), addressed)
    taken = g.op(ops.Gather(), table, rows)

    # The window's axes go back into the order of `x`, and then to their places among the batch's.
    count = len(batch)
    in_order = [count + axis for axis in inverse((*addressed, *rest))]
    taken = g.transpose(taken, (*range(count), *in_order))
    collapsed = options.collapsed_slice_dims.tolist()
    offsets = options.offset_dims.tolist()
    require(len(offsets) == len(_others(x.rank, collapsed)), f"the axes {offsets} do not fit {x}")
    taken = g.squeeze(taken, *(count + axis for axis in collapsed))
    return g.transpose(taken, inverse((*_others(taken.rank, offsets), *offsets)))


@builtin("STABLEHLO_SCATTER", "StablehloScatterOptions")
def scatter(g: TfliteWriter, x: Operand, indices: Operand, updates: Operand) -> Operand:
    """Combines a window of updates into `x` at each start. Those that fall outside are dropped."""
    options = g.options
    combine = _combine_of(g, options.update_computation_subgraph_index, x)
    indexed = options.scatter_dims_to_operand_dims.tolist()
    unindexed = _others(x.rank, indexed)
    batch, starts = _starts(g, indices, options.index_vector_dim, indexed)

    # The updates become [batch, a window with every axis of `x`].
    window_axes, count = options.update_window_dims.tolist(), len(batch)
    updates = g.transpose(g.plain(updates), _others(updates.rank, window_axes) + window_axes)
    spanned = _others(x.rank, options.inserted_window_dims.tolist())
    fits = len(window_axes) == len(spanned) and updates.rank == count + len(spanned)
    require(fits and updates.shape[:count] == batch, f"the updates do not fit {indices} and {x}")
    spans = dict(zip(spanned, updates.shape[count:], strict=True))
    sizes = [spans.get(axis, 1) for axis in range(x.rank)]
    updates = g.reshape(updates, (*batch, *sizes))

    # Axes that the window covers whole are moved as slices, and the others element by element.
    addressed = indexed + [axis for axis in unindexed if sizes[axis] != x.shape[axis]]
    order = addressed + _others(x.rank, addressed)
    window, lengths = ([shape[axis] for axis in addressed] for shape in (sizes, x.shape))
    origin = g.constant(0, np.int64)
    places = _places(g, [starts.get(axis, origin) for axis in addressed], window)
    rows, outside = _rows(g, places, lengths, (*batch, *window)), math.prod(lengths)
    for place, length in zip(places, lengths, strict=True):
        is_inside = g.op(ops.And(), g.less(-1, place), g.less(place, length))
        rows = g.where(is_inside, rows, outside)

    table = g.pad(_merged(g, g.plain(x), addressed), {0: (0, 1)})  # a row for what falls outside
    updates = g.transpose(updates, (*range(count), *(count + axis for axis in order)))
    table = g.op(ops.ScatterNd(combine), table, g.unsqueeze(rows, -1), updates)
    result = g.reshape(g.slice(table, {0: range(outside)}), (x.shape[axis] for axis in order))
    return g.transpose(result, inverse(tuple(order)))


@builtin("STABLEHLO_REDUCE_WINDOW", "StablehloReduceWindowOptions")
def stablehlo_reduce_window(g: TfliteWriter, x: Operand, first: Operand) -> Operand:
    """An option that is left out changes nothing."""
    options, ones = g.options, [1] * x.rank
    combine = _combine_of(g, options.body_subgraph_index, x)
    pads = options.padding.tolist() or [0, 0] * x.rank
    gaps = [step - 1 for step in options.base_dilations.tolist() or ones]
    x = padded_and_dilated(g, x, first, pads[::2], pads[1::2], gaps)
    steps = options.window_strides.tolist() or ones, options.window_dilations.tolist() or ones
    return _reduced_windows(g, combine, x, first, options.window_dimensions.tolist(), *steps)


@builtin("REDUCE_WINDOW", "ReduceWindowOptions")
def reduce_window(
    g: TfliteWriter, x: Operand, first: Operand, window: Operand, strides: Operand, gaps: Operand
) -> Operand:
    combine = _combine_named(g.options.reduce_function, x)
    return _reduced_windows(g, combine, x, first, *map(g.integers, (window, strides, gaps)))


def _reduced_windows(
    g: TfliteWriter, combine: Combine, x: Operand, first: Operand, *geometry: list[int]
) -> Operand:
    """`geometry` is the window's sizes, strides and dilations. Each result starts from `first`."""
    if combine == "replace":
        raise UnsupportedError("a reduction that keeps only the last value is not supported")
    fits = all(len(sizes) == x.rank and min(sizes, default=1) > 0 for sizes in geometry)
    require(fits, f"the window, strides and dilations {list(geometry)} do not fit {x}")
    function, x = partial(g.op, _FUNCTIONS[combine]), g.plain(x)
    for axis, (taps, stride, dilation) in enumerate(zip(*geometry, strict=True)):
        starts = range(0, x.shape[axis] - extent(taps, dilation) + 1, stride)
        if not starts:
            x = g.slice(x, {axis: range(0)})
            continue
        # A running sum is written as a window as long as its axis. So `x` is doubled up to hold
        # the reductions of 1, 2, 4... taps, and a window is one of those for each bit of `taps`.
        parts, offset = [], 0
        for bit in range(taps.bit_length()):
            if bit:
                shift, size = dilation << (bit - 1), x.shape[axis]
                halves = range(size - shift), range(shift, size)
                x = function(*(g.slice(x, {axis: half}) for half in halves))
            if taps >> bit & 1:
                parts.append(g.slice(x, {axis: range(offset, offset + starts.stop, stride)}))
                offset += dilation << bit
        x = reduce(function, parts)
    return function(g.plain(g.reshape(first, ())), x)
