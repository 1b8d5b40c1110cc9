"""From steps to one native call, which is described once and resized for each shape."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

import opdock
from opdock import Operand
from opdock.sizes import Formulas
from opdock_neon import _native
from opdock_neon.steps import Step, image_shape
from opdock_neon.tensors import Tensors, number_tensors

CHAINING = _native.ChainingRules()

_NO_SCRATCH = np.empty(0, np.uint8)
_LARGEST_NUMBER = np.iinfo(np.intp).max


def native_program(
    tensors: Tensors, buffer_count: int, formulas: Formulas, threads: int
) -> _native.Program:
    """`formulas` gains the steps' sizes, and its symbols are then the program's."""
    entry, steps = formulas.entry, []
    for step, inputs, outputs in tensors.steps:
        sizes = step.kernel.sizes if isinstance(step.kernel, _native.Recipe) else ()
        results = step.output, *step.more_outputs
        nbytes = [formulas.product((*y.shape, y.dtype.itemsize)) for y in results]
        _, height, width, _ = image_shape(step.output.shape)
        open_sizes = [*map(entry, sizes)]
        steps.append(
            (step.kernel, open_sizes, inputs, outputs, nbytes, entry(height), entry(width))
        )
    instructions = [
        (name, *_in_two_parts(a)) if name == "number" else (name, a, b)
        for name, a, b in formulas.instructions
    ]
    return _native.Program(instructions, steps, buffer_count, tensors.constants, threads, CHAINING)


def saturated(number: int) -> int:
    return max(-_LARGEST_NUMBER - 1, min(number, _LARGEST_NUMBER))


def _in_two_parts(number: int) -> tuple[int, int]:
    """As the native formulas take a number, which may be beyond the machine's integers."""
    high, low = divmod(abs(number), _LARGEST_NUMBER // 2 + 1)
    return (low, saturated(high)) if number >= 0 else (-low, -saturated(high))


class QuickKernel(opdock.Kernel):
    def __copy__(self) -> Self:
        """Several times quicker than the default. A copy is made for each node, and each token."""
        kernel = object.__new__(type(self))
        kernel.__dict__ = {**self.__dict__}
        return kernel


class Program(QuickKernel):
    def __init__(
        self,
        steps: Sequence[Step],
        inputs: Sequence[Operand | None],
        outputs: Sequence[Operand],
        threads: int,
    ) -> None:
        # One operand may be two of a node's inputs.
        variables = {x.name: (at, x) for at, x in enumerate(inputs) if x and x.data is None}
        self._input_positions = [at for at, _ in variables.values()]
        self._output_count = len(outputs)
        tensors = number_tensors(steps, [x for _, x in variables.values()], outputs)
        formulas = Formulas()
        self._native = native_program(tensors, len(variables) + len(outputs), formulas, threads)
        self._symbols = formulas.symbols
        self.sized = None if self._symbols else _native.SizedProgram(self._native, [])
        """For the latest shape. The next one starts from it, and configures only what changes."""
        self.scratch_bytes = self.sized.scratch_bytes if self.sized else 0

    def resized(self, value_of: Callable[[int], int]) -> Self:
        values = [saturated(value_of(symbol)) for symbol in self._symbols]
        kernel, latest = self.__copy__(), self.sized
        sized = latest.resized(values) if latest else _native.SizedProgram(self._native, values)
        self.sized = kernel.sized = sized
        kernel.scratch_bytes = sized.scratch_bytes
        return kernel

    def bind(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> opdock.IFunction:
        assert self.sized is not None
        scratch = outputs[-1] if self.scratch_bytes else _NO_SCRATCH
        variables = map(inputs.__getitem__, self._input_positions)
        return self.sized.bind(scratch, (*variables, *outputs[: self._output_count]))
