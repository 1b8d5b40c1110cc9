"""Operators that only move elements, and so serve every type."""

import math
from typing import Any, Self

import numpy as np

from opdock import Node, Operand, ops
from opdock.sizes import same
from opdock_neon import _native
from opdock_neon.half import fits_half
from opdock_neon.kernel import NodeKernel
from opdock_neon.plugin import backend
from opdock_neon.sizes import is_fixed, is_unpadded
from opdock_neon.steps import Shape, Step, temporary

_LEAST_SHRINKING = 8
"""Resizing a channel at a time takes no vectors, and pays only for so many times fewer pixels."""


class _Movement(NodeKernel):
    @property
    def takes_half(self) -> bool:
        return True


def _keeps_its_elements(node: Node[Any]) -> bool:
    return bool(node.inputs[0].dtype.itemsize == node.outputs[0].dtype.itemsize)


@backend.kernel("Reshape")
@backend.kernel("Bitcast", when=_keeps_its_elements)
class Reshape(_Movement):
    def steps(self) -> list[Step]:
        return [Step(None, self.node.inputs, self.node.outputs[0])]


@backend.permute
@backend.kernel("Transpose")
class Transpose(_Movement):
    def steps(self) -> list[Step]:
        return [transposing(self.node.inputs[0], self.node.attrs.axes, self.node.outputs[0])]


def transposing(x: Operand, axes: tuple[int, ...], result: Operand) -> Step:
    moved = [axis for axis in axes if not same(x.shape[axis], 1)]
    if moved == sorted(moved) or same(x.size, 0):
        return Step(None, (x,), result)
    return Step(_native.transpose(x.dtype.itemsize, x.shape, axes), (x,), result)


@backend.kernel("Slice")
class Slice(_Movement):
    def steps(self) -> list[Step]:
        (x,), (result,) = self.node.inputs, self.node.outputs
        offset, strides = 0, []
        for axis, taken in enumerate(self.node.attrs.ranges):
            stride = math.prod(x.shape[axis + 1 :])
            offset += taken.start * stride
            strides.append(taken.step * stride)
        kernel = _native.strided_copy(x.dtype.itemsize, x.size, offset, result.shape, strides)
        return [Step(kernel, (x,), result)]


@backend.kernel("Tile")
class Tile(_Movement):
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
class Concat(_Movement):
    takes_empty_inputs = True

    def steps(self) -> list[Step]:
        parts, (result,) = self.node.inputs, self.node.outputs
        outer = result.shape[: self.node.attrs.axis]
        rows, width = math.prod(outer[:2]), math.prod(outer[2:])
        part_bytes = [math.prod(x.shape[len(outer) :]) * x.dtype.itemsize for x in parts]
        appends = same(rows * width, 1)
        return [Step(_native.concat(rows, width, part_bytes), parts, result, updates_input=appends)]


def _only_picks(node: Node[Any]) -> bool:
    is_alike = node.inputs[0].quantization == node.outputs[0].quantization
    return bool(node.attrs.mode == "nearest" and is_alike)


def sampling(attrs: "ops.Resize") -> _native.Sampling:
    coordinates = getattr(_native.Coordinates, attrs.coordinates)
    rounding = getattr(_native.Rounding, attrs.rounding)
    return _native.Sampling(coordinates, rounding, attrs.steps, attrs.shifts)


class Resize(NodeKernel):
    reads_planes = False
    """Whether the input's channels come first, so that only the small result is transposed."""

    def kernel(self, shape: Shape) -> _native.Kernel:
        raise NotImplementedError

    def absorb_writer(self, writer: Node[Any]) -> Self | None:
        before, after = math.prod(self.node.inputs[0].shape[1:3]), math.prod(self.node.attrs.size)
        is_transposed = writer.op in ("Permute", "Transpose") and writer.attrs.axes == (0, 2, 3, 1)
        is_known = is_fixed(before) and is_fixed(after)
        shrinks = is_known and before >= _LEAST_SHRINKING * after
        if not is_transposed or not shrinks or self.reads_planes:
            return None
        kernel = self.fused(inputs=writer.inputs)
        kernel.reads_planes = True
        return kernel

    def steps(self) -> list[Step]:
        (x,), (result,) = self.node.inputs, self.node.outputs
        if not self.reads_planes:
            return [Step(self.kernel(x.shape), (x,), result)]
        batch, channels, *sizes = x.shape
        planes = temporary(result, "planes", (batch, channels, *result.shape[1:3]))
        resizing = Step(self.kernel((batch * channels, *sizes, 1)), (x,), planes)
        return [resizing, transposing(planes, (0, 2, 3, 1), result)]


@backend.kernel("Resize", when=_only_picks)
class ResizeNearest(_Movement, Resize):
    def kernel(self, shape: Shape) -> _native.Kernel:
        size, attrs = self.node.inputs[0].dtype.itemsize, self.node.attrs
        return _native.resize_nearest(size, shape, attrs.size[0], attrs.size[1], sampling(attrs))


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
