"""Layers whose weights or bias the model computes, as a style modulates a generator's filters.

Nothing can be packed ahead, so they are matrix products. A convolution takes one for each row of
its filters and each group, with a copy of the pixels that the row meets. Only depthwise filters are
so small that each run packs them.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from opdock import Node, Operand, ops
from opdock.sizes import same
from opdock_neon import _native
from opdock_neon.float32.elementwise import Binary
from opdock_neon.float32.unary import Unary
from opdock_neon.kernel import NodeKernel
from opdock_neon.movement import Pad, Slice, transposing
from opdock_neon.plugin import backend
from opdock_neon.sizes import is_fixed
from opdock_neon.steps import Step, temporary
from opdock_neon.windows import geometry, weights_refusal, window_refusal

_MOST_FILTER_ROWS = 32


def _has_computed_weights(node: Node[Any]) -> bool:
    return weights_refusal(node) is not None


def _groups(node: Node[Any]) -> int:
    groups: int = (
        node.inputs[0].shape[3]
        if node.op == "DepthwiseConv2D"
        else getattr(node.attrs, "groups", 1)
    )
    return groups


def _is_depthwise(node: Node[Any]) -> bool:
    """Whether the depthwise kernel takes the filters."""
    shape = node.inputs[1].shape
    is_one_each = all(map(is_fixed, shape)) and same((shape[0], shape[3]), (_groups(node), 1))
    return is_one_each and shape[0] >= _native.DepthwiseWeights.FEWEST_CHANNELS


@backend.kernel(
    "Conv2D", "DepthwiseConv2D", "FullyConnected", dtypes=["float32"], when=_has_computed_weights
)
class ComputedWeights(NodeKernel):
    @staticmethod
    def refusal(node: Node[Any]) -> str | None:
        if node.op == "FullyConnected":
            return None
        if node.inputs[1].shape[1] > _MOST_FILTER_ROWS:
            return f"its filters are not constant, and have more than {_MOST_FILTER_ROWS} rows"
        return window_refusal(node)

    def steps(self) -> list[Step]:
        (x, weights, bias, *_), (result,) = (*self.node.inputs, None), self.node.outputs
        steps: list[Step] = []
        groups = _groups(self.node)
        pixels, outputs = math.prod(result.shape[:-1]), result.shape[-1] // groups
        grouped = result.shape if same(groups, 1) else (groups, pixels, outputs)

        def apply(kind: type[NodeKernel], attrs: Any, shape: Sequence[int], *x: Operand) -> Operand:
            y = temporary(result, str(len(steps)), shape)
            steps.extend(kind.of(replace(self.node, attrs=attrs, inputs=x, outputs=(y,))).steps())
            return y

        def product(rows: Operand, filters: Operand) -> Operand:
            sizes = pixels, math.prod(filters.shape[1:]), outputs
            y = temporary(result, str(len(steps)), grouped)
            steps.append(Step(_native.matmul(*sizes, True, [groups], [groups]), (rows, filters), y))
            return y

        if self.node.op == "FullyConnected":
            y = product(x, weights)
        elif _is_depthwise(self.node):
            y = temporary(result, "sums", result.shape)
            filters = _native.DepthwiseWeights.computed(weights.shape)
            epilogue = _native.Epilogue(np.zeros(weights.shape[0], np.float32))
            kernel = _native.depthwise(filters, geometry(self.node, weights.shape[1:3]), epilogue)
            steps.append(Step(kernel, (x, weights), y))
        else:
            pads = ((0, 0), *self.node.attrs.pads, (0, 0))
            shape = [size + sum(pair) for size, pair in zip(x.shape, pads, strict=True)]
            padded = apply(Pad, ops.Pad(pads, value=0), shape, x)
            for row in range(weights.shape[1]):
                steps.append(self._patches(padded, row))
                patches, taken = steps[-1].output, [*map(range, weights.shape)]
                taken[1] = range(row, row + 1)
                line = apply(Slice, ops.Slice(tuple(taken)), [*map(len, taken)], weights)
                term = product(patches, line)
                y = apply(Binary, ops.Add(), grouped, y, term) if row else term
            if not same(groups, 1):
                steps.append(transposing(y, (1, 0, 2), temporary(result, "sums", result.shape)))
                y = steps[-1].output
        if bias is not None:
            y = apply(Binary, ops.Add(), result.shape, y, bias)
        if self.node.attrs.activation != ops.Activation():
            y = apply(Unary, ops.Clip(*self.node.attrs.activation), result.shape, y)
        return [*steps, Step(None, (y,), result)]

    def _patches(self, padded: Operand, row: int) -> Step:
        """For each group and pixel of the result, the values that one row of the filters meets."""
        attrs, (result,) = self.node.attrs, self.node.outputs
        image, line, pixel, _ = (math.prod(padded.shape[axis + 1 :]) for axis in range(4))
        width, depth = self.node.inputs[1].shape[2:]
        shape = (_groups(self.node), *result.shape[:3], width, depth)
        between_windows = line * attrs.strides[0], pixel * attrs.strides[1]
        strides = depth, image, *between_windows, pixel * attrs.dilations[1], 1
        offset = row * attrs.dilations[0] * line
        copy = _native.strided_copy(padded.dtype.itemsize, padded.size, offset, shape, strides)
        return Step(copy, (padded,), temporary(result, f"patches {row}", shape))
