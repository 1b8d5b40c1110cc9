"""Operators that rearrange elements, and the permute between layouts."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from opdock import Kernel, Node, ops
from opdock_cpu.formulas import Array, on_stored
from opdock_cpu.plugin import backend


@backend.permute
@backend.kernel("Transpose")
class Transpose(Kernel):
    """Also NHWC_TO_NCHW, NCHW_TO_NHWC and COPY, which are transpositions with other names."""

    @staticmethod
    def validate(node: Node[Any]) -> str | None:
        dtype = node.inputs[0].dtype
        return None if dtype.kind in "biufc" else f"cannot move elements of type {dtype}"

    def run(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        np.copyto(outputs[0], inputs[0].transpose(self.node.attrs.axes))


@on_stored("Reshape")
def reshape(node: Node[ops.Reshape], x: Array) -> Array:
    return x.reshape(node.attrs.shape)


@on_stored("Concat")
def concat(node: Node[ops.Concat], *parts: Array) -> Array:
    return np.concatenate(parts, node.attrs.axis)


@on_stored("Slice")
def take_slice(node: Node[ops.Slice], x: Array) -> Array:
    return x[node.attrs.slices]


@on_stored("Tile")
def tile(node: Node[ops.Tile], x: Array) -> Array:
    return np.tile(x, node.attrs.repeats)


@on_stored("Pad")
def pad(node: Node[ops.Pad], x: Array) -> Array:
    attrs = node.attrs
    if attrs.mode != "constant":
        return np.pad(x, attrs.pads, attrs.mode) if x.ndim else x
    y = np.full(node.outputs[0].shape, attrs.value, x.dtype)
    inside = (slice(before, before + n) for (before, _), n in zip(attrs.pads, x.shape, strict=True))
    y[tuple(inside)] = x
    return y
