"""Treating a quantized tensor's integers as its values, for kernels that compute in float32."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from opdock import Node, Operand, Quantization, ops
from opdock_neon.quantized.encoding import parameters


def with_unit_scale(x: Operand, zero_point: int | None = None) -> Operand:
    """The same bytes, standing for the integers less `zero_point`, by default the tensor's own."""
    zero_point = parameters(x).zero_point if zero_point is None else zero_point
    return replace(x, quantization=Quantization(1.0, zero_point))


def in_input_steps(node: Node[Any]) -> Node[Any]:
    """A reduction, counted in steps of its input. Floats add those exactly up to 2**24.

    A quantizer gives the mean of centred values a scale so fine that any rounding would show.
    """
    (x,), (y,) = node.inputs, node.outputs
    ratio, limits = parameters(y).scale / parameters(x).scale, np.finfo(np.float32)
    is_clamped = getattr(node.attrs, "activation", None) not in (None, ops.Activation())
    if is_clamped or not float(limits.tiny) < ratio < float(limits.max):
        return node
    result = replace(y, quantization=Quantization(ratio, parameters(y).zero_point))
    return replace(node, inputs=(with_unit_scale(x),), outputs=(result,))
