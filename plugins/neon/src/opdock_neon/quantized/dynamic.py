"""Products of 8-bit weights with floats that are quantized afresh in every run."""

from __future__ import annotations

import math
from typing import Any

from opdock import Node, Operand
from opdock.sizes import same
from opdock_neon import _native
from opdock_neon.float32.reduction import reducing_floats
from opdock_neon.kernel import NodeKernel
from opdock_neon.plugin import backend
from opdock_neon.quantized.encoding import parameters
from opdock_neon.quantized.weights import bias_of, channel_scales, overflow_refusal, packed_matrix
from opdock_neon.steps import Step, temporary
from opdock_neon.windows import geometry, weights_refusal, window_refusal

_LEAST_FILTER_VALUES = 32
_LEAST_OUTPUTS = 16
"""Below either, finding the range and rounding cost more than integer products save."""


class _DynamicProduct(NodeKernel):
    prepared_inputs = (1, 2)
    weights: _native.QuantizedConvWeights

    @staticmethod
    def refusal(node: Node[Any]) -> str | None:
        return weights_refusal(node) or overflow_refusal(node.inputs[1])

    def pack(self, node: Node[Any]) -> None:
        self.scales = channel_scales(node.inputs[1])
        self.bias = bias_of(node)

    def product(
        self, shapes: _native.Geometry, images: int, rows: int, row_size: int, sharers: int = 1
    ) -> list[Step]:
        """The input, seen as so many images, has its ranges found and is then multiplied.

        With `sharers`, the one range serves so many images.
        """
        x, result = self.node.inputs[0], self.node.outputs[0]
        seen = temporary(result, "images", (images, rows, row_size))
        steps = [Step(None, (x,), seen)]
        extremes: list[Operand] = []
        for op in "ReduceMin", "ReduceMax":
            extremes.append(temporary(result, op, (images, 1, 1)))
            steps += reducing_floats(op, seen, (1, 2), extremes[-1])
            if not same(sharers, 1):
                each = temporary(result, f"each {op}", (sharers,))
                repeating = _native.strided_copy(each.dtype.itemsize, 1, 0, [sharers], [0])
                steps.append(Step(repeating, (extremes.pop(),), each))
                extremes.append(each)
        bounds = self.node.attrs.activation
        kernel = _native.dynamic_product(self.weights, shapes, self.scales, self.bias, *bounds)
        return [*steps, Step(kernel, (x, *extremes), result)]


@backend.kernel("DynamicFullyConnected", dtypes=["float32"])
class DynamicFullyConnected(_DynamicProduct):
    def pack(self, node: Node[Any]) -> None:
        super().pack(node)
        self.weights = packed_matrix(node.inputs[1])

    def steps(self) -> list[Step]:
        rows, (outputs, depth) = (
            math.prod(self.node.inputs[0].shape[:-1]),
            self.node.inputs[1].shape,
        )
        shapes = _native.Geometry((1, rows, 1, depth), (1, rows, 1, outputs))
        return self.product(shapes, 1, rows, depth)


@backend.kernel("DynamicConv2D", "HybridConv2D", dtypes=["float32"])
class DynamicConvolution(_DynamicProduct):
    @staticmethod
    def refusal(node: Node[Any]) -> str | None:
        outputs, *window = node.inputs[1].shape
        if math.prod(window) < _LEAST_FILTER_VALUES or outputs < _LEAST_OUTPUTS * node.attrs.groups:
            return "its filters are so small or so few that floats are faster"
        return window_refusal(node) or _DynamicProduct.refusal(node)

    def pack(self, node: Node[Any]) -> None:
        super().pack(node)
        groups, is_dilated = node.attrs.groups, node.attrs.dilations[1] > 1
        filters, zero_points = node.inputs[1].data, parameters(node.inputs[1]).zero_points
        self.weights = _native.QuantizedConvWeights(filters, zero_points, groups, is_dilated)

    def steps(self) -> list[Step]:
        (batch, height, width, channels), weights = self.node.inputs[0].shape, self.node.inputs[1]
        shapes = geometry(self.node, weights.shape[1:3])
        if self.node.op == "DynamicConv2D":
            return self.product(shapes, 1, batch * height, width * channels, sharers=batch)
        return self.product(shapes, batch, height, width * channels)
