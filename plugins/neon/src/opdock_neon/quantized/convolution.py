"""Integer convolutions, and the nodes that they absorb."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Self

import numpy as np

from opdock import Node, Operand, ops
from opdock_neon import _native
from opdock_neon.plugin import backend
from opdock_neon.quantized.encoding import (
    BYTE_TYPES,
    ByteKernel,
    encoding,
    output_encoding,
    parameters,
    per_tensor_refusal,
)
from opdock_neon.quantized.weights import OVERFLOW, packed_matrix, requantizing_terms
from opdock_neon.steps import Array, Step, image_shape, temporary
from opdock_neon.windows import geometry, weights_refusal, window_refusal


def sums_refusal(node: Node[Any]) -> str | None:
    if refusal := per_tensor_refusal(node):
        return refusal
    return None if requantizing_terms(node) else OVERFLOW


def _same_quantization(a: Operand, b: Operand) -> bool:
    """Whether two 8-bit tensors hold the same real values, if perhaps one is signed."""
    if a.type_name not in BYTE_TYPES or b.type_name not in BYTE_TYPES:
        return False
    zeros = [parameters(x).zero_point - np.iinfo(x.dtype).min for x in (a, b)]
    return parameters(a).scale == parameters(b).scale and zeros[0] == zeros[1]


class IntegerProduct(ByteKernel):
    """A kernel with packed weights, whose sums are requantized."""

    prepared_inputs = (1, 2)

    def pack(self, node: Node[Any]) -> None:
        terms = requantizing_terms(node)
        assert terms is not None
        self.bias, self.multipliers = terms
        self.pack_weights(node.inputs[1].data)

    def pack_weights(self, weights: Array) -> None:
        raise NotImplementedError

    def requantization(self) -> _native.Requantization:
        x, result = encoding(self.node.inputs[0]), output_encoding(self.node)
        return _native.Requantization(x, self.bias, self.multipliers, result)

    def absorb_reader(self, reader: Node[Any]) -> Self | None:
        """A clamp, or a conversion between int8 and uint8, that keeps the quantization."""
        match reader.op:
            case "Relu":
                low, high = 0.0, np.inf
            case "Clip":
                low, high = reader.attrs.low, reader.attrs.high
            case "Quantize":
                low, high = ops.Activation()
            case _:
                return None
        if not _same_quantization(self.node.outputs[0], reader.outputs[0]):
            return None
        # The bounds are rounded to stored values first, so that a tie goes as it would unfused.
        steps, dtype = parameters(reader.outputs[0]), reader.outputs[0].dtype
        with np.errstate(over="ignore"):
            stored = steps.quantize(np.array([low, high], np.float32), dtype)
        low, high = steps.dequantize(stored).tolist()
        bounds = (min(max(bound, low), high) for bound in self.node.attrs.activation)
        attrs = replace(self.node.attrs, activation=ops.Activation(*bounds))
        return self.fused(attrs=attrs, outputs=reader.outputs)

    def absorb_writer(self, writer: Node[Any]) -> Self | None:
        """A conversion between int8 and uint8 that keeps the quantization."""
        if writer.op == "Quantize" and _same_quantization(*writer.inputs, *writer.outputs):
            return self.fused(inputs=(*writer.inputs, *self.node.inputs[1:]))
        return None


@backend.kernel("Conv2D", "DepthwiseConv2D", dtypes=BYTE_TYPES)
class Convolution(IntegerProduct):
    weights: (
        _native.QuantizedConvWeights | _native.QuantizedDepthwiseWeights | _native.SlidingWeights
    )
    paired_weights: _native.QuantizedConvWeights | None = None
    """Those of two neighbouring pixels at once, if one pixel would leave half a vector idle."""
    winograd_weights: _native.QuantizedWinogradWeights | None = None

    @staticmethod
    def refusal(node: Node[Any]) -> str | None:
        return weights_refusal(node) or window_refusal(node) or sums_refusal(node)

    def pack_weights(self, weights: Array) -> None:
        channels = self.node.inputs[0].shape[3]
        groups = channels // weights.shape[3]
        stride, dilation = self.node.attrs.strides[1], self.node.attrs.dilations[1]
        zeros = parameters(self.node.inputs[1]).zero_points
        if groups < channels or channels == 1:
            self.weights = _native.QuantizedConvWeights(weights, zeros, groups, dilation > 1)
            has_room = 2 * len(weights) <= _native.integer_lanes()
            if has_room and groups == dilation == 1 and stride < weights.shape[2]:
                paired = _paired(weights, zeros, stride)
                self.paired_weights = _native.QuantizedConvWeights(paired, zeros)
            is_plain = self.node.attrs.strides == self.node.attrs.dilations == (1, 1)
            if is_plain and _native.QuantizedWinogradWeights.suit(self.weights):
                self.winograd_weights = _native.QuantizedWinogradWeights(weights, zeros)
        elif _native.can_slide(weights.shape, stride, dilation):
            self.weights = _native.SlidingWeights(weights, zeros)
        else:
            self.weights = _native.QuantizedDepthwiseWeights(weights, zeros)

    def steps(self) -> list[Step]:
        (x, *constants), (result,) = self.node.inputs, self.node.outputs
        window = constants[0].shape[1:3]
        if isinstance(self.weights, _native.QuantizedConvWeights):
            arguments = geometry(self.node, window), self.requantization()
            if points := self.winograd_weights:
                kernel = _native.cheaper_quantized_conv(points, self.weights, *arguments)
            elif self.paired_weights is None:
                kernel = _native.quantized_conv(self.weights, *arguments)
            else:
                kernel = _native.paired_conv(self.weights, self.paired_weights, *arguments)
            return [Step(kernel, (x,), result)]
        steps = [_repeating_channels(x, result)] if result.shape[3] > x.shape[3] else []
        node = replace(self.node, inputs=(steps[0].output, *constants)) if steps else self.node
        x, shapes = node.inputs[0], geometry(node, window)
        if isinstance(self.weights, _native.SlidingWeights):
            kernel = _native.sliding_depthwise(self.weights, shapes, self.requantization())
        else:
            kernel = _native.quantized_depthwise(self.weights, shapes, self.requantization())
        return [*steps, Step(kernel, (x,), result)]


def _paired(weights: Array, zero_points: Array, stride: int) -> Array:
    """Filters for an output pixel and then for the next one, over the window that holds both."""
    outputs, height, _, depth = weights.shape
    gap = np.empty((outputs, height, stride, depth), weights.dtype)
    gap[:] = np.resize(zero_points, (outputs, 1, 1, 1))
    return np.concatenate([np.concatenate(row, 2) for row in ((weights, gap), (gap, weights))])


def _repeating_channels(x: Operand, result: Operand) -> Step:
    """Give each channel of a depthwise convolution's result its own copy of its input channel."""
    repeated = temporary(result, "repeated", (*x.shape[:3], result.shape[3]))
    return Step(_native.repeat_bytes(x.shape, result.shape[3] // x.shape[3]), (x,), repeated)


@backend.kernel("FullyConnected", dtypes=BYTE_TYPES)
class FullyConnected(IntegerProduct):
    @staticmethod
    def refusal(node: Node[Any]) -> str | None:
        return weights_refusal(node) or sums_refusal(node)

    def pack_weights(self, weights: Array) -> None:
        self.weights = packed_matrix(self.node.inputs[1])

    def steps(self) -> list[Step]:
        x, result = self.node.inputs[0], self.node.outputs[0]
        shapes = _native.Geometry(image_shape(x.shape), image_shape(result.shape))
        kernel = _native.quantized_conv(self.weights, shapes, self.requantization())
        return [Step(kernel, (x,), result)]
