"""Nodes with 16-bit activations, as their float32 kernels between conversions."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from opdock import Node
from opdock_neon import resize
from opdock_neon.float32 import elementwise, matrix, reduction, unary
from opdock_neon.generic.loops import COMPARISONS, applying
from opdock_neon.kernel import NodeKernel
from opdock_neon.plugin import backend
from opdock_neon.quantized.encoding import (
    BYTE_TYPES,
    WIDE_TYPES,
    dequantizing,
    has_wide_activations,
    per_tensor_refusal,
    quantizing,
    through_floats,
    with_real_inputs,
)
from opdock_neon.quantized.unit_scale import in_input_steps
from opdock_neon.steps import Step, retyped

_FLOAT_KERNELS: Mapping[str, type[NodeKernel]] = {
    **dict.fromkeys(unary.UNARY_OPS, unary.Unary),
    **dict.fromkeys(elementwise.BINARY_OPS, elementwise.Binary),
    **dict.fromkeys(("AveragePool2D", "MaxPool2D"), reduction.Pool),
    **dict.fromkeys(("Mean", "ReduceMax", "ReduceMin", "Sum"), reduction.Reduce),
    "BatchMatMul": matrix.BatchMatMul,
    "LogSoftmax": reduction.LogSoftmax,
    "Resize": resize.ResizeLinear,
    "Softmax": reduction.Softmax,
}


def _computes(node: Node[Any]) -> bool:
    return has_wide_activations(node) and (node.op != "Resize" or node.attrs.mode == "linear")


@backend.kernel(*_FLOAT_KERNELS, dtypes=[*WIDE_TYPES, *BYTE_TYPES], when=_computes)
class ThroughFloats(NodeKernel):
    @staticmethod
    def refusal(node: Node[Any]) -> str | None:
        return per_tensor_refusal(node) or _FLOAT_KERNELS[node.op].refusal(node)

    def steps(self) -> list[Step]:
        is_sum = self.node.op in ("AveragePool2D", "Mean", "Sum")
        node = in_input_steps(self.node) if is_sum else self.node
        return through_floats(_FLOAT_KERNELS[node.op], node)


@backend.kernel(*COMPARISONS, dtypes=WIDE_TYPES)
class Comparison(NodeKernel):
    refusal = staticmethod(per_tensor_refusal)

    def steps(self) -> list[Step]:
        steps, on_reals = with_real_inputs(self.node)
        return [*steps, applying(on_reals.op, on_reals.inputs, on_reals.outputs[0])]


@backend.kernel(
    "Dequantize",
    "Quantize",
    dtypes=["float32", *WIDE_TYPES, *BYTE_TYPES],
    when=has_wide_activations,
)
class Conversion(NodeKernel):
    refusal = staticmethod(per_tensor_refusal)

    def steps(self) -> list[Step]:
        (x,), (result,) = self.node.inputs, self.node.outputs
        if x.quantization is None:
            return [quantizing(x, result)]
        if result.quantization is None:
            return [dequantizing(x, result)]
        reals = retyped(result, "reals", x, np.float32)
        return [dequantizing(x, reals), quantizing(reals, result)]
