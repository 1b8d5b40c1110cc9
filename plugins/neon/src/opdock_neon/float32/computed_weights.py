"""Layers whose weights or bias the model computes, as a style modulates a generator's filters.

Nothing can be packed ahead, so they are matrix products. A convolution takes one for each row of
its filters, with a copy of the pixels that the row meets.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from opdock import Node, Operand, ops
from opdock_neon import _native
from opdock_neon.float32.elementwise import Binary, Unary
from opdock_neon.kernel import NodeKernel
from opdock_neon.movement import Pad, Slice
from opdock_neon.plugin import backend
from opdock_neon.steps import Step, temporary
from opdock_neon.windows import weights_refusal, window_refusal

_MOST_FILTER_ROWS = 32


def _has_computed_weights(node: Node[Any]) -> bool:
    return weights_refusal(node) is not None


@backend.kernel("Conv2D", "FullyConnected", dtypes=["float32"], when=_has_computed_weights)
class ComputedWeights(NodeKernel):
    @staticmethod
    def refusal(node: Node[Any]) -> str | None:
        if node.op == "FullyConnected":
            return None
        if node.attrs.groups > 1:
            return "its weights or its bias are not constant, and it has groups"
        if node.inputs[1].shape[1] > _MOST_FILTER_ROWS:
            return f"its filters are not constant, and have more than {_MOST_FILTER_ROWS} rows"
        return window_refusal(node)

    def steps(self) -> list[Step]:
        (x, weights, bias, *_), (result,) = (*self.node.inputs, None), self.node.outputs
        steps: list[Step] = []

        def apply(kind: type[NodeKernel], attrs: Any, shape: Sequence[int], *x: Operand) -> Operand:
            y = temporary(result, str(len(steps)), shape)
            steps.extend(kind.of(replace(self.node, attrs=attrs, inputs=x, outputs=(y,))).steps())
            return y

        def product(rows: Operand, filters: Operand) -> Operand:
            sizes = math.prod(result.shape[:-1]), math.prod(filters.shape[1:]), filters.shape[0]
            y = temporary(result, str(len(steps)), result.shape)
            steps.append(Step(_native.matmul(*sizes, True, (), ()), (rows, filters), y))
            return y

        if self.node.op == "FullyConnected":
            y = product(x, weights)
        else:
            pads = ((0, 0), *self.node.attrs.pads, (0, 0))
            shape = [size + sum(pair) for size, pair in zip(x.shape, pads, strict=True)]
            padded = apply(Pad, ops.Pad(pads, value=0), shape, x)
            for row in range(weights.shape[1]):
                steps.append(self._patches(padded, row))
                patches, taken = steps[-1].output, [*map(range, weights.shape)]
                taken[1] = range(row, row + 1)
                filters = apply(Slice, ops.Slice(tuple(taken)), [*map(len, taken)], weights)
                term = product(patches, filters)
                y = apply(Binary, ops.Add(), result.shape, y, term) if row else term
        if bias is not None:
            y = apply(Binary, ops.Add(), result.shape, y, bias)
        if self.node.attrs.activation != ops.Activation():
            y = apply(Unary, ops.Clip(*self.node.attrs.activation), result.shape, y)
        return [*steps, Step(None, (y,), result)]

    def _patches(self, padded: Operand, row: int) -> Step:
        """For each pixel of the result, those that one row of the filters meets."""
        attrs, (result,) = self.node.attrs, self.node.outputs
        image, line, pixel, _ = (math.prod(padded.shape[axis + 1 :]) for axis in range(4))
        shape = (*result.shape[:3], *self.node.inputs[1].shape[2:])
        between_windows = line * attrs.strides[0], pixel * attrs.strides[1]
        strides = image, *between_windows, pixel * attrs.dilations[1], 1
        offset = row * attrs.dilations[0] * line
        copy = _native.strided_copy(padded.dtype.itemsize, padded.size, offset, shape, strides)
        return Step(copy, (padded,), temporary(result, f"patches {row}", shape))
