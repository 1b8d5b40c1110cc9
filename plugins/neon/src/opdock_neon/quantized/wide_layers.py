"""Convolutions and fully connected layers with 16-bit activations, as TFLite's 16x8 models have.

Their exact sums would need 64 bits. They run on the float32 kernels instead, in units of steps:
the input is its stored values less the zero point, and the weights and the bias are scaled so that
a sum is the result's steps. float32 has 8 more bits than the result. A layer is refused if its
terms can be so much larger than its result that their rounding would use those up.
"""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from opdock import Node, ops
from opdock_neon.float32 import convolution, transposed
from opdock_neon.float32.weighted_sum import WeightedSum
from opdock_neon.kernel import NodeKernel
from opdock_neon.plugin import backend
from opdock_neon.quantized.encoding import (
    BYTE_TYPES,
    WIDE_TYPES,
    dequantizing,
    has_wide_activations,
    parameters,
    per_tensor_refusal,
    quantizing,
)
from opdock_neon.quantized.unit_scale import with_unit_scale
from opdock_neon.quantized.weights import bias_of, channel_scales
from opdock_neon.steps import Array, Step, constant, retyped
from opdock_neon.transposed import PhaseConvolutions, transposed_refusal
from opdock_neon.windows import weights_refusal, window_refusal

_LARGEST_SUM_OF_MAGNITUDES = 2.0**25
"""In steps. With this much, the sums of full-scale noise are off by a fraction of a step."""

_SATURATING_BIAS = 2 * _LARGEST_SUM_OF_MAGNITUDES


class _DirectConvolution(convolution.Convolution):
    """Winograd's transforms would cost several of the spare bits."""

    def _suits_winograd(self, outputs: int, height: int, width: int, depth: int) -> bool:
        return False


class _DirectTransposeConvolution(transposed.TransposeConvolution):
    def pack_weights(self, weights: Array) -> None:
        plain: type[convolution.Convolution] = _DirectConvolution
        self.phases = PhaseConvolutions(self.node, weights, plain)


_FLOAT_KERNELS: Mapping[str, type[WeightedSum]] = {
    "Conv2D": _DirectConvolution,
    "DepthwiseConv2D": _DirectConvolution,
    "FullyConnected": convolution.FullyConnected,
    "TransposeConv2D": _DirectTransposeConvolution,
}


@backend.kernel(*_FLOAT_KERNELS, dtypes=[*WIDE_TYPES, *BYTE_TYPES], when=has_wide_activations)
class WideLayer(NodeKernel):
    prepared_inputs = (1, 2)

    @staticmethod
    def refusal(node: Node[Any]) -> str | None:
        if refusal := weights_refusal(node) or per_tensor_refusal(node) or _shape_refusal(node):
            return refusal
        x = node.inputs[0]
        limits, zero_point = np.iinfo(x.dtype), parameters(x).zero_point
        reach = max(limits.max - zero_point, zero_point - limits.min)
        magnitudes = np.abs(_centred_filters(node)).sum(1) * _multipliers(node) * reach
        if magnitudes.max() > _LARGEST_SUM_OF_MAGNITUDES:
            return "its sums need more digits than float32 has"
        return None

    def pack(self, node: Node[Any]) -> None:
        (x, weights, *_), (result,), multipliers = node.inputs, node.outputs, _multipliers(node)
        filters = (_centred_filters(node) * multipliers[:, None]).reshape(weights.shape)
        bias = np.clip(bias_of(node) * multipliers, -_SATURATING_BIAS, _SATURATING_BIAS)
        zero_point = parameters(result).zero_point
        bounds = (bound - zero_point for bound in node.attrs.activation.stored_bounds(result))
        in_floats = replace(
            node,
            attrs=replace(node.attrs, activation=ops.Activation(*map(float, bounds))),
            inputs=(x, *(constant(terms.astype(np.float32)) for terms in (filters, bias))),
        )
        self.layer = _FLOAT_KERNELS[node.op].of(in_floats)
        self.layer.pack(in_floats)
        del self.layer.node  # which holds the unpacked floats

    def steps(self) -> list[Step]:
        (x, *constants), (result,) = self.node.inputs, self.node.outputs
        terms = retyped(result, "terms", x, np.float32)
        sums = retyped(result, "sums", result, np.float32)
        layer = copy.copy(self.layer)
        layer.node = replace(self.node, inputs=(terms, *constants), outputs=(sums,))
        return [
            dequantizing(with_unit_scale(x), terms),
            *layer.steps(),
            quantizing(sums, with_unit_scale(result)),
        ]


def _shape_refusal(node: Node[Any]) -> str | None:
    if node.op == "FullyConnected":
        return None
    return transposed_refusal(node) if node.op == "TransposeConv2D" else window_refusal(node)


def _centred_filters(node: Node[Any]) -> Array:
    """A row for each output channel."""
    weights = node.inputs[1]
    zero_points = parameters(weights).zero_points.astype(np.int32)[:, None]
    return np.asarray(weights.data.reshape(weights.shape[0], -1) - zero_points)


def _multipliers(node: Node[Any]) -> Array:
    """For each channel, the steps of the result that one unit of its sum makes."""
    ratio = parameters(node.inputs[0]).scale / parameters(node.outputs[0]).scale
    return channel_scales(node.inputs[1]).astype(np.float64) * ratio
