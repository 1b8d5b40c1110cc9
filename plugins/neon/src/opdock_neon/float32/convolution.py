"""Convolutions and fully connected layers, in float32 or float16."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from typing import Any, Self, TypeAlias

import numpy as np

from opdock import Context, Node
from opdock_neon import _native
from opdock_neon.float32.epilogue import Epilogue, is_moderate
from opdock_neon.float32.weighted_sum import WeightedSum
from opdock_neon.half import fits_half
from opdock_neon.plugin import backend
from opdock_neon.sizes import is_unpadded
from opdock_neon.steps import Array, Shape, Step, image_shape
from opdock_neon.windows import geometry, weights_refusal

_LEAST_NARROWED_WEIGHTS = 1 << 17
"""A smaller matrix may stay in a core's cache, where float32 is quicker to read."""


_Weights: TypeAlias = (
    _native.ConvWeights
    | _native.DepthwiseWeights
    | _native.HalfConvWeights
    | _native.HalfDepthwiseWeights
)
_KERNEL_OF_WEIGHTS: dict[type, Callable[..., _native.Kernel]] = {
    _native.ConvWeights: _native.conv,
    _native.DepthwiseWeights: _native.depthwise,
    _native.HalfConvWeights: _native.half_conv,
    _native.HalfDepthwiseWeights: _native.half_depthwise,
}


def _convolving(
    weights: _Weights, shapes: _native.Geometry, epilogue: _native.Epilogue
) -> _native.Kernel:
    return _KERNEL_OF_WEIGHTS[type(weights)](weights, shapes, epilogue)


class FloatLayer(WeightedSum):
    """A layer with float weights, packed as float16 if that is asked for and they fit."""

    def prepare(self, node: Node[Any], context: Context) -> None:
        self.is_half = context.precision == "float16" and self._suits_half(node)
        super().prepare(node, context)

    def _suits_half(self, node: Node[Any]) -> bool:
        return all(x.data is None or fits_half(x.data) for x in filter(None, node.inputs))

    def _dense_weights(self, weights: Array, groups: int = 1, dilated: bool = False) -> _Weights:
        packing = _native.HalfConvWeights if self.is_half else _native.ConvWeights
        return packing(weights, groups, dilated)


def _is_depthwise(channels: int, filters: Shape, is_half: bool) -> bool:
    """Whether the depthwise kernel takes these filters. Any others are a group for each channel."""
    outputs, height, width, depth = filters
    if is_half and height * width > _native.MOST_HALF_PRODUCTS:
        return False
    packing = _native.HalfDepthwiseWeights if is_half else _native.DepthwiseWeights
    return depth == 1 and channels == outputs >= packing.FEWEST_CHANNELS


@backend.kernel("Conv2D", "DepthwiseConv2D", dtypes=["float32"])
class Convolution(FloatLayer):
    weights: _Weights
    winograd_weights: _native.WinogradWeights | None = None

    def _suits_half(self, node: Node[Any]) -> bool:
        """Some filters fit the depthwise kernel in float32 only, and are faster there."""
        sizes = node.inputs[0].shape[3], node.inputs[1].shape
        is_slower = _is_depthwise(*sizes, is_half=False) and not _is_depthwise(*sizes, is_half=True)
        return not is_slower and super()._suits_half(node)

    def pack_weights(self, weights: Array) -> None:
        self._parts: dict[bytes, _Weights] = {}
        channels = self.node.inputs[0].shape[3]
        if _is_depthwise(channels, weights.shape, self.is_half):
            packing = _native.HalfDepthwiseWeights if self.is_half else _native.DepthwiseWeights
            self.weights = packing(weights)
            return
        groups = channels // weights.shape[3]
        self.weights = self._dense_weights(weights, groups, self.node.attrs.dilations[1] > 1)
        # Winograd's transforms would cost float16 most of its digits.
        if groups == 1 and not self.is_half and self._suits_winograd(*weights.shape):
            self.winograd_weights = _native.WinogradWeights(weights)

    def _suits_winograd(self, outputs: int, height: int, width: int, depth: int) -> bool:
        attrs = self.node.attrs
        is_plain = (height, width, attrs.strides, attrs.dilations) == (3, 3, (1, 1), (1, 1))
        return is_plain and _native.WinogradWeights.suit(outputs, depth)

    @property
    def is_pointwise(self) -> bool:
        x, weights, *_ = self.node.inputs
        is_dense = weights.shape[1:] == (1, 1, x.shape[3])
        return is_dense and self.node.attrs.strides == (1, 1) and is_unpadded(self.node.attrs.pads)

    @property
    def may_regroup(self) -> bool:
        """Whether its sums may be split, or blended, with no change but in their rounding."""
        largest_weight = np.abs(self.node.inputs[1].data).max()
        return is_moderate(largest_weight) and is_moderate(np.abs(self.epilogue.bias).max())

    def linear(self, channels: Array | None = None, biased: bool = True) -> Self:
        """A copy with no activation, which reads only the input `channels` that are true."""
        kernel = copy.copy(self)
        bias = self.epilogue.bias
        kernel.epilogue = Epilogue(bias if biased else np.zeros_like(bias))
        if channels is not None:
            key = channels.tobytes()
            if key not in self._parts:
                self._parts[key] = self._dense_weights(self.node.inputs[1].data[..., channels])
            kernel.weights = self._parts[key]
        return kernel

    def steps(self) -> list[Step]:
        shapes = geometry(self.node, self.node.inputs[1].shape[1:3])
        epilogue = self.epilogue.native(self.residual)
        if self.winograd_weights is None:
            return [self.step(_convolving(self.weights, shapes, epilogue))]
        assert isinstance(self.weights, _native.ConvWeights)
        kernel = _native.cheaper_conv(self.winograd_weights, self.weights, shapes, epilogue)
        return [self.step(kernel)]


@backend.kernel("FullyConnected", dtypes=["float32"])
class FullyConnected(FloatLayer):
    weights: _Weights | _native.PackedWeights

    @staticmethod
    def refusal(node: Node[Any]) -> str | None:
        return weights_refusal(node)

    def pack_weights(self, weights: Array) -> None:
        # Most transformers are trained in 16 bits, and a token takes as long as their reading does.
        may_narrow = weights.size >= _LEAST_NARROWED_WEIGHTS and not self.is_half
        narrowed = _native.narrowed_weights(weights) if may_narrow else None
        self.weights = narrowed or self._dense_weights(weights[:, None, None, :])

    def steps(self) -> list[Step]:
        x, result = self.node.inputs[0], self.node.outputs[0]
        epilogue = self.epilogue.native(self.residual)
        if isinstance(self.weights, _native.PackedWeights):
            rows = math.prod(x.shape[:-1])
            return [self.step(_native.packed_product(self.weights, rows, False, epilogue))]
        shapes = _native.Geometry(image_shape(x.shape), image_shape(result.shape))
        return [self.step(_convolving(self.weights, shapes, epilogue))]
