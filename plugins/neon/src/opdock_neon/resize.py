"""Resizing images: to the nearest pixel in any type, and bilinearly in float32."""

from __future__ import annotations

import math
from typing import Any, Self

from opdock import Node, ops
from opdock_neon import _native
from opdock_neon.kernel import NodeKernel
from opdock_neon.movement import Movement, transposing
from opdock_neon.plugin import backend
from opdock_neon.sizes import is_fixed
from opdock_neon.steps import Shape, Step, temporary

_LEAST_SHRINKING = 8
"""Resizing a channel at a time takes no vectors, and pays only for so many times fewer pixels."""


def _only_picks(node: Node[Any]) -> bool:
    is_alike = node.inputs[0].quantization == node.outputs[0].quantization
    return bool(node.attrs.mode == "nearest" and is_alike)


def sampling(attrs: ops.Resize) -> _native.Sampling:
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
class ResizeNearest(Movement, Resize):
    def kernel(self, shape: Shape) -> _native.Kernel:
        size, attrs = self.node.inputs[0].dtype.itemsize, self.node.attrs
        return _native.resize_nearest(size, shape, attrs.size[0], attrs.size[1], sampling(attrs))


@backend.kernel("Resize", dtypes=["float32"], when=lambda node: node.attrs.mode == "linear")
class ResizeLinear(Resize):
    def kernel(self, shape: Shape) -> _native.Kernel:
        height, width = self.node.attrs.size
        return _native.resize(shape, height, width, sampling(self.node.attrs))
