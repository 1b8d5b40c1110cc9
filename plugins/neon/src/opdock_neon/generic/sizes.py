"""Tensors that follow from sizes alone."""

from __future__ import annotations

from typing import Any

import numpy as np

from opdock import Node
from opdock.sizes import Formulas
from opdock_neon import _native
from opdock_neon.kernel import NodeKernel
from opdock_neon.plugin import backend
from opdock_neon.steps import Step

_INDEX_BYTES = np.dtype(np.intp).itemsize
_LARGEST_SIZE_IN_32_BITS = 2**27


@backend.kernel("Sizes")
class Sizes(NodeKernel):
    @staticmethod
    def refusal(node: Node[Any]) -> str | None:
        if node.attrs.dtype.itemsize <= _INDEX_BYTES:
            return None
        formulas = Formulas()
        for value in node.attrs.values:
            formulas.entry(value)
        for name, number, _ in formulas.instructions:
            if name == "mul" or (name == "number" and abs(number) > _LARGEST_SIZE_IN_32_BITS):
                return "its values might not fit this processor's 32 bits"
        return None

    def steps(self) -> list[Step]:
        (result,) = self.node.outputs
        return [Step(_native.sizes(result.dtype.itemsize, self.node.attrs.values), (), result)]


@backend.kernel("Range")
class Range(NodeKernel):
    def steps(self) -> list[Step]:
        (result,) = self.node.outputs
        return [Step(_native.range(result.dtype.itemsize, self.node.attrs.count), (), result)]
