"""Conversions, functions of two tensors, and bilinear resizing, in 8 bits."""

from __future__ import annotations

from typing import Any

import numpy as np

from opdock import Node, Operand
from opdock_neon import _native
from opdock_neon.float32 import elementwise as floats
from opdock_neon.generic.loops import COMPARISONS, applying, casting, scalar
from opdock_neon.kernel import NodeKernel
from opdock_neon.plugin import backend
from opdock_neon.quantized.encoding import (
    BYTE_TYPES,
    ByteKernel,
    dequantizing,
    encoding,
    output_encoding,
    parameters,
    per_tensor_refusal,
    quantizing,
    through_floats,
    with_real_inputs,
)
from opdock_neon.steps import Step, retyped


def _from_floats(node: Node[Any]) -> bool:
    return bool(node.inputs[0].type_name == "float32")


@backend.kernel("Quantize", dtypes=["float32", *BYTE_TYPES], when=_from_floats)
class Quantize(ByteKernel):
    def steps(self) -> list[Step]:
        return [quantizing(self.node.inputs[0], self.node.outputs[0])]


@backend.kernel("Dequantize", dtypes=BYTE_TYPES)
class Dequantize(ByteKernel):
    def steps(self) -> list[Step]:
        return [dequantizing(self.node.inputs[0], self.node.outputs[0])]


def _from_sums(node: Node[Any]) -> bool:
    return bool(node.inputs[0].type_name == "qint32" and node.outputs[0].type_name != "qint32")


@backend.kernel("Dequantize", dtypes=["qint32"])
@backend.kernel("Quantize", dtypes=["qint32", *BYTE_TYPES], when=_from_sums)
class FromSums(NodeKernel):
    """From the 32-bit sums that an integer product leaves."""

    @staticmethod
    def refusal(node: Node[Any]) -> str | None:
        if parameters(node.inputs[0]).zero_points.any():
            return "its sums have a zero point"
        return per_tensor_refusal(node)

    def steps(self) -> list[Step]:
        (x,), (result,) = self.node.inputs, self.node.outputs
        if result.quantization is None:
            return _scaling(x, result)
        reals = retyped(result, "reals", x, np.float32)
        return [*_scaling(x, reals), quantizing(reals, result)]


def _scaling(sums: Operand, reals: Operand) -> list[Step]:
    unscaled = retyped(reals, "unscaled", sums, np.float32)
    factors = unscaled, scalar(parameters(sums).scale, unscaled)
    return [casting(sums, unscaled), applying("Mul", factors, reals)]


@backend.kernel(
    "Add",
    "Div",
    "Maximum",
    "Minimum",
    "Mul",
    "PRelu",
    "SquaredDifference",
    "Sub",
    dtypes=BYTE_TYPES,
)
class Binary(ByteKernel, floats.Binary):
    def steps(self) -> list[Step]:
        a, b = self.node.inputs
        # Only the conversion from floats minds NaN, which a quotient may be.
        if self.node.op == "Div" or any(parameters(x).axis is not None for x in (a, b)):
            return through_floats(floats.Binary, self.node)
        encodings = encoding(a), encoding(b), output_encoding(self.node)
        kernel = _native.quantized_binary(*self._function(), *encodings)
        return [Step(kernel, (a, b), self.node.outputs[0])]


@backend.kernel(*COMPARISONS, dtypes=BYTE_TYPES)
class Comparison(ByteKernel):
    def steps(self) -> list[Step]:
        steps, on_reals = with_real_inputs(self.node)
        return [*steps, applying(on_reals.op, on_reals.inputs, on_reals.outputs[0])]
