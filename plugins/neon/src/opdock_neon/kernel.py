"""The base of the kernels for single nodes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import repeat
from typing import Any, Self

import opdock
from opdock import Node, Operand
from opdock.sizes import greatest, is_positive, same
from opdock_neon.program import Program, QuickKernel
from opdock_neon.steps import Step


class NodeKernel(QuickKernel):
    """Lowers a node to steps. These join a partition's program, or else make one of their own."""

    shares_weights = True
    threads: int
    _own_program: Program | None = None
    is_fused = False
    """Whether the kernel does more than its node says, so that no other may absorb that node."""
    takes_either_sign = False
    """Whether any 8-bit operand may turn from int8 to uint8 or back, with its zero point."""
    takes_empty_inputs = False
    """Whether an input may be empty while an output is not."""
    is_half = False
    """Whether its float32 operands must turn to float16."""

    @property
    def takes_half(self) -> bool:
        """Whether its float32 operands may all turn to float16, where its inputs are that."""
        return False

    @staticmethod
    def refusal(node: Node[Any]) -> str | None:
        """The operator's own reason for refusing `node`, if it has one."""
        return None

    @classmethod
    def of(cls, node: Node[Any]) -> Self:
        """A kernel that has nothing to pack, for a node that the core has not placed."""
        kernel = cls()
        kernel.node = node
        return kernel

    def pack(self, node: Node[Any]) -> None:
        """Pack weights, once a model."""

    def steps(self) -> list[Step]:
        """The work for `self.node`."""
        raise NotImplementedError

    def absorb_reader(self, reader: Node[Any]) -> NodeKernel | None:
        """A kernel that also does `reader`, the only node that reads this one's result."""
        return None

    def absorb_writer(self, writer: Node[Any]) -> Self | None:
        """A kernel that also does `writer`, whose result only this node reads, and only once."""
        return None

    def whole_partition(self, inputs: Sequence[Operand]) -> opdock.Kernel | None:
        """For a node that is a partition of its own, and cannot be a program."""
        return None

    def fused(self, **node_fields: Any) -> Self:
        """A copy that shares the packed weights, for a node with other fields."""
        kernel = self.__copy__()
        kernel.is_fused = True
        kernel.node = Node(**vars(self.node) | node_fields)
        return kernel

    @classmethod
    def validate(cls, node: Node[Any]) -> str | None:
        inputs = () if cls.takes_empty_inputs else node.inputs
        return "a tensor is empty" if _lacks_elements(inputs, node.outputs) else cls.refusal(node)

    def prepare(self, node: Node[Any], context: opdock.Context) -> None:
        self.threads = context.settings.threads
        self.pack(node)

    # Most kernels end up in a partition, and never need a program of their own.
    @property
    def _program(self) -> Program:
        if self._own_program is None:
            steps = steps_of([self], self.node.outputs)
            self._own_program = Program(steps, self.node.inputs, self.node.outputs, self.threads)
        return self._own_program

    @property
    def scratch_bytes(self) -> int:  # type: ignore[override]
        return self._program.scratch_bytes

    def resized(self, value_of: Callable[[int], int]) -> Any:
        return self._program.resized(value_of)

    def bind(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> opdock.IFunction:
        return self._program.bind(inputs, outputs)


def steps_of(kernels: Sequence[NodeKernel], outputs: Sequence[Operand]) -> list[Step]:
    if not any(kernel.is_half for kernel in kernels):
        return [step for kernel in kernels for step in kernel.steps()]
    from opdock_neon.conversions import steps_with_conversions

    return steps_with_conversions(kernels, outputs)


def _lacks_elements(inputs: Sequence[Operand | None], outputs: Sequence[Operand]) -> bool:
    """Whether the outputs are always empty, or an input is empty while they are not.

    A step whose output turns out to be empty is left out, so that takes no guard.
    """
    own, others = _doubtful_sizes(outputs), _doubtful_sizes(inputs)
    if len(own) == 1 and all(map(same, filter(None, others), repeat(own[0]))):
        return any(map(same, own[0], repeat(0)))
    has_result = greatest(*(is_positive(math.prod(sizes)) for sizes in own))
    if same(has_result, 0):
        return True
    return any(is_positive(math.prod(sizes)) < has_result for sizes in others if sizes)


def _doubtful_sizes(operands: Sequence[Operand | None]) -> list[tuple[int, ...]]:
    """For each operand, those that are zero, or may be."""
    found = []
    for x in operands:
        sizes: tuple[int, ...] = ()
        for size in x.shape if x and (x.data is None or not x.data.size) else ():
            if type(size) is not int or not size:
                sizes += (size,)
        found.append(sizes)
    return found
