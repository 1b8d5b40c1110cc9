"""Operators that only move elements, and so serve every type."""

import math
from typing import Any

import numpy as np

from opdock import Node, Operand
from opdock_neon import _native
from opdock_neon.kernel import NodeKernel
from opdock_neon.plugin import backend
from opdock_neon.steps import Array, Step

_FILLED = -1
_LONG_AXIS_BYTES = 512


@backend.kernel("Reshape", "Bitcast", when=lambda node: node.inputs[0].size == node.outputs[0].size)
class Reshape(NodeKernel):
    def steps(self) -> list[Step]:
        return [Step(None, self.node.inputs, self.node.outputs[0])]


@backend.permute
@backend.kernel("Transpose")
class Transpose(NodeKernel):
    def steps(self) -> list[Step]:
        return [transposing(self.node.inputs[0], self.node.attrs.axes, self.node.outputs[0])]


def transposing(x: Operand, axes: tuple[int, ...], result: Operand) -> Step:
    moved = [axis for axis in axes if x.shape[axis] > 1]
    if moved == sorted(moved):
        return Step(None, (x,), result)
    return Step(_native.transpose(x.dtype.itemsize, x.shape, axes), (x,), result)


@backend.kernel("Slice")
class Slice(NodeKernel):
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
class Tile(NodeKernel):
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
class Concat(NodeKernel):
    def steps(self) -> list[Step]:
        parts, (result,) = self.node.inputs, self.node.outputs
        outer = result.shape[: self.node.attrs.axis]
        rows, width = math.prod(outer[:2]), math.prod(outer[2:])
        part_bytes = [part.nbytes // (rows * width) for part in parts]
        return [Step(_native.concat(rows, width, part_bytes), parts, result)]


def _only_picks(node: Node[Any]) -> bool:
    is_alike = node.inputs[0].quantization == node.outputs[0].quantization
    return bool(node.attrs.mode == "nearest" and is_alike)


@backend.kernel("Resize", when=_only_picks)
class ResizeNearest(NodeKernel):
    def steps(self) -> list[Step]:
        (x,), attrs = self.node.inputs, self.node.attrs
        batch, height, width, _ = x.shape
        rows = np.arange(batch)[:, None] * height + attrs.taps(0, height).lower
        columns = attrs.taps(1, width).lower
        fill = bytes(x.dtype.itemsize)
        kernel = _native.remap(x.shape, rows.ravel().tolist(), columns.tolist(), 0, 0, fill)
        return [Step(kernel, (x,), self.node.outputs[0])]


@backend.kernel("Pad")
class Pad(NodeKernel):
    """The last axes are taken as an image's height, width and channels."""

    def steps(self) -> list[Step]:
        (x,), (result,) = self.node.inputs, self.node.outputs
        missing = max(3 - x.rank, 0)
        shape, pads = (1,) * missing + x.shape, ((0, 0),) * missing + self.node.attrs.pads
        # Channels are only ever filled, pixel by pixel. For anything more, they become the width.
        is_long = shape[-1] * x.dtype.itemsize >= _LONG_AXIS_BYTES
        if any(pads[-1]) and (is_long or self.node.attrs.mode != "constant"):
            shape, pads = (*shape, 1), (*pads, (0, 0))
        rows, columns = (
            self._sources(shape[:-2], pads[:-2]),
            self._sources(shape[-2:-1], pads[-2:-1]),
        )
        fill = np.array(self.node.attrs.value).astype(x.dtype).tobytes()
        image, (before, after) = (1, math.prod(shape[:-2]), *shape[-2:]), pads[-1]
        return [Step(_native.remap(image, rows, columns, before, after, fill), (x,), result)]

    def _sources(self, shape: tuple[int, ...], pads: tuple[tuple[int, int], ...]) -> list[int]:
        """For each position in the padded axes, the position that it is copied from."""
        positions: Array = np.arange(math.prod(shape)).reshape(shape)
        mode = self.node.attrs.mode
        options: dict[str, Any] = {"constant_values": _FILLED} if mode == "constant" else {}
        return list(np.pad(positions, pads, mode, **options).ravel().tolist())
