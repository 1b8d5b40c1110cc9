"""Treating a quantized tensor's integers as its values, for kernels that compute in float32."""

from dataclasses import replace

from opdock import Operand, Quantization
from opdock_neon.quantized.encoding import parameters


def with_unit_scale(x: Operand, zero_point: int | None = None) -> Operand:
    """The same bytes, standing for the integers less `zero_point`, by default the tensor's own."""
    zero_point = parameters(x).zero_point if zero_point is None else zero_point
    return replace(x, quantization=Quantization(1.0, zero_point))
