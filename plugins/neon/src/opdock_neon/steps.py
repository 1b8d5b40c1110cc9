"""Steps: native kernels with their operands, which is what nodes are lowered to."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from opdock import Operand
from opdock.sizes import same
from opdock_neon import _native

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
Shape: TypeAlias = tuple[int, ...]


class Step:
    """With no kernel, the output is the one input under another shape."""

    def __init__(
        self,
        kernel: _native.Kernel | _native.Recipe | None,
        inputs: tuple[Operand, ...],
        output: Operand,
        more_outputs: tuple[Operand, ...] = (),
        updates_input: bool = False,
    ) -> None:
        self.kernel, self.inputs, self.output = kernel, inputs, output
        self.more_outputs = more_outputs
        """Only a branch or a loop has any."""
        self.updates_input = updates_input
        """Whether the output may have the first input's address, and is then cheaper."""


def image_shape(shape: Shape) -> Shape:
    """Any shape as (batch, height, width, channels). Kernels that agree on it can be chained."""
    if len(shape) == 4:
        batch, height, width, channels = shape
        # Threads share out rows, so a single row stands as a column.
        return (batch, width, 1, channels) if same(height, 1) else shape
    return 1, math.prod(shape[:-1]), 1, math.prod(shape[-1:])


def temporary(result: Operand, purpose: str, shape: Sequence[int]) -> Operand:
    """A tensor on the way to `result`, under a name that no model uses."""
    return Operand(f"{result.name}\0{purpose}", tuple(shape), result.dtype, result.quantization)


def retyped(
    result: Operand, purpose: str, like: Operand, dtype: np.dtype[Any] | type | str
) -> Operand:
    """A tensor on the way to `result`, with the shape of `like` and a plain type."""
    return Operand(temporary(result, purpose, ()).name, like.shape, np.dtype(dtype))


def constant(values: Array) -> Operand:
    return Operand("", values.shape, values.dtype, data=values)
