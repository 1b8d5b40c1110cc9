"""The short way through a run, for a model that is one function."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from opdock.backend.contract import IFunction
from opdock.backend.kernel import Kernel
from opdock.ir import Array, Operand

ShortWay: TypeAlias = Callable[[Sequence[Any]], list[Array] | None]
"""Runs on arrays, and gives new ones.

It gives `None`, and runs nothing, unless the arrays have just the planned types and shapes.
"""


def no_short_way(given: Sequence[Any]) -> None:
    return None


def short_way(function: IFunction, inputs: Sequence[Any], outputs: Sequence[Array]) -> ShortWay:
    """For small arrays, which are copied to and from the function's buffers."""
    if hasattr(function, "with_copies"):
        own: ShortWay = function.with_copies(inputs, outputs)
        return own

    def run(given: Sequence[Any]) -> list[Array] | None:
        if len(given) != len(inputs):
            return None
        for array, buffer in zip(given, inputs, strict=True):
            is_alike = type(array) is np.ndarray and array.dtype is buffer.dtype
            if not is_alike or array.shape != buffer.shape:
                return None
            buffer[...] = array
        function.run()
        return [*map(np.ndarray.copy, outputs)]

    return run


class Edge(int):
    """Among a kernel's buffers, the model's array at this position: inputs, and then outputs."""


def short_way_in_place(
    kernel: Kernel,
    buffers: tuple[Sequence[Any], Sequence[Any]],
    inputs: Sequence[Operand],
    outputs: Sequence[Operand],
) -> ShortWay:
    """For large arrays, to which the kernel is bound in every run."""
    read, written = buffers

    def run(given: Sequence[Any]) -> list[Array] | None:
        if len(given) != len(inputs):
            return None
        for array, x in zip(given, inputs, strict=True):
            if type(array) is not np.ndarray or array.dtype != x.dtype or array.shape != x.shape:
                return None
            if not (array.flags.c_contiguous and array.flags.aligned):
                return None
        results = [np.empty(y.shape, y.dtype) for y in outputs]
        edges = [*given, *results]
        kernel.bind(
            [edges[x] if type(x) is Edge else x for x in read],
            [edges[y] if type(y) is Edge else y for y in written],
        ).run()
        return results

    return run
