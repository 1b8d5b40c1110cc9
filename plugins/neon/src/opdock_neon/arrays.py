"""Kernels that are useful on plain arrays."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

import opdock
from opdock_neon import _native
from opdock_neon.context import select_isa
from opdock_neon.steps import Array, Shape

_ELEMENT_SIZES = (1, 2, 4, 8, 16)


def transpose(
    array: Any, axes: Sequence[int] | None, out: Array | None = None, threads: int | None = None
) -> Array:
    """`numpy.transpose(array, axes)` as a C-contiguous array, written to `out` if that is given.

    `threads` defaults to `opdock.usable_cpus()`.
    """
    source = np.asarray(array, order="C")
    try:
        order = tuple(reversed(range(source.ndim)) if axes is None else map(operator.index, axes))
        threads = opdock.usable_cpus() if threads is None else operator.index(threads)
    except TypeError as error:
        raise opdock.InputError(f"axes and threads take whole numbers: {error}") from error
    kernel, shape = _plan(source.dtype, source.shape, order)
    if threads < 1:
        raise opdock.InputError(f"threads must be at least 1, not {threads}")
    if out is None:
        out = np.empty(shape, source.dtype)
    elif not isinstance(out, np.ndarray) or out.shape != shape or out.dtype != source.dtype:
        raise opdock.InputError(f"out must be an array of {source.dtype}{list(shape)}")

    if kernel is not None and _native.run_if_plain(kernel, source, out, threads):
        return out
    if not out.flags.writeable:
        raise opdock.InputError("out is read-only")
    if kernel is not None:
        result = np.empty(shape, source.dtype)
        kernel.run((source if source.flags.aligned else source.copy(),), result, threads)
        out[...] = result
    return out


@lru_cache(maxsize=256)
def _plan(dtype: np.dtype[Any], shape: Shape, axes: Shape) -> tuple[_native.Kernel | None, Shape]:
    """The kernel, unless the array is empty, and the result's shape."""
    if dtype.hasobject or dtype.itemsize not in _ELEMENT_SIZES:
        raise opdock.InputError(f"cannot transpose elements of type {dtype}")
    order = [axis + len(shape) if axis < 0 else axis for axis in axes]
    if sorted(order) != list(range(len(shape))):
        raise opdock.InputError(f"{list(axes)} is not an order of the axes of {list(shape)}")
    select_isa()
    kernel = _native.transpose(dtype.itemsize, shape, order) if all(shape) else None
    return kernel, tuple(shape[axis] for axis in order)
