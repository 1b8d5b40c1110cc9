"""Products of matrices that are not known until the model runs."""

from __future__ import annotations

import math
from typing import Any, Self

from opdock import Node, Operand
from opdock.sizes import same
from opdock_neon import _native
from opdock_neon.float32.epilogue import is_moderate
from opdock_neon.kernel import NodeKernel
from opdock_neon.movement import transposing
from opdock_neon.plugin import backend
from opdock_neon.sizes import at_rank, is_fixed
from opdock_neon.steps import Step, temporary

_SHORTEST_WEIGHED_ROW = 16


def turned(x: Operand, purpose: str, result: Operand, steps: list[Step]) -> Operand:
    """`x` with its matrices transposed, by a step that is added to `steps`."""
    y = temporary(result, purpose, (*x.shape[:-2], x.shape[-1], x.shape[-2]))
    steps.append(transposing(x, (*range(x.rank - 2), x.rank - 1, x.rank - 2), y))
    return y


@backend.kernel("BatchMatMul", dtypes=["float32"])
class BatchMatMul(NodeKernel):
    takes_empty_inputs = True

    def steps(self) -> list[Step]:
        (a, b), (result,), attrs = self.node.inputs, self.node.outputs, self.node.attrs
        steps: list[Step] = []
        a = turned(a, "a", result, steps) if attrs.transpose_a else a
        rows, depth = a.shape[-2:]
        batches = (at_rank(x.shape, result.rank)[:-2] for x in (a, b))
        kernel = _native.matmul(rows, depth, result.shape[-1], attrs.transpose_b, *batches)
        return [*steps, Step(kernel, (a, b), result)]


class WeightedRows(NodeKernel):
    """Rows times a constant weight each, added up. Its node is a Sum of the weights and rows."""

    @classmethod
    def of_product_and_sum(cls, product: Node[Any], total: Node[Any]) -> Self | None:
        weights, x = sorted(product.inputs, key=lambda x: x.data is None)
        is_whole = x.data is None and same(x.shape, product.outputs[0].shape)
        if weights.data is None or not is_whole or len(total.attrs.axes) != 1:
            return None
        (axis,) = total.attrs.axes
        length, *across = at_rank(weights.shape, x.rank)[axis:]
        row = math.prod(x.shape[axis + 1 :])
        is_short = is_fixed(row) and row < _SHORTEST_WEIGHED_ROW
        fits = same(length, x.shape[axis]) and math.prod(across) == 1 and not is_short
        if not fits or not is_moderate(weights.data):
            return None
        return cls.of(total).fused(inputs=(weights, x))

    def steps(self) -> list[Step]:
        (weights, x), (axis,) = self.node.inputs, self.node.attrs.axes
        batches = at_rank(weights.shape, x.rank)[:axis], x.shape[:axis]
        kernel = _native.matmul(1, x.shape[axis], math.prod(x.shape[axis + 1 :]), False, *batches)
        return [Step(kernel, (weights, x), self.node.outputs[0])]
