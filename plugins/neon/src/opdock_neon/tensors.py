"""Which operands of a program share their memory, and the numbers of its tensors.

Both sides of a reshape are one tensor. So are the input and the output of an update, if nothing
reads the input afterwards. An output of the program is written straight to the caller's buffer,
unless its memory is already another's, and then it is copied.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from operator import attrgetter

import numpy as np

from opdock import Operand
from opdock.sizes import same
from opdock_neon import _native
from opdock_neon.steps import Array, Step

_number_of = attrgetter("number")


class _Tensor:
    def __init__(
        self,
        last_read: float = -1,
        number: int | None = None,
        can_be_updated: bool = True,
        data: Array | None = None,
    ) -> None:
        self.last_read = last_read
        """The last step that reads what it holds now."""
        self.number = number
        self.can_be_updated = can_be_updated
        self.data = data


class Tensors:
    """Made by `number_tensors`. The caller's buffers are the inputs, and then the outputs."""

    def __init__(
        self,
        steps: list[tuple[Step, list[int], list[int]]],
        constants: list[Array],
        in_place: list[bool],
    ) -> None:
        self.steps = steps
        """Each step that has work to do, with the numbers of its inputs and of its outputs."""
        self.constants = constants
        self.in_place = in_place
        """For each carried value, whether its output is its input, updated."""


def number_tensors(
    steps: Sequence[Step], inputs: Sequence[Operand], outputs: Sequence[Operand], carried: int = 0
) -> Tensors:
    """In a loop's body, the first `carried` inputs may be updated to give the same outputs."""
    last_reads = _last_reads(steps, outputs)
    by_name = {
        x.name: _Tensor(last_reads.get(x.name, -1), number, can_be_updated=number < carried)
        for number, x in enumerate(inputs)
    }
    constants: list[_Tensor] = []

    def tensor(x: Operand) -> _Tensor:
        if x.data is None:
            return by_name[x.name]
        data = np.require(x.data, requirements=["C", "A"])
        constants.append(_Tensor(can_be_updated=False, data=data))
        return constants[-1]

    working: list[tuple[Step, list[_Tensor], list[_Tensor]]] = []
    for position, step in enumerate(steps):
        read = [*map(tensor, step.inputs)]
        results = (step.output, *step.more_outputs)
        if step.kernel is None:
            by_name[step.output.name] = read[0]
            continue
        written = [_Tensor() for _ in results]
        if step.updates_input and _is_free(read, position):
            written = read[:1]
        for y, target in zip(results, written, strict=True):
            by_name[y.name], target.last_read = target, last_reads.get(y.name, -1)
        working.append((step, read, written))

    in_place = []
    for position, y in enumerate(outputs):
        source, number = tensor(y), len(inputs) + position
        if position < carried:
            in_place.append(source.number == position)
        if source.number is None and source.data is None:
            source.number = number
        elif not (position < carried and in_place[-1]) and not same(y.size, 0):
            copy = _native.strided_copy(1, y.nbytes, 0, [y.nbytes], [1])
            working.append((Step(copy, (y,), y), [source], [_Tensor(number=number)]))

    count = len(inputs) + len(outputs)
    for one in (*constants, *(y for _, _, written in working for y in written)):
        if one.number is None:
            one.number, count = count, count + 1
    return Tensors(
        [(step, [*map(_number_of, xs)], [*map(_number_of, ys)]) for step, xs, ys in working],
        [one.data for one in constants if one.data is not None],
        in_place,
    )


def _last_reads(steps: Sequence[Step], outputs: Sequence[Operand]) -> dict[str, float]:
    """For each operand, the last step that reads it under any shape. An output is read for ever."""
    last_reads = dict.fromkeys((y.name for y in outputs), math.inf)
    for position in reversed(range(len(steps))):
        step = steps[position]
        until = last_reads.get(step.output.name, -1) if step.kernel is None else position
        for x in step.inputs:
            last_reads[x.name] = max(last_reads.get(x.name, -1), until)
    return last_reads


def _is_free(read: Sequence[_Tensor], position: int) -> bool:
    first, *others = read
    return first.can_be_updated and first.last_read <= position and first not in others
