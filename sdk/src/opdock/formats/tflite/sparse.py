"""Sparse constants, made dense."""

import numpy as np

from opdock.formats.tflite.parsed import Dimension, Sparsity
from opdock.ir import Array, Shape
from opdock.ops.checks import require


def densify(values: Array, shape: Shape, sparsity: Sparsity) -> Array:
    """Walk the levels in traversal order, keeping the flat position of each stored prefix."""
    dense = np.zeros(shape, values.dtype)
    sizes, strides = _levels(shape, [step // dense.itemsize for step in dense.strides], sparsity)
    positions: Array = np.zeros(min(dense.size, 1), np.int64)
    for axis, level in zip(sparsity.traversal_order, sparsity.dimensions, strict=True):
        if level.segments is None:
            require(level.dense_size == sizes[axis], f"sparse axis {axis} has the wrong size")
            fits = positions.size * sizes[axis] <= dense.size
            require(fits, "the sparse indices name more elements than there are")
            positions = (positions[:, None] + np.arange(sizes[axis]) * strides[axis]).ravel()
        else:
            counts, indices = _rows(level, positions.size, sizes[axis])
            positions = positions.repeat(counts) + indices * strides[axis]
    require(values.size >= positions.size, f"{values.size} values for {positions.size} indices")
    dense.reshape(-1)[positions] = values[: positions.size]
    return dense


def _levels(shape: Shape, strides: list[int], sparsity: Sparsity) -> tuple[list[int], list[int]]:
    """Sizes and strides of the tensor's axes, counted in blocks, and then of a block's axes."""
    order, block_map, levels = sparsity.traversal_order, sparsity.block_map, sparsity.dimensions
    count = len(shape) + len(block_map)
    is_order = sorted(order) == list(range(count)) and len(levels) == count
    require(is_order, f"the sparse traversal order {list(order)} does not fit {list(shape)}")
    sizes = list(shape)
    for position, axis in enumerate(block_map, start=len(shape)):
        block = levels[order.index(position)].dense_size
        fits = 0 <= axis < len(shape) and block > 0 and sizes[axis] % block == 0
        require(fits, f"sparse blocks of {block} do not fit axis {axis} of {list(shape)}")
        sizes.append(block)
        strides.append(strides[axis])
        sizes[axis] //= block
        strides[axis] *= block
    return sizes, strides


def _rows(level: Dimension, parents: int, size: int) -> tuple[Array, Array]:
    """How many indices each parent has, and the indices."""
    assert level.segments is not None
    assert level.indices is not None
    segments, indices = level.segments.astype(np.int64), level.indices.astype(np.int64)
    counts = np.diff(segments)
    fits = segments.size == parents + 1 and segments[0] == 0 and segments[-1] <= indices.size
    require(fits and (counts >= 0).all(), "the sparse segments do not fit their indices")
    indices = indices[: segments[-1]]
    require(((indices >= 0) & (indices < size)).all(), "a sparse index is out of range")
    return counts, indices
