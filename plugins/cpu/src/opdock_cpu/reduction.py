"""Reductions and running sums."""

import math
from typing import Any

import numpy as np

from opdock import Node, ops
from opdock_cpu.formulas import Array, extremes, on_real, on_stored


def _sum(x: Array, axes: tuple[int, ...]) -> Any:
    # NumPy sums pairwise only along the last axis; elsewhere float32 would drift.
    return x.sum(axes, np.float64 if x.dtype.kind == "f" else None, keepdims=True)


@on_real("Sum", exact=True)
def total(node: Node[ops.Sum], x: Array) -> Any:
    return _sum(x, node.attrs.axes)


@on_real("Mean", exact=True)
def mean(node: Node[ops.Mean], x: Array) -> Any:
    sums, count = _sum(x, node.attrs.axes), math.prod(x.shape[axis] for axis in node.attrs.axes)
    return (sums - np.fmod(sums, count)) // count if x.dtype.kind in "iu" else sums / count


@on_real("ReduceProd")
def product(node: Node[ops.ReduceProd], x: Array) -> Any:
    return x.prod(node.attrs.axes, keepdims=True)


@on_stored("ReduceMax")
def greatest(node: Node[ops.ReduceMax], x: Array) -> Any:
    return x.max(node.attrs.axes, keepdims=True, initial=extremes(x.dtype)[0])


@on_stored("ReduceMin")
def least(node: Node[ops.ReduceMin], x: Array) -> Any:
    return x.min(node.attrs.axes, keepdims=True, initial=extremes(x.dtype)[1])


@on_real("CumSum", "CumProd")
def running_total(node: Node[Any], x: Array) -> Array:
    attrs = node.attrs
    combine = np.add if node.op == "CumSum" else np.multiply
    direction = -1 if attrs.reverse else 1
    totals = combine.accumulate(x.swapaxes(0, attrs.axis)[::direction], 0, x.dtype)
    if attrs.exclusive:
        totals = np.concatenate([np.full_like(totals[:1], combine.identity), totals[:-1]])
    return np.swapaxes(totals[::direction], 0, attrs.axis)
