"""Conversions between float32 and 8-bit activations that have a scale for each channel."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from opdock import Node, Operand, ops
from opdock_neon.float32.elementwise import Binary
from opdock_neon.kernel import NodeKernel
from opdock_neon.plugin import backend
from opdock_neon.quantized.encoding import BYTE_TYPES, dequantizing, parameters, quantizing
from opdock_neon.quantized.unit_scale import with_unit_scale
from opdock_neon.steps import Array, Step, constant, retyped


def _is_per_channel(node: Node[Any]) -> bool:
    floats, stored = sorted((*node.inputs, *node.outputs), key=lambda x: x.type_name in BYTE_TYPES)
    return bool(floats.type_name == "float32") and parameters(stored).axis is not None


@backend.kernel("Quantize", "Dequantize", dtypes=["float32", *BYTE_TYPES], when=_is_per_channel)
class Conversion(NodeKernel):
    """Float arithmetic with each channel's numbers, and a conversion with a scale of one."""

    def steps(self) -> list[Step]:
        (x,), (result,) = self.node.inputs, self.node.outputs
        is_quantizing = self.node.op == "Quantize"
        own = parameters(result if is_quantizing else x)
        scaled, rounded, shifted = (
            retyped(result, purpose, x, np.float32) for purpose in ("scaled", "rounded", "shifted")
        )

        def by_channel(op: Any, a: Operand, values: Array, y: Operand) -> list[Step]:
            shape = [-1 if axis == own.axis else 1 for axis in range(x.rank)]
            b = constant(values.astype(np.float32).reshape(shape))
            return Binary.of(replace(self.node, attrs=op, inputs=(a, b), outputs=(y,))).steps()

        zero_point = int(own.zero_points.flat[0])
        has_one_zero = (own.zero_points == zero_point).all()
        if not is_quantizing:
            made = [dequantizing(with_unit_scale(x, zero_point), scaled)]
            if not has_one_zero:
                made += by_channel(ops.Sub(), scaled, own.zero_points - zero_point, shifted)
                scaled = shifted
            return made + by_channel(ops.Mul(), scaled, own.scales, result)
        made = by_channel(ops.Div(), x, own.scales, scaled)
        if has_one_zero:
            return [*made, quantizing(scaled, with_unit_scale(result, zero_point))]
        # Ties go to the even step, and NaN to zero, before the zero points are added.
        whole = with_unit_scale(retyped(result, "whole", x, np.int16), 0)
        made += quantizing(scaled, whole), dequantizing(whole, rounded)
        made += by_channel(ops.Add(), rounded, own.zero_points, shifted)
        return [*made, quantizing(shifted, with_unit_scale(result, 0))]
