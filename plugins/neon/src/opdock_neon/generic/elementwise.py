"""Casts, comparisons, logic, selection, and the arithmetic that has no micro-kernels."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from opdock import Node, Operand, ops
from opdock_neon import _native
from opdock_neon.float32.unary import Threshold
from opdock_neon.generic.loops import (
    COMPARISONS,
    FLOATS,
    INTEGERS,
    NUMBERS,
    STORED,
    applying,
    casting,
    looping,
    scalar,
)
from opdock_neon.kernel import NodeKernel
from opdock_neon.plugin import backend
from opdock_neon.steps import Step, retyped, temporary

_WITHOUT_MICROKERNELS = (*INTEGERS, "float64")
_LIBRARY_FUNCTIONS = ("Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Cosh", "Sinh", "Tan")


def _clamping(x: Operand, bounds: tuple[float, float], result: Operand) -> list[Step]:
    least, most = -math.inf, math.inf
    if x.dtype.kind != "f":
        least, most = np.iinfo(x.dtype).min, np.iinfo(x.dtype).max
    low, high = (scalar(min(max(least, bound), most), x) for bound in bounds)
    raised = temporary(result, "raised", result.shape)
    return [applying("Maximum", (x, low), raised), applying("Minimum", (raised, high), result)]


@backend.kernel(*COMPARISONS, dtypes=["bool", *NUMBERS])
@backend.kernel("And", "Or", "Xor", "Not", dtypes=["bool", *INTEGERS])
@backend.kernel("ShiftLeft", "ShiftRight", dtypes=INTEGERS)
@backend.kernel("Maximum", "Minimum", dtypes=["bool", *_WITHOUT_MICROKERNELS])
@backend.kernel("Abs", "Neg", "Pow", "SquaredDifference", dtypes=_WITHOUT_MICROKERNELS)
@backend.kernel("FloorDiv", "Mod", "Sign", dtypes=NUMBERS)
@backend.kernel("Atan2", dtypes=FLOATS)
@backend.kernel(*_LIBRARY_FUNCTIONS, dtypes=["float64"])
class Function(NodeKernel):
    def absorb_reader(self, reader: Node[Any]) -> Threshold | None:
        if self.node.op not in ("Greater", "Less") or reader.op != "Select":
            return None
        x, bound = self.node.inputs[:: 1 if self.node.op == "Greater" else -1]
        _, kept, other = reader.inputs
        are_numbers = all(one.data is not None and one.size == 1 for one in (bound, other))
        if not are_numbers or x.type_name != "float32" or kept.name != x.name:
            return None
        return Threshold.of(reader).fused(inputs=(x, bound, other))

    def steps(self) -> list[Step]:
        inputs, (result,) = self.node.inputs, self.node.outputs
        match self.node.attrs:
            case ops.Mod(truncated=True):
                return [applying("TruncatedMod", inputs, result)]
            case ops.Not() if result.dtype.kind == "b":
                return [applying("Equal", (*inputs, scalar(False, result)), result)]
        return [applying(self.node.op, inputs, result)]


@backend.kernel("Add", "Div", "Mul", "Sub", dtypes=_WITHOUT_MICROKERNELS)
class Arithmetic(NodeKernel):
    def steps(self) -> list[Step]:
        node, (result,) = self.node, self.node.outputs
        if node.attrs.activation == ops.Activation():
            return [applying(node.op, node.inputs, result)]
        unclamped = temporary(result, "unclamped", result.shape)
        clamp = _clamping(unclamped, node.attrs.activation, result)
        return [applying(node.op, node.inputs, unclamped), *clamp]


@backend.kernel("Clip", "Relu", dtypes=_WITHOUT_MICROKERNELS)
class Clamp(NodeKernel):
    def steps(self) -> list[Step]:
        attrs = self.node.attrs
        bounds = (attrs.low, attrs.high) if isinstance(attrs, ops.Clip) else (0, math.inf)
        return _clamping(self.node.inputs[0], bounds, self.node.outputs[0])


@backend.kernel("Cast", dtypes=STORED)
class Cast(NodeKernel):
    def steps(self) -> list[Step]:
        return [casting(self.node.inputs[0], self.node.outputs[0])]


def _rounds_once(node: Node[Any]) -> bool:
    types = [x.type_name for x in (*node.inputs, *node.outputs)]
    return types.count("float16") == 1 and types[0] != "float64"


@backend.kernel("Cast", dtypes=["bool", *NUMBERS, "float16"], when=_rounds_once)
class HalfCast(NodeKernel):
    """To or from float16, by way of float32."""

    def steps(self) -> list[Step]:
        (x,), (result,) = self.node.inputs, self.node.outputs
        single = retyped(result, "single", x, np.float32)
        return [casting(x, single), casting(single, result)]


@backend.kernel("Select")
class Select(NodeKernel):
    @staticmethod
    def refusal(node: Node[Any]) -> str | None:
        return "its elements are complex" if node.outputs[0].dtype.kind == "c" else None

    def steps(self) -> list[Step]:
        (result,) = self.node.outputs
        loop = _native.ElementLoop.select(result.dtype.itemsize)
        return [looping(loop, self.node.inputs, result)]
