"""The short way through a run, for a small model that is one function."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from opdock.backend.contract import IFunction
from opdock.ir import Array

ShortWay: TypeAlias = Callable[[Sequence[Any]], list[Array] | None]
"""Copies arrays in, runs, and copies the results out.

It gives `None`, and runs nothing, unless the arrays have just the types and shapes of the buffers.
"""


def no_short_way(given: Sequence[Any]) -> None:
    return None


def short_way(function: IFunction, inputs: Sequence[Any], outputs: Sequence[Array]) -> ShortWay:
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
