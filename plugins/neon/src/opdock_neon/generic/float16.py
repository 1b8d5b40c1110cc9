"""Arithmetic on float16 tensors, as the float32 kernels between conversions.

Each result is rounded, as the file has it. The core has widened whole networks before this.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from opdock import Node, Operand
from opdock_neon import resize
from opdock_neon.arg_extreme import FloatArgExtreme
from opdock_neon.float32 import elementwise, matrix, reduction, unary
from opdock_neon.generic import reduction as generic_reduction
from opdock_neon.generic.elementwise import Function
from opdock_neon.generic.loops import COMPARISONS, casting
from opdock_neon.kernel import NodeKernel
from opdock_neon.plugin import backend
from opdock_neon.steps import Step, constant, retyped

_FLOAT32_KERNELS: Mapping[str, type[NodeKernel]] = {
    **dict.fromkeys(unary.UNARY_OPS, unary.Unary),
    **dict.fromkeys(elementwise.BINARY_OPS, elementwise.Binary),
    **dict.fromkeys((*COMPARISONS, "Atan2", "Mod", "Sign"), Function),
    **dict.fromkeys(("ArgMax", "ArgMin"), FloatArgExtreme),
    **dict.fromkeys(("AveragePool2D", "MaxPool2D"), reduction.Pool),
    **dict.fromkeys(("Mean", "ReduceMax", "ReduceMin", "Sum"), reduction.Reduce),
    "BatchMatMul": matrix.BatchMatMul,
    "CumSum": generic_reduction.Cumulative,
    "LayerNorm": reduction.LayerNorm,
    "LogSoftmax": reduction.LogSoftmax,
    "Pow": elementwise.Power,
    "Resize": resize.ResizeLinear,
    "Softmax": reduction.Softmax,
}


def _computes(node: Node[Any]) -> bool:
    return node.op != "Resize" or bool(node.attrs.mode == "linear")


@backend.kernel(*_FLOAT32_KERNELS, dtypes=["float16"], when=_computes)
class InFloat32(NodeKernel):
    @staticmethod
    def refusal(node: Node[Any]) -> str | None:
        return _FLOAT32_KERNELS[node.op].refusal(node)

    def steps(self) -> list[Step]:
        (result,) = self.node.outputs
        conversions: dict[str, Step] = {}

        def widened(x: Operand) -> Operand:
            if x.data is not None:
                return constant(x.data.astype(np.float32))
            single = retyped(result, f"widened {x.name}", x, np.float32)
            return conversions.setdefault(x.name, casting(x, single)).output

        inputs = tuple(x and widened(x) for x in self.node.inputs)
        is_half = result.dtype == np.float16
        wide = retyped(result, "unrounded", result, np.float32) if is_half else result
        kernel = _FLOAT32_KERNELS[self.node.op].of(
            replace(self.node, inputs=inputs, outputs=(wide,))
        )
        rounding = [casting(wide, result)] if is_half else []
        return [*conversions.values(), *kernel.steps(), *rounding]
