"""Matrix products in float64 and in integers."""

from __future__ import annotations

import math
from typing import Any

from opdock import Node, Operand
from opdock_neon import _native
from opdock_neon.float32.matrix import turned
from opdock_neon.generic.elementwise import Arithmetic
from opdock_neon.generic.loops import with_bias_and_activation
from opdock_neon.kernel import NodeKernel
from opdock_neon.plugin import backend
from opdock_neon.sizes import at_rank
from opdock_neon.steps import Step, constant


def _multiplying(a: Operand, b: Operand, result: Operand) -> Step:
    """Where `b` is one matrix, all the rows of `a` count as one matrix too."""
    a_shape = (math.prod(a.shape[:-1]), a.shape[-1]) if b.rank == 2 else a.shape
    a_batch, b_batch = (at_rank(shape, result.rank)[:-2] for shape in (a_shape, b.shape))
    rows, (depth, columns) = a_shape[-2], b.shape[-2:]
    is_float, size = result.dtype.kind == "f", result.dtype.itemsize
    kernel = _native.plain_matmul(is_float, size, rows, depth, columns, a_batch, b_batch)
    return Step(kernel, (a, b), result)


@backend.kernel("BatchMatMul", dtypes=["float64", "int32", "int64"])
class BatchMatMul(NodeKernel):
    takes_empty_inputs = True

    def steps(self) -> list[Step]:
        (a, b), (result,), attrs = self.node.inputs, self.node.outputs, self.node.attrs
        steps: list[Step] = []
        a = turned(a, "a", result, steps) if attrs.transpose_a else a
        b = turned(b, "b", result, steps) if attrs.transpose_b else b
        return [*steps, _multiplying(a, b, result)]


@backend.kernel("FullyConnected", dtypes=["float64"])
class FullyConnected(NodeKernel):
    def pack(self, node: Node[Any]) -> None:
        weights = node.inputs[1].data
        self.matrix = None if weights is None else constant(weights.T.copy())

    def steps(self) -> list[Step]:
        (x, weights, *_), (result,) = self.node.inputs, self.node.outputs
        steps: list[Step] = []
        matrix = self.matrix or turned(weights, "weights", result, steps)
        return with_bias_and_activation(
            Arithmetic, self.node, lambda sums: [*steps, _multiplying(x, matrix, sums)]
        )
