"""Which float32 tensors are held as float16, when that precision is asked for.

Convolutions and fully connected layers decide at load whether they compute in float16. A kernel
that `takes_half` follows suit if all its inputs are float16 already. Any other kernel computes in
float32, which covers the long sums of means and norms, and `exp` with all that is built on it. A
conversion is put wherever the two meet, once for each tensor, and every result of a partition is
float32.
"""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from opdock import Operand
from opdock_neon import _native
from opdock_neon.half import HALF, fits_half
from opdock_neon.kernel import NodeKernel
from opdock_neon.steps import Step, constant, image_shape


def steps_with_conversions(kernels: Sequence[NodeKernel], outputs: Sequence[Operand]) -> list[Step]:
    lowering = _Lowering()
    for kernel in kernels:
        lowering.add(kernel)
    lowering.widen(outputs)
    return lowering.steps


class _Lowering:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self._as_half: set[str] = set()
        self._only_as_half: set[str] = set()

    def add(self, kernel: NodeKernel) -> None:
        node = kernel.node
        if kernel.is_half or (kernel.takes_half and self._can_follow(kernel)):
            inputs = [
                x if x is None or position in kernel.prepared_inputs else self._narrowed(x)
                for position, x in enumerate(node.inputs)
            ]
            (result,) = node.outputs
            self._as_half.add(result.name)
            self._only_as_half.add(result.name)
            kernel = copy.copy(kernel)
            kernel.node = replace(node, inputs=tuple(inputs), outputs=(_half_of(result),))
        else:
            self.widen(node.variable_inputs)
        self.steps += kernel.steps()

    def widen(self, operands: Sequence[Operand | None]) -> None:
        for x in filter(None, operands):
            if x.name in self._only_as_half:
                self._only_as_half.remove(x.name)
                kernel = _native.half_conversion(image_shape(x.shape), False)
                self.steps.append(Step(kernel, (_half_of(x),), x))

    def _can_follow(self, kernel: NodeKernel) -> bool:
        node = kernel.node
        return (
            all(y.dtype == np.float32 for y in node.outputs)
            and any(x.name in self._only_as_half for x in node.variable_inputs)
            and all(
                x.name in self._as_half if x.data is None else fits_half(x.data)
                for x in node.inputs
            )
        )

    def _narrowed(self, x: Operand) -> Operand:
        if x.data is not None:
            return constant(x.data.astype(HALF))
        if x.name not in self._as_half:
            self._as_half.add(x.name)
            kernel = _native.half_conversion(image_shape(x.shape), True)
            self.steps.append(Step(kernel, (x,), _half_of(x)))
        return _half_of(x)


def _half_of(x: Operand) -> Operand:
    return Operand(f"{x.name}\0half", x.shape, HALF)
