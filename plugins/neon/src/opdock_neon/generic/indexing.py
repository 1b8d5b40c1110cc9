"""Gathers and scatters."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from opdock import Node, Operand
from opdock_neon import _native
from opdock_neon.generic.loops import STORED, loop_type
from opdock_neon.kernel import NodeKernel
from opdock_neon.plugin import backend
from opdock_neon.steps import Step

_COMBINING = {"add": "Add", "mul": "Mul", "max": "Maximum", "min": "Minimum"}


def indices_refusal(indices: Operand) -> str | None:
    if indices.dtype not in (np.int32, np.int64):
        return "its indices are neither int32 nor int64"
    return None


class _Indexed(NodeKernel):
    @staticmethod
    def refusal(node: Node[Any]) -> str | None:
        return indices_refusal(node.inputs[1])

    def kernel(self, element_size: int, index_size: int) -> _native.Kernel:
        raise NotImplementedError

    def steps(self) -> list[Step]:
        x, indices, *_ = self.node.inputs
        kernel = self.kernel(x.dtype.itemsize, indices.dtype.itemsize)
        (result,) = self.node.outputs
        return [Step(kernel, self.node.inputs, result, updates_input=isinstance(self, _Scatter))]


@backend.kernel("Gather")
class Gather(_Indexed):
    def kernel(self, element_size: int, index_size: int) -> _native.Kernel:
        x, indices = self.node.inputs
        axis, shared = self.node.attrs.axis, self.node.attrs.batch_axes
        batch, outer = math.prod(x.shape[:shared]), math.prod(x.shape[shared:axis])
        item_bytes = math.prod(x.shape[axis + 1 :]) * element_size
        count = math.prod(indices.shape[shared:])
        return _native.gather(
            batch, outer, [x.shape[axis]], item_bytes, count, index_size, self.node.attrs.from_end
        )


@backend.kernel("GatherNd")
class GatherNd(_Indexed):
    def kernel(self, element_size: int, index_size: int) -> _native.Kernel:
        (x, indices), shared = self.node.inputs, self.node.attrs.batch_axes
        end = shared + int(indices.shape[-1])
        batch, count = math.prod(x.shape[:shared]), math.prod(indices.shape[shared:-1])
        item_bytes = math.prod(x.shape[end:]) * element_size
        return _native.gather(
            batch, 1, x.shape[shared:end], item_bytes, count, index_size, self.node.attrs.from_end
        )


@backend.kernel("GatherElements")
class GatherElements(_Indexed):
    def kernel(self, element_size: int, index_size: int) -> _native.Kernel:
        (x, indices), axis = self.node.inputs, self.node.attrs.axis
        return _native.gather_elements(element_size, x.shape, indices.shape, axis, index_size)


class _Scatter(_Indexed):
    """Its output may be given the address of its first input, which is then updated in place."""

    takes_empty_inputs = True  # as where a mask picks nothing

    @staticmethod
    def refusal(node: Node[Any]) -> str | None:
        type_name = node.outputs[0].type_name
        if node.attrs.combine != "replace" and type_name not in STORED:
            return f"it cannot {node.attrs.combine} {type_name}"
        return _Indexed.refusal(node)

    def combine(self) -> _native.ElementLoop | None:
        x, combine = self.node.inputs[0], self.node.attrs.combine
        if combine == "replace":
            return None
        op = "Or" if combine == "add" and x.dtype.kind == "b" else _COMBINING[combine]
        return _native.ElementLoop(op, loop_type(x))


@backend.kernel("ScatterNd")
class ScatterNd(_Scatter):
    def kernel(self, element_size: int, index_size: int) -> _native.Kernel:
        x, indices, _ = self.node.inputs
        depth = int(indices.shape[-1])
        item_size, count = math.prod(x.shape[depth:]), math.prod(indices.shape[:-1])
        lengths = x.shape[:depth]
        return _native.scatter(
            self.combine(),
            element_size,
            lengths,
            item_size,
            count,
            index_size,
            self.node.attrs.from_end,
        )


@backend.kernel("ScatterElements")
class ScatterElements(_Scatter):
    def kernel(self, element_size: int, index_size: int) -> _native.Kernel:
        (x, indices, _), axis = self.node.inputs, self.node.attrs.axis
        return _native.scatter_elements(
            self.combine(), element_size, x.shape, indices.shape, axis, index_size
        )
