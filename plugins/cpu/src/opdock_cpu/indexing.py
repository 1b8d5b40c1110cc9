"""Gathers and scatters."""

import math
from typing import Any

import numpy as np

from opdock import InputError, Node, ops
from opdock_cpu.formulas import Array, on_stored

_COMBINE: dict[str, np.ufunc] = {
    "add": np.add,
    "mul": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
}


@on_stored("Gather")
def gather(node: Node[ops.Gather], x: Array, indices: Array) -> Array:
    axis, batch_axes = node.attrs.axis, node.attrs.batch_axes
    batch, size = math.prod(x.shape[:batch_axes]), x.shape[axis]
    rows = _checked(indices, size, node.attrs.from_end).reshape(batch, -1)
    blocks = x.reshape(batch, math.prod(x.shape[batch_axes:axis]), size, -1)
    taken = blocks[np.arange(batch)[:, None], :, rows].swapaxes(1, 2)
    return taken.reshape(node.outputs[0].shape)


@on_stored("PackedGather")
def packed_gather(
    node: Node[ops.PackedGather], table: Array, indices: Array, *terms: Array | None
) -> Array:
    rows = _checked(indices, len(table))
    own_terms = (x if x is None or x.ndim == 0 else x[rows] for x in terms)
    return node.attrs.dequantize(table[rows], *own_terms)


@on_stored("GatherNd")
def gather_nd(node: Node[ops.GatherNd], x: Array, indices: Array) -> Any:
    return x[_slice_index(x, indices, node.attrs.from_end, node.attrs.batch_axes)]


@on_stored("GatherElements")
def gather_elements(node: Node[ops.GatherElements], x: Array, indices: Array) -> Any:
    return x[_element_index(x, indices, node.attrs.axis)]


@on_stored("ScatterNd")
def scatter_nd(node: Node[ops.ScatterNd], x: Array, indices: Array, updates: Array) -> Array:
    if not indices.shape[-1]:  # every update addresses the whole of x
        whole = (np.zeros(indices.shape[:-1], np.intp),)
        return np.asarray(_scatter(x[None], whole, updates, node.attrs.combine)[0])
    return _scatter(x, _slice_index(x, indices, node.attrs.from_end), updates, node.attrs.combine)


@on_stored("ScatterElements")
def scatter_elements(
    node: Node[ops.ScatterElements], x: Array, indices: Array, updates: Array
) -> Array:
    return _scatter(x, _element_index(x, indices, node.attrs.axis), updates, node.attrs.combine)


def _scatter(x: Array, index: tuple[Array, ...], updates: Array, combine: str) -> Array:
    y = x.copy()
    if combine == "replace":
        y[index] = updates
    else:
        _COMBINE[combine].at(y, index, updates)
    return y


def _slice_index(
    x: Array, indices: Array, from_end: bool, batch_axes: int = 0
) -> tuple[Array, ...]:
    batch = np.indices(indices.shape[:-1], sparse=True)[:batch_axes]
    columns = zip(np.moveaxis(indices, -1, 0), x.shape[batch_axes:], strict=False)
    return (*batch, *(_checked(column, size, from_end) for column, size in columns))


def _element_index(x: Array, indices: Array, axis: int) -> tuple[Array, ...]:
    grid = np.indices(indices.shape, sparse=True)
    return (*grid[:axis], _checked(indices, x.shape[axis]), *grid[axis + 1 :])


def _checked(indices: Array, size: int, from_end: bool = True) -> Array:
    outside = np.extract((indices < (-size if from_end else 0)) | (indices >= size), indices)
    if outside.size:
        raise InputError(f"the index {outside[0]} is out of range for an axis of size {size}")
    return indices
