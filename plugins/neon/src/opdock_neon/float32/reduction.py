"""Pooling, reductions and normalizations."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from opdock import Operand, ops
from opdock.sizes import same
from opdock_neon import _native
from opdock_neon._native import Reduction
from opdock_neon.half import HALF
from opdock_neon.kernel import NodeKernel
from opdock_neon.movement import transposing
from opdock_neon.plugin import backend
from opdock_neon.sizes import is_fixed, is_unpadded
from opdock_neon.steps import Step, constant, image_shape, temporary
from opdock_neon.windows import geometry, window_refusal

_REDUCTIONS = {
    "Mean": Reduction.sum,
    "Sum": Reduction.sum,
    "ReduceMax": Reduction.max,
    "ReduceMin": Reduction.min,
}


def reducing_floats(op: str, x: Operand, axes: Sequence[int], result: Operand) -> list[Step]:
    """One axis at a time from the last, so an image's rows are first read by their own threads."""
    axes = [axis for axis in axes if not same(x.shape[axis], 1)]
    if not axes:
        return [Step(None, (x,), result)]
    steps = []
    for axis in reversed(axes):
        before, length, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
        outer, inner = math.prod(before), math.prod(after)
        kernel = None
        if not same(outer * inner, 0):
            kernel = _native.reduce(_REDUCTIONS[op], outer, length, inner, op == "Mean")
        reduced = result if axis == axes[0] else temporary(result, str(axis), (*before, 1, *after))
        steps.append(Step(kernel, (x,), reduced))
        x = reduced
    return steps


@backend.kernel(*_REDUCTIONS, dtypes=["float32"])
class Reduce(NodeKernel):
    takes_empty_inputs = True

    def steps(self) -> list[Step]:
        node = self.node
        return reducing_floats(node.op, node.inputs[0], node.attrs.axes, node.outputs[0])


@backend.kernel("AveragePool2D", "MaxPool2D", dtypes=["float32"])
class Pool(NodeKernel):
    refusal = staticmethod(window_refusal)

    @property
    def takes_half(self) -> bool:
        return self.node.op == "MaxPool2D" and not self._is_global

    @property
    def _is_global(self) -> bool:
        attrs = self.node.attrs
        is_plain = attrs.activation == ops.Activation() and is_unpadded(attrs.pads)
        return is_plain and same(attrs.window, self.node.inputs[0].shape[1:3])

    def steps(self) -> list[Step]:
        (x,), (result,), attrs = self.node.inputs, self.node.outputs, self.node.attrs
        is_average = isinstance(attrs, ops.AveragePool2D)
        if self._is_global:
            return reducing_floats("Mean" if is_average else "ReduceMax", x, (1, 2), result)
        if same(x.shape[3], 1):
            return self._axis_by_axis(x, result)
        return [self._pooling(geometry(self.node, attrs.window), x, result, attrs.activation)]

    def _pooling(
        self, shapes: _native.Geometry, x: Operand, y: Operand, bounds: ops.Activation
    ) -> Step:
        make = _native.half_pool if x.dtype == HALF else _native.pool
        return Step(make(shapes, self.node.op == "AveragePool2D", *bounds), (x,), y)

    def _axis_by_axis(self, x: Operand, result: Operand) -> list[Step]:
        """Vectors hold channels. With only one, the lines along an axis take their place."""
        attrs, steps = self.node.attrs, []
        moves = [
            (attrs.window[at], attrs.strides[at], attrs.dilations[at], *attrs.pads[at])
            for at in range(2)
        ]
        axes = [at + 1 for at in range(2) if not same(moves[at], (1, 1, 1, 0, 0))] or [1]
        for axis in axes:
            outer, inner = math.prod(x.shape[:axis]), math.prod(x.shape[axis + 1 :])
            size, count = x.shape[axis], result.shape[axis]
            shape = (*x.shape[:axis], count, *x.shape[axis + 1 :])
            y = result if axis == axes[-1] else temporary(result, "rows", shape)
            bounds = attrs.activation if y is result else ops.Activation()
            slide = _native.Slide(*moves[axis - 1][:4])
            if not same(inner, 1):
                shapes = _native.Geometry((outer, size, 1, inner), (outer, count, 1, inner), slide)
                steps.append(self._pooling(shapes, x, y, bounds))
            else:
                lines = temporary(y, "lines", (size, outer))
                pooled = temporary(y, "pooled", (count, outer))
                shapes = _native.Geometry((1, size, 1, outer), (1, count, 1, outer), slide)
                steps += [
                    transposing(replace(x, shape=(outer, size)), (1, 0), lines),
                    self._pooling(shapes, lines, pooled, bounds),
                    transposing(pooled, (1, 0), y),
                ]
            x = y
        return steps


@backend.kernel("Softmax", dtypes=["float32"])
class Softmax(NodeKernel):
    def steps(self) -> list[Step]:
        (x,), (result,), axis = self.node.inputs, self.node.outputs, self.node.attrs.axis
        if axis == x.rank - 1:
            return [self._along_last_axis(x, result)]
        swap = (*range(axis), x.rank - 1, *range(axis + 1, x.rank - 1), axis)
        shape = [x.shape[axis] for axis in swap]
        logits, weights = temporary(result, "logits", shape), temporary(result, "weights", shape)
        return [
            transposing(x, swap, logits),
            self._along_last_axis(logits, weights),
            transposing(weights, swap, result),
        ]

    def _along_last_axis(self, x: Operand, result: Operand) -> Step:
        return Step(_native.softmax(image_shape(x.shape), self.node.attrs.beta), (x,), result)


@backend.kernel("LogSoftmax", dtypes=["float32"])
class LogSoftmax(Softmax):
    def _along_last_axis(self, x: Operand, result: Operand) -> Step:
        return Step(_native.log_softmax(image_shape(x.shape)), (x,), result)


@backend.kernel("LayerNorm", "RmsNorm", dtypes=["float32"])
class LayerNorm(NodeKernel):
    def steps(self) -> list[Step]:
        x, scale, bias, *_ = *self.node.inputs, None, None
        (result,), steps = self.node.outputs, []

        def filled(value: float) -> Operand:
            if is_fixed(x.shape[-1]):
                return constant(np.full(x.shape[-1], value, np.float32))
            values = temporary(result, f"all {value}", x.shape[-1:])
            repeat = _native.strided_copy(x.dtype.itemsize, 1, 0, values.shape, [0])
            steps.append(Step(repeat, (constant(np.array(value, np.float32)),), values))
            return values

        inputs = x, scale or filled(1), bias or filled(0)
        make = _native.layer_norm if self.node.op == "LayerNorm" else _native.rms_norm
        kernel = make(image_shape(x.shape), self.node.attrs.epsilon)
        return [*steps, Step(kernel, inputs, result)]
