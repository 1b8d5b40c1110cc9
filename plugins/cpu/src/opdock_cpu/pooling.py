"""Pooling, down the height and then along the width."""

from typing import Any

import numpy as np

from opdock import Node, ops
from opdock_cpu.formulas import Array, clip, extremes, on_real, on_stored
from opdock_cpu.windows import taps


@on_real("AveragePool2D", exact=True)
def average_pool(node: Node[ops.AveragePool2D], x: Array) -> Array:
    counts = _pool(node, np.ones((1, *x.shape[1:3], 1)), np.add, 0)
    return np.asarray(_pool(node, x.astype(np.float64), np.add, 0) / np.maximum(counts, 1))


@on_stored("MaxPool2D")
def max_pool(node: Node[ops.MaxPool2D], x: Array) -> Array:
    pooled = _pool(node, x, np.maximum, extremes(x.dtype)[0])
    return clip(pooled, *node.attrs.activation.stored_bounds(node.outputs[0]))


def _pool(node: Node[Any], x: Array, combine: np.ufunc, start: float) -> Array:
    for axis, count in enumerate(node.outputs[0].shape[1:3]):
        lines = x.swapaxes(0, 1 + axis)
        pooled = np.full((count, *lines.shape[1:]), start, x.dtype)
        for tap in taps(node.attrs, axis, node.attrs.window[axis], len(lines), count):
            combine(pooled[tap.windows], lines[tap.covers], out=pooled[tap.windows])
        x = pooled.swapaxes(0, 1 + axis)
    return x
