"""Convolutions, and the nodes that they absorb."""

import copy
from typing import Any, Self

import numpy as np

from opdock import Node, Operand, ops
from opdock.sizes import same
from opdock_neon import _native
from opdock_neon.float32.epilogue import Epilogue, is_moderate
from opdock_neon.kernel import NodeKernel
from opdock_neon.plugin import backend
from opdock_neon.sizes import is_unpadded
from opdock_neon.steps import Array, Step, image_shape
from opdock_neon.transposed import PhaseConvolutions, transposed_refusal
from opdock_neon.windows import geometry, weights_refusal, window_refusal

_MOST_WINOGRAD_FILTERS = 256 * 256
"""Winograd's weights are four times as large. Beyond this, fetching them eats up the gain."""


def _infinity_refusal(node: Node[Any]) -> str | None:
    """Windows are padded with zeros, which such a weight would turn into NaN."""
    return None if np.isfinite(node.inputs[1].data).all() else "a weight is not finite"


class WeightedSum(NodeKernel):
    """A kernel with packed weights and an epilogue.

    A tensor that is added to the sums follows the prepared inputs in the fused node.
    """

    prepared_inputs: tuple[int, ...] = (1, 2)
    takes_residual = True
    epilogue: Epilogue

    @staticmethod
    def refusal(node: Node[Any]) -> str | None:
        return weights_refusal(node) or window_refusal(node) or _infinity_refusal(node)

    def pack(self, node: Node[Any]) -> None:
        _, weights, bias, *_ = *node.inputs, None
        values = np.zeros(weights.shape[0], np.float32) if bias is None else bias.data.ravel()
        self.epilogue = Epilogue(values).clamped(node.attrs.activation)
        self.pack_weights(weights.data)

    def pack_weights(self, weights: Array) -> None:
        raise NotImplementedError

    @property
    def residual(self) -> Operand | None:
        return next(iter(self.node.inputs[self._own_inputs :]), None)

    @property
    def _own_inputs(self) -> int:
        return 1 + len(self.prepared_inputs)

    def step(self, kernel: _native.Kernel) -> Step:
        inputs = (self.node.inputs[0], *self.node.inputs[self._own_inputs :])
        return Step(kernel, inputs, self.node.outputs[0])

    def absorb_reader(self, reader: Node[Any]) -> Self | None:
        if len(reader.variable_inputs) > 1:
            return self._absorb_residual(reader)
        epilogue = self.epilogue.followed_by(reader)
        if epilogue is None:
            return None
        kernel = self.fused(outputs=reader.outputs)
        kernel.epilogue = epilogue
        return kernel

    def _absorb_residual(self, reader: Node[Any]) -> Self | None:
        has_room = self.takes_residual and self.residual is None and self.epilogue.is_linear
        if not has_room or not isinstance(reader.attrs, ops.Add):
            return None
        a, b = reader.inputs
        if not same(a.shape, b.shape):
            return None
        residual = b if a.name == self.node.outputs[0].name else a
        kernel = self.fused(inputs=self._with_residual(residual), outputs=reader.outputs)
        kernel.epilogue = self.epilogue.clamped(reader.attrs.activation)
        return kernel

    def absorb_writer(self, writer: Node[Any]) -> Self | None:
        """A residual that was padded with channels of zeros is read as it was."""
        if self.residual is None or self.residual.name != writer.outputs[0].name:
            return None
        if not isinstance(writer.attrs, ops.Pad) or not writer.attrs.fills_with_zeros(
            self.residual
        ):
            return None
        *outer, (before, _) = writer.attrs.pads
        if not is_unpadded([*outer, [before]]):
            return None
        return self.fused(inputs=self._with_residual(writer.inputs[0]))

    def _with_residual(self, residual: Operand) -> tuple[Operand | None, ...]:
        return *(*self.node.inputs, None)[: self._own_inputs], residual


@backend.kernel("Conv2D", "DepthwiseConv2D", dtypes=["float32"])
class Convolution(WeightedSum):
    weights: _native.ConvWeights | _native.DepthwiseWeights
    winograd_weights: _native.WinogradWeights | None = None

    def pack_weights(self, weights: Array) -> None:
        self._parts: dict[bytes, _native.ConvWeights] = {}
        channels = self.node.inputs[0].shape[3]
        groups = channels // weights.shape[3]
        if groups == channels == len(weights) >= _native.FEWEST_DEPTHWISE_CHANNELS:
            self.weights = _native.DepthwiseWeights(weights)
        else:
            self.weights = _native.ConvWeights(weights, groups, self.node.attrs.dilations[1] > 1)
            if groups == 1 and self._suits_winograd(*weights.shape):
                self.winograd_weights = _native.WinogradWeights(weights)

    def _suits_winograd(self, outputs: int, height: int, width: int, depth: int) -> bool:
        attrs = self.node.attrs
        return (
            (height, width, attrs.strides, attrs.dilations) == (3, 3, (1, 1), (1, 1))
            and min(outputs, depth) >= _native.FEWEST_WINOGRAD_CHANNELS
            and outputs * depth <= _MOST_WINOGRAD_FILTERS
        )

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
                self._parts[key] = _native.ConvWeights(self.node.inputs[1].data[..., channels])
            kernel.weights = self._parts[key]
        return kernel

    def steps(self) -> list[Step]:
        shapes = geometry(self.node, self.node.inputs[1].shape[1:3])
        epilogue = self.epilogue.native(self.residual)
        if isinstance(self.weights, _native.DepthwiseWeights):
            return [self.step(_native.depthwise(self.weights, shapes, epilogue))]
        if self.winograd_weights is None:
            return [self.step(_native.conv(self.weights, shapes, epilogue))]
        kernel = _native.cheaper_conv(self.winograd_weights, self.weights, shapes, epilogue)
        return [self.step(kernel)]


@backend.kernel("FullyConnected", dtypes=["float32"])
class FullyConnected(WeightedSum):
    @staticmethod
    def refusal(node: Node[Any]) -> str | None:
        return weights_refusal(node)

    def pack_weights(self, weights: Array) -> None:
        self.weights = _native.ConvWeights(weights[:, None, None, :])

    def steps(self) -> list[Step]:
        x, result = self.node.inputs[0], self.node.outputs[0]
        shapes = _native.Geometry(image_shape(x.shape), image_shape(result.shape))
        return [self.step(_native.conv(self.weights, shapes, self.epilogue.native(self.residual)))]


@backend.kernel("TransposeConv2D", dtypes=["float32"])
class TransposeConvolution(WeightedSum):
    takes_residual = False

    @staticmethod
    def refusal(node: Node[Any]) -> str | None:
        return transposed_refusal(node) or _infinity_refusal(node)

    def pack_weights(self, weights: Array) -> None:
        self.phases = PhaseConvolutions(self.node, weights, Convolution)

    def steps(self) -> list[Step]:
        return self.phases.steps(self.node, self._finish)

    def _finish(self, kernel: Convolution, pixels: int) -> None:
        kernel.epilogue = self.epilogue.repeated(pixels)
