"""Integer transposed convolutions."""

from __future__ import annotations

from typing import Any

import numpy as np

from opdock import Node
from opdock_neon.plugin import backend
from opdock_neon.quantized.convolution import Convolution, IntegerProduct, sums_refusal
from opdock_neon.quantized.encoding import BYTE_TYPES
from opdock_neon.steps import Array, Step
from opdock_neon.transposed import PhaseConvolutions, transposed_refusal


@backend.kernel("TransposeConv2D", dtypes=BYTE_TYPES)
class TransposeConvolution(IntegerProduct):
    @staticmethod
    def refusal(node: Node[Any]) -> str | None:
        return transposed_refusal(node) or sums_refusal(node)

    def pack_weights(self, weights: Array) -> None:
        self.phases = PhaseConvolutions(self.node, weights, Convolution)

    def steps(self) -> list[Step]:
        return self.phases.steps(self.node, self._finish)

    def _finish(self, kernel: Convolution, pixels: int) -> None:
        kernel.bias = np.tile(self.bias, pixels)
        kernel.multipliers = np.tile(self.multipliers, pixels)
