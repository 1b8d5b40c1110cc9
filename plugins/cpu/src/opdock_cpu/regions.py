"""Pooling over regions of an image."""

import math

import numpy as np

from opdock import InputError, Node, ops
from opdock_cpu.formulas import Array, on_stored

_MOST_SAMPLES = 1 << 28


@on_stored("RoiAlign")
def roi_align(node: Node[ops.RoiAlign], x: Array, boxes: Array, images: Array) -> Array:
    attrs = node.attrs
    if ((images < 0) | (images >= len(x))).any():
        raise InputError(f"a box names an image outside a batch of {len(x)}")
    corners = boxes.astype(np.float32).reshape(-1, 2, 2)[..., ::-1] * np.float32(attrs.scale)
    corners -= 0.5 if attrs.half_pixel else 0
    y = np.zeros(node.outputs[0].shape, x.dtype)
    for pooled, image, (start, end) in zip(y, images, corners, strict=True):
        sides = np.maximum(end - start, 0 if attrs.half_pixel else 1)
        cell = sides / np.array(attrs.size, np.float32)
        counts = np.full(2, attrs.samples) if attrs.samples else np.ceil(cell)
        samples = pooled.size * math.prod(counts + 1.0)
        if not np.isfinite([start, end]).all() or samples > _MOST_SAMPLES:
            raise InputError(f"the box from {start} to {end} is too large to sample")
        if counts.all():
            (rows, row_weights), (columns, column_weights) = map(
                _taps, start, cell, attrs.size, counts, x.shape[1:3]
            )
            weights = np.multiply.outer(row_weights, column_weights)[..., None]
            terms = x[image][rows][:, :, columns] * weights
            is_max = attrs.mode == "max"
            pooled[...] = terms.max((1, 3)) if is_max else terms.sum((1, 3)) / counts.prod()
    return y


def _taps(start: float, cell: float, cells: int, count: int, size: int) -> tuple[Array, Array]:
    """Along one axis, the indices and the weights of each cell's corners."""
    positions = start + cell * (np.arange(cells)[:, None] + (np.arange(count) + 0.5) / count)
    is_near = (positions >= -1) & (positions <= size)
    positions = np.clip(positions, 0, size - 1)
    lower = positions.astype(np.intp)
    weight = positions - lower
    indices = np.hstack([lower, np.minimum(lower + 1, size - 1)])
    return indices, np.hstack([(1 - weight) * is_near, weight * is_near])
