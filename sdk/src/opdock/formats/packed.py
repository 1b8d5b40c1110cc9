"""A packed matrix on its way from a file into the operators that read it as it is."""

from __future__ import annotations

from typing import Any

import numpy as np

from opdock import ops
from opdock.formats.writer import Writer
from opdock.ir import Operand
from opdock.ops.activation import NO_ACTIVATION
from opdock.ops.packed import HALF_BITS
from opdock.records import dataclass

SMALLEST_LARGE_MATRIX = 1 << 18
"""A smaller one stays in a core's cache as float32, and is then quicker to read that way."""


@dataclass(frozen=True)
class PackedMatrix:
    """`opdock.ops.packed` says what the parts are."""

    stored: Operand
    depth: int
    bits: int
    block_size: int = 0
    scales: Operand | None = None
    zero_points: Operand | None = None

    def multiply(
        self,
        g: Writer,
        x: Operand,
        bias: Operand | None = None,
        *,
        may_round_input: bool = False,
        activation: ops.Activation = NO_ACTIVATION,
    ) -> Operand:
        """`x` times this matrix transposed, as float32."""
        attrs = ops.PackedFullyConnected(
            **self._form, may_round_input=may_round_input, activation=activation
        )
        bias = bias and g.widened(bias)
        return g.op(attrs, g.widened(x), self.stored, bias, self.scales, self.zero_points)

    def gather(self, g: Writer, indices: Operand) -> Operand:
        attrs = ops.PackedGather(**self._form)
        return g.op(attrs, self.stored, indices, self.scales, self.zero_points)

    def expanded(self, g: Writer) -> Operand:
        """The whole matrix as a float32 constant."""
        attrs = ops.PackedGather(**self._form)
        parts = self.stored, self.scales, self.zero_points
        attrs.check_matrix(*parts)
        g.reserve((self.stored.shape[0], self.depth), np.float32)
        arrays = [x.data for x in parts if x is not None and x.data is not None]
        return g.constant(g.builder.setup.constants.derive(attrs, attrs.dequantize, *arrays))

    @property
    def _form(self) -> dict[str, Any]:
        return {"depth": self.depth, "bits": self.bits, "block_size": self.block_size}


def is_large_matrix(x: Operand) -> bool:
    """Whether `x` is a constant that is worth keeping packed even with no blocks."""
    return x.rank == 2 and x.data is not None and x.size >= SMALLEST_LARGE_MATRIX


def byte_matrix(g: Writer, x: Operand) -> PackedMatrix:
    """From constant 8-bit weights that have a scale for the tensor or for each row."""
    assert x.quantization is not None
    (rows, depth), quantization = x.shape, x.quantization
    scales, zero_points = (
        g.constant(np.broadcast_to(terms, rows)[:, None], np.float32)
        for terms in (quantization.scales, quantization.zero_points)
    )
    return PackedMatrix(g.plain(x), depth, 8, depth, scales, zero_points)


def half_matrix(x: Operand) -> PackedMatrix | None:
    """`x` as a packed matrix, if it is a large one of float16."""
    is_worth_it = x.dtype == np.float16 and is_large_matrix(x)
    return PackedMatrix(x, x.shape[1], HALF_BITS) if is_worth_it else None
