"""Reductions, searches and running sums that have no micro-kernels."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from opdock import Node, Operand
from opdock.sizes import same
from opdock_neon import _native
from opdock_neon.generic.indexing import indices_refusal
from opdock_neon.generic.loops import INTEGERS, NUMBERS, casting, loop_type
from opdock_neon.kernel import NodeKernel
from opdock_neon.movement import transposing
from opdock_neon.plugin import backend
from opdock_neon.steps import Step, retyped, temporary


def _along(
    op: str,
    x: Operand,
    axes: range,
    result: Operand,
    *,
    reverse: bool = False,
    exclusive: bool = False,
) -> Step:
    """A loop along neighbouring axes, which count as one."""
    parts = x.shape[: axes.start], x.shape[axes.start : axes.stop], x.shape[axes.stop :]
    outer, length, inner = map(math.prod, parts)
    loop = _native.AxisLoop(op, loop_type(x))
    return Step(_native.along_axis(loop, outer, length, inner, reverse, exclusive), (x,), result)


def reducing(op: str, x: Operand, axes: Sequence[int], result: Operand) -> list[Step]:
    if not axes or axes[-1] - axes[0] < len(axes):
        return [_along(op, x, range(axes[0], axes[-1] + 1) if axes else range(0), result)]
    if op in ("ReduceMax", "ReduceMin"):  # an extreme of extremes is exact
        first = max(axis for axis in axes if axis - 1 not in axes)
        earlier, last = axes[: axes.index(first)], range(first, axes[-1] + 1)
        shape = [1 if axis in last else size for axis, size in enumerate(x.shape)]
        between = temporary(result, str(first), shape)
        return [_along(op, x, last, between), *reducing(op, between, earlier, result)]
    order = (*(axis for axis in range(x.rank) if axis not in axes), *axes)
    gathered = temporary(result, "gathered", [x.shape[axis] for axis in order])
    last_axes = range(x.rank - len(axes), x.rank)
    return [transposing(x, order, gathered), _along(op, gathered, last_axes, result)]


@backend.kernel("Mean", "ReduceMax", "ReduceMin", "Sum", dtypes=[*INTEGERS, "float64"])
@backend.kernel("ReduceProd", dtypes=NUMBERS)
class Reduce(NodeKernel):
    def steps(self) -> list[Step]:
        node = self.node
        return reducing(node.op, node.inputs[0], node.attrs.axes, node.outputs[0])


@backend.kernel("ReduceMax", "ReduceMin", dtypes=["bool"])
class AnyOrAll(NodeKernel):
    def steps(self) -> list[Step]:
        """All is a product. The least of no bytes would be 255, which is no bool."""
        node = self.node
        op = "ReduceMax" if node.op == "ReduceMax" else "ReduceProd"
        return reducing(op, node.inputs[0], node.attrs.axes, node.outputs[0])


@backend.kernel("ArgMax", "ArgMin", dtypes=["bool", *INTEGERS, "float64", "qint16"])
class ArgExtreme(NodeKernel):
    @staticmethod
    def refusal(node: Node[Any]) -> str | None:
        return indices_refusal(node.outputs[0])

    @property
    def is_first_of_channels(self) -> bool:
        """Whether it is the search that float32 and 8-bit tensors have faster kernels for."""
        attrs = self.node.attrs
        return not attrs.last and attrs.axis == self.node.inputs[0].rank - 1

    def steps(self) -> list[Step]:
        (x,), (result,), attrs = self.node.inputs, self.node.outputs, self.node.attrs
        positions = retyped(result, "positions", result, np.int64)
        axes = range(attrs.axis, attrs.axis + 1)
        search = _along(self.node.op, x, axes, positions, reverse=attrs.last)
        return [search, casting(positions, result)]


@backend.kernel("TopK", dtypes=[*INTEGERS, "float32", "qint8", "quint8", "qint16"])
class TopK(NodeKernel):
    def steps(self) -> list[Step]:
        (x,), (values, positions), attrs = self.node.inputs, self.node.outputs, self.node.attrs
        is_float, axis = x.dtype.kind == "f", attrs.axis
        keys = retyped(values, "keys", x, np.float32 if is_float else np.int64)
        sizes = math.prod(x.shape[:axis]), x.shape[axis], math.prod(x.shape[axis + 1 :]), attrs.k
        search = _native.top_k(*sizes, is_float, attrs.largest, attrs.nan_is_least)
        size, index_size = x.dtype.itemsize, positions.dtype.itemsize
        pick = _native.gather_elements(size, x.shape, values.shape, axis, index_size)
        return [
            casting(x, keys),
            Step(search, (keys,), positions),
            Step(pick, (x, positions), values),
        ]


@backend.kernel("NonZero", dtypes=["bool", *NUMBERS])
class NonZero(NodeKernel):
    takes_empty_inputs = True  # as in the last turn of a loop that filters a list

    @staticmethod
    def refusal(node: Node[Any]) -> str | None:
        return "a tensor is empty" if same(node.inputs[0].size, 0) else None

    def steps(self) -> list[Step]:
        (x,), (rows, count) = self.node.inputs, self.node.outputs
        flags, ones = retyped(rows, "flags", x, np.bool_), retyped(rows, "ones", x, np.int64)
        return [
            casting(x, flags),
            Step(_native.coordinates(x.shape), (flags,), rows),
            casting(flags, ones),
            _along("Sum", ones, range(x.rank), count),
        ]


@backend.kernel("CumSum", "CumProd", dtypes=NUMBERS)
class Cumulative(NodeKernel):
    def steps(self) -> list[Step]:
        (x,), (result,), attrs = self.node.inputs, self.node.outputs, self.node.attrs
        axes = range(attrs.axis, attrs.axis + 1)
        step = _along(attrs.name, x, axes, result, reverse=attrs.reverse, exclusive=attrs.exclusive)
        return [step]
