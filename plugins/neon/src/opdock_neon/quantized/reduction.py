"""Pooling, reductions, softmax, and batches of matrix products."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

from opdock import Node, Quantization, ops
from opdock_neon import _native
from opdock_neon.float32 import reduction as floats
from opdock_neon.plugin import backend
from opdock_neon.quantized.encoding import (
    BYTE_TYPES,
    ByteKernel,
    encoding,
    output_encoding,
    parameters,
    per_tensor_refusal,
    through_floats,
)
from opdock_neon.quantized.unit_scale import in_input_steps
from opdock_neon.sizes import is_fixed
from opdock_neon.steps import Step
from opdock_neon.windows import geometry, window_refusal

_FEWEST_POOLED_CHANNELS = 8
_FEWEST_COMPARED_BYTES = 16
_LONGEST_WINDOW = 2**20


def _pooling(
    node: Node[Any], shapes: _native.Geometry, is_average: bool, factor: int = 1
) -> list[Step]:
    (x,), steps = node.inputs, parameters(node.inputs[0])
    scaled = x
    if factor != 1:
        scaled = replace(x, quantization=Quantization(steps.scale * factor, steps.zero_point))
    kernel = _native.quantized_pool(shapes, is_average, encoding(scaled), output_encoding(node))
    return [Step(kernel, (x,), node.outputs[0])]


@backend.kernel("AveragePool2D", "MaxPool2D", dtypes=BYTE_TYPES)
class Pool(ByteKernel):
    @staticmethod
    def refusal(node: Node[Any]) -> str | None:
        if math.prod(node.attrs.window) > _native.MOST_POOLED_BYTES:
            return "its sums might not fit 32 bits"
        return window_refusal(node) or per_tensor_refusal(node)

    def steps(self) -> list[Step]:
        attrs = self.node.attrs
        is_average = isinstance(attrs, ops.AveragePool2D)
        return _pooling(self.node, geometry(self.node, attrs.window), is_average)


@backend.kernel("Mean", "ReduceMax", "ReduceMin", "Sum", dtypes=BYTE_TYPES)
class Reduce(ByteKernel):
    """A mean, a sum or a maximum over neighbouring axes, with channels after them, is a pooling."""

    def steps(self) -> list[Step]:
        shape, axes = self.node.inputs[0].shape, self.node.attrs.axes
        if self.node.op != "ReduceMin" and axes and axes[-1] - axes[0] < len(axes):
            outer, inner = math.prod(shape[: axes[0]]), math.prod(shape[axes[-1] + 1 :])
            length = math.prod(shape[axes[0] : axes[-1] + 1])
            is_known = is_fixed(inner) and is_fixed(length)
            if is_known and inner >= _FEWEST_POOLED_CHANNELS and 0 < length <= _LONGEST_WINDOW:
                images = (outer, 1, length, inner), (outer, 1, 1, inner)
                shapes = _native.Geometry(*images, x=_native.Slide(length))
                factor = length if self.node.op == "Sum" else 1
                return _pooling(self.node, shapes, self.node.op != "ReduceMax", factor)
        if self._picks_among_many_bytes():
            from opdock_neon.generic.reduction import reducing  # few models have any

            return reducing(self.node.op, self.node.inputs[0], axes, self.node.outputs[0])
        return through_floats(floats.Reduce, in_input_steps(self.node))

    def _picks_among_many_bytes(self) -> bool:
        """Whether each result is one of the input's bytes, from a run that fills a vector."""
        (x,), (y,), axes = self.node.inputs, self.node.outputs, self.node.attrs.axes
        if self.node.op not in ("ReduceMax", "ReduceMin") or not axes:
            return False
        run = math.prod(x.shape[axes[-1] :])
        is_short = is_fixed(run) and run < _FEWEST_COMPARED_BYTES
        return not is_short and (x.dtype, x.quantization) == (y.dtype, y.quantization)


@backend.kernel("Softmax", dtypes=BYTE_TYPES)
class Softmax(ByteKernel):
    def steps(self) -> list[Step]:
        return through_floats(floats.Softmax, self.node)


@backend.kernel("LogSoftmax", dtypes=BYTE_TYPES)
class LogSoftmax(ByteKernel):
    def steps(self) -> list[Step]:
        return through_floats(floats.LogSoftmax, self.node)
