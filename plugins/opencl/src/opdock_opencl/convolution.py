"""Convolutions and fully connected layers, with weights packed and uploaded once."""

import math
from typing import Any

import numpy as np

from opdock import Node, Operand, ops
from opdock_opencl.context import Array, DeviceContext
from opdock_opencl.device import Program
from opdock_opencl.kernel import LARGEST_INDEX, REAL_TYPES, Launch, RealKernel, window_refusal
from opdock_opencl.plugin import backend
from opdock_opencl.records import Channels, Extent, Window, ceil_div

# What a work-item keeps in registers: a vector for each of so many channels, or rows.
_BLOCK = 8
_ROWS = 4

_LARGEST_LEVEL = 255
_LARGEST_SUM = np.iinfo(np.int32).max


class Weighted(RealKernel):
    """Uploads the weights, with each output channel's scale and bias as real values."""

    program = Program("convolution").defining(BLOCK=_BLOCK, ROWS=_ROWS)
    prepared_inputs = (1, 2)
    block = _BLOCK
    """How many output channels have their weights interleaved."""

    @staticmethod
    def validate(node: Node[Any]) -> str | None:
        _, weights, bias = node.inputs
        if weights.data is None or (bias is not None and bias.data is None):
            return "the weights and the bias must be constant"
        if weights.size * _BLOCK > 2 * LARGEST_INDEX:
            return f"the weights {weights} are too large to index"
        if weights.quantization is not None and _may_overflow(weights):
            return "its sums may not fit in 32 bits"
        if weights.rank == 4 and not np.isfinite(weights.data).all():
            return "a weight is not finite, and would turn the padding into NaN"
        reason = window_refusal(node, weights.shape[2:]) if weights.rank == 4 else None
        return reason or RealKernel.validate(node)

    def groups(self) -> int:
        return int(getattr(self.node.attrs, "groups", 1))

    def prepare(self, node: Node[Any], context: DeviceContext) -> None:
        super().prepare(node, context)
        x, weights, bias = node.inputs
        outputs, inputs = weights.shape[:2]
        self.channels = Channels(self.groups(), inputs, outputs // self.groups())
        scales = np.ones(outputs)
        if weights.quantization is not None:
            scales *= x.quantization.scale * weights.quantization.scales.astype(np.float64)
        biases = np.zeros(outputs) if bias is None else bias.data * scales
        by_tap = np.moveaxis(_centred(weights), 1, -1)
        arrays = (by_tap, scales.astype(np.float32), biases.astype(np.float32))
        self.constants = [context.constant(self._interleaved(array)) for array in arrays]

    def matrix_product(self, rows: int) -> Launch:
        items = ceil_div(self.channels.outputs, self.lanes) * ceil_div(rows, _ROWS)
        return self.coded_launch("fully_connected", items, *self.constants, self.channels, rows)

    def _interleaved(self, array: Array) -> Array:
        """From [output][...] to [group][block][...][output in the block], filled up with zeros."""
        groups, outputs = self.channels.groups, self.channels.outputs
        blocks, depth = ceil_div(outputs, self.block), math.prod(array.shape[1:])
        filled = np.zeros((groups, blocks * self.block, depth), array.dtype)
        filled[:, :outputs] = array.reshape(groups, outputs, depth)
        return filled.reshape(groups, blocks, self.block, depth).swapaxes(2, 3)


@backend.kernel("FullyConnected", dtypes=REAL_TYPES)
class FullyConnected(Weighted):
    def configure(self, node: Node[ops.FullyConnected]) -> None:
        self.launch = self.matrix_product(math.prod(node.outputs[0].shape[:-1]))


@backend.kernel("Conv2D", "TransposeConv2D", dtypes=REAL_TYPES)
class Convolution(Weighted):
    def configure(self, node: Node[Any]) -> None:
        x, weights, _ = node.inputs
        attrs, taps, pixels = node.attrs, weights.shape[2:], math.prod(x.shape[2:])
        is_pointwise = taps == attrs.strides == (1, 1) and attrs.pads == ((0, 0), (0, 0))
        if not is_pointwise:
            self.launch = self._convolve(Window.of(node, taps))
        elif pixels == 1 and attrs.groups == 1:
            self.launch = self.matrix_product(x.shape[0])
        else:
            # With no neighbours to mind, the image is one long row and only one vector is short.
            window = Window(Extent.pointwise(1), Extent.pointwise(pixels), x.size)
            self.launch = self._convolve(window)

    def _convolve(self, window: Window) -> Launch:
        is_transposed = isinstance(self.node.attrs, ops.TransposeConv2D)
        width = window.columns.output
        step = window.columns.stride if is_transposed else 1
        tiles = ceil_div(width, step * self.lanes) * min(step, width)
        blocks = self.channels.groups * ceil_div(self.channels.outputs, _BLOCK)
        items = self.node.outputs[0].shape[0] * blocks * window.rows.output * tiles
        arguments = (*self.constants, window, self.channels, is_transposed)
        return self.coded_launch("convolve", items, *arguments)


@backend.kernel("DepthwiseConv2D", dtypes=REAL_TYPES)
class Depthwise(Weighted):
    block = 1

    def groups(self) -> int:
        return int(self.node.inputs[0].shape[1])

    def configure(self, node: Node[ops.DepthwiseConv2D]) -> None:
        batch, channels, height, width = node.outputs[0].shape
        items = batch * channels * ceil_div(height, _ROWS) * ceil_div(width, self.lanes)
        window = Window.of(node, node.inputs[1].shape[2:])
        self.launch = self.coded_launch("depthwise", items, *self.constants, window, self.channels)


def _centred(weights: Operand) -> Array:
    """Quantized weights less their zero points, and others as they are."""
    assert weights.data is not None
    if weights.quantization is None:
        return weights.data
    zero_points = weights.quantization.zero_points.astype(np.int16)
    return np.asarray(weights.data - zero_points.reshape(-1, *[1] * (weights.rank - 1)))


def _may_overflow(weights: Operand) -> bool:
    depth = math.prod(weights.shape[1:])
    if depth * _LARGEST_LEVEL**2 <= _LARGEST_SUM:
        return False
    totals = np.abs(_centred(weights)).reshape(-1, depth).sum(axis=1, dtype=np.int64)
    return bool(totals.max(initial=0) * _LARGEST_LEVEL > _LARGEST_SUM)
