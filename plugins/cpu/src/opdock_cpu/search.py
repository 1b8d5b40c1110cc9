"""Operators that find elements."""

from typing import Any

import numpy as np

from opdock import Node, ops
from opdock_cpu.formulas import Array, on_stored
from opdock_cpu.suppression import suppress


@on_stored("ArgMax", "ArgMin")
def arg_extreme(node: Node[ops.ArgMax | ops.ArgMin], x: Array) -> Any:
    axis, is_max = node.attrs.axis, node.op == "ArgMax"
    searched = np.flip(x, axis) if node.attrs.last else x
    if x.dtype.kind == "f":
        is_passed = np.isnan(searched) & ~np.isnan(searched.take([0], axis))
        searched = np.where(is_passed, -np.inf if is_max else np.inf, searched)
    found = (np.argmax if is_max else np.argmin)(searched, axis, keepdims=True)
    return x.shape[axis] - 1 - found if node.attrs.last else found


@on_stored("TopK")
def top_k(node: Node[ops.TopK], x: Array) -> tuple[Array, Array]:
    axis = node.attrs.axis

    def ascending(values: Array) -> Any:
        is_ranked_by_nan = node.attrs.nan_is_least and values.dtype.kind == "f"
        return np.lexsort((values, ~np.isnan(values)) if is_ranked_by_nan else (values,), axis)

    if node.attrs.largest:  # sorting backwards keeps equals in order without negating anything
        order = x.shape[axis] - 1 - np.flip(ascending(np.flip(x, axis)), axis)
    else:
        order = ascending(x)
    indices = order.take(np.arange(node.attrs.k), axis)
    return np.take_along_axis(x, indices, axis), indices


@on_stored("NonZero")
def non_zero(node: Node[ops.NonZero], x: Array) -> tuple[Array, int]:
    found = np.argwhere(x)
    return _filled_up(found, x.size), len(found)


@on_stored("Unique")
def unique(node: Node[ops.Unique], x: Array) -> tuple[Array, Array, Array, int]:
    _, firsts, which, counts = np.unique(
        x, return_index=True, return_inverse=True, return_counts=True, axis=0
    )
    order = np.arange(len(firsts)) if node.attrs.sort else np.argsort(firsts)
    which = np.argsort(order)[which.reshape(-1)]
    return _filled_up(firsts[order], len(x)), which, _filled_up(counts[order], len(x)), len(order)


@on_stored("NonMaxSuppression")
def non_max_suppression(
    node: Node[ops.NonMaxSuppression], boxes: Array, scores: Array
) -> tuple[Array, Array, int]:
    picks, picked_scores = suppress(node.attrs, boxes, scores)
    most = node.attrs.most
    return _filled_up(picks, most), _filled_up(picked_scores, most), len(picks)


def _filled_up(rows: Array, count: int) -> Array:
    return np.concatenate([rows, np.zeros((count - len(rows), *rows.shape[1:]), rows.dtype)])
