"""Convolutions, as one matrix product for each tap."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from opdock import Node, ops
from opdock_cpu.formulas import Array
from opdock_cpu.weighted import weighted
from opdock_cpu.windows import taps

_Index = tuple[slice, slice, slice]


@weighted("Conv2D")
def conv2d(node: Node[ops.Conv2D], x: Array, weights: Array) -> Array:
    y = np.zeros(node.outputs[0].shape, x.dtype)
    for tap, windows, covered in _taps(node, weights, image=x, windows=y):
        y[windows] += _mix_channels(x[covered], tap, node.attrs.groups)
    return y


@weighted("DepthwiseConv2D")
def depthwise_conv2d(node: Node[ops.DepthwiseConv2D], x: Array, weights: Array) -> Array:
    y = np.zeros(node.outputs[0].shape, x.dtype)
    if (multiplier := len(weights) // x.shape[3]) > 1:
        x = x.repeat(multiplier, axis=3)
    for tap, windows, covered in _taps(node, weights, image=x, windows=y):
        y[windows] += x[covered] * tap[:, 0]
    return y


@weighted("TransposeConv2D")
def transpose_conv2d(node: Node[ops.TransposeConv2D], x: Array, weights: Array) -> Array:
    y = np.zeros(node.outputs[0].shape, x.dtype)
    for tap, windows, covered in _taps(node, weights, image=y, windows=x):
        y[covered] += _mix_channels(x[windows], tap, node.attrs.groups)
    return y


def _taps(
    node: Node[Any], weights: Array, image: Array, windows: Array
) -> Iterator[tuple[Array, _Index, _Index]]:
    """Each tap's [outputs, inputs] weights, and the indices into `windows` and `image`."""
    rows, columns = (
        taps(
            node.attrs,
            axis,
            weights.shape[1 + axis],
            image.shape[1 + axis],
            windows.shape[1 + axis],
        )
        for axis in range(2)
    )
    batch = slice(None)
    for row, column in product(rows, columns):
        tap = np.ascontiguousarray(weights[:, row.position, column.position])
        yield tap, (batch, row.windows, column.windows), (batch, row.covers, column.covers)


def _mix_channels(pixels: Array, tap: Array, groups: int) -> Array:
    outputs, depth = tap.shape
    by_group = pixels.reshape(-1, groups, depth).swapaxes(0, 1)
    mixed = by_group @ tap.reshape(groups, -1, depth).swapaxes(1, 2)
    return np.reshape(mixed.swapaxes(0, 1), (*pixels.shape[:3], outputs))
