"""Transposed convolutions, in float32 or float16."""

from __future__ import annotations

from typing import Any

from opdock import Node
from opdock_neon.float32.convolution import Convolution, FloatLayer
from opdock_neon.float32.weighted_sum import infinity_refusal
from opdock_neon.plugin import backend
from opdock_neon.steps import Array, Step
from opdock_neon.transposed import PhaseConvolutions, transposed_refusal


class _HalfConvolution(Convolution):
    is_half = True


@backend.kernel("TransposeConv2D", dtypes=["float32"])
class TransposeConvolution(FloatLayer):
    takes_residual = False

    @staticmethod
    def refusal(node: Node[Any]) -> str | None:
        return transposed_refusal(node) or infinity_refusal(node)

    def pack_weights(self, weights: Array) -> None:
        plain: type[Convolution] = _HalfConvolution if self.is_half else Convolution
        self.phases = PhaseConvolutions(self.node, weights, plain)

    def steps(self) -> list[Step]:
        return self.phases.steps(self.node, self._finish)

    def _finish(self, kernel: Convolution, pixels: int) -> None:
        kernel.epilogue = self.epilogue.repeated(pixels)
