"""Operators that only move elements, and so serve every type."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from opdock import Node, Operand
from opdock.sizes import same
from opdock_neon import _native
from opdock_neon.half import fits_half
from opdock_neon.kernel import NodeKernel
from opdock_neon.plugin import backend
from opdock_neon.program import saturated
from opdock_neon.sizes import is_fixed, is_unpadded
from opdock_neon.steps import Step


class Movement(NodeKernel):
    @property
    def takes_half(self) -> bool:
        return True


def _keeps_its_elements(node: Node[Any]) -> bool:
    return bool(node.inputs[0].dtype.itemsize == node.outputs[0].dtype.itemsize)


@backend.kernel("Reshape")
@backend.kernel("Bitcast", when=_keeps_its_elements)
class Reshape(Movement):
    def steps(self) -> list[Step]:
        return [Step(None, self.node.inputs, self.node.outputs[0])]


@backend.permute
@backend.kernel("Transpose")
class Transpose(Movement):
    def steps(self) -> list[Step]:
        return [transposing(self.node.inputs[0], self.node.attrs.axes, self.node.outputs[0])]


def transposing(x: Operand, axes: tuple[int, ...], result: Operand) -> Step:
    moved = [axis for axis in axes if not same(x.shape[axis], 1)]
    if moved == sorted(moved) or same(x.size, 0):
        return Step(None, (x,), result)
    return Step(_native.transpose(x.dtype.itemsize, x.shape, axes), (x,), result)


@backend.kernel("Slice")
class Slice(Movement):
    def steps(self) -> list[Step]:
        (x,), (result,) = self.node.inputs, self.node.outputs
        offset, strides = 0, []
        for axis, taken in enumerate(self.node.attrs.ranges):
            stride = math.prod(x.shape[axis + 1 :])
            offset += taken.start * stride
            strides.append(taken.step * stride)
        # An open range may start or step far outside the axis, and is then empty or one element.
        offset, *strides = (saturated(n) if is_fixed(n) else n for n in (offset, *strides))
        kernel = _native.strided_copy(x.dtype.itemsize, x.size, offset, result.shape, strides)
        return [Step(kernel, (x,), result)]


@backend.kernel("Tile")
class Tile(Movement):
    def steps(self) -> list[Step]:
        (x,), (result,) = self.node.inputs, self.node.outputs
        shape, strides = [], []
        for axis, repeats in enumerate(self.node.attrs.repeats):
            shape += [repeats, x.shape[axis]]
            strides += [0, math.prod(x.shape[axis + 1 :])]
        return [
            Step(_native.strided_copy(x.dtype.itemsize, x.size, 0, shape, strides), (x,), result)
        ]


@backend.kernel("Concat")
class Concat(Movement):
    takes_empty_inputs = True

    def steps(self) -> list[Step]:
        parts, (result,) = self.node.inputs, self.node.outputs
        outer = result.shape[: self.node.attrs.axis]
        rows, width = math.prod(outer[:2]), math.prod(outer[2:])
        part_bytes = [math.prod(x.shape[len(outer) :]) * x.dtype.itemsize for x in parts]
        appends = same(rows * width, 1)
        return [Step(_native.concat(rows, width, part_bytes), parts, result, updates_input=appends)]


@backend.kernel("Pad")
class Pad(NodeKernel):
    @property
    def takes_half(self) -> bool:
        return self.node.inputs[0].dtype.kind == "f" and fits_half(self.node.attrs.value)

    def steps(self) -> list[Step]:
        (x,), attrs = self.node.inputs, self.node.attrs
        if is_unpadded(attrs.pads):
            return [Step(None, (x,), self.node.outputs[0])]
        before, after = ([pair[side] for pair in attrs.pads] for side in range(2))
        fill = np.array(attrs.value).astype(x.dtype).tobytes()
        kernel = _native.pad(x.shape, before, after, getattr(_native.PadMode, attrs.mode), fill)
        return [Step(kernel, (x,), self.node.outputs[0])]
