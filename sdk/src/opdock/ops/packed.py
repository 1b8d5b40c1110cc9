"""Operators on float32 whose weights stay as small as the file has them.

A packed matrix is a constant of `depth` columns. With 16 `bits` it is float16. With 2, 4 or 8 it is
codes, which fill the bytes of each row from the lowest bits up, and are signed if the bytes are.
Each run of `block_size` codes in a row is a block, which stands for `scale * (code - zero_point)`.
The `scales` are float32 `[rows, blocks]`. So are the `zero_points`, unless one value serves all.
"""

import numpy as np

from opdock.ir import Array, Operand, Operator
from opdock.ops.activation import NO_ACTIVATION, Activation
from opdock.ops.checks import require, require_indices, require_rank
from opdock.records import dataclass

HALF_BITS = 16


def pack_codes(codes: Array, bits: int) -> Array:
    """Rows of int8 or uint8 values that fit `bits`, as rows of bytes of the same type."""
    per_byte = 8 // bits
    fields = np.pad(codes.view(np.uint8), ((0, 0), (0, -codes.shape[1] % per_byte)))
    packed = np.zeros((len(codes), fields.shape[1] // per_byte), np.uint8)
    for place in range(per_byte):
        packed |= (fields[:, place::per_byte] & (2**bits - 1)) << (place * bits)
    return packed.view(codes.dtype)


def unpack_codes(packed: Array, bits: int) -> Array:
    """The codes in the bytes along the last axis, a byte each."""
    per_byte = 8 // bits
    codes = np.empty((*packed.shape[:-1], packed.shape[-1] * per_byte), packed.dtype)
    for place in range(per_byte):
        # A field moves to the top of its byte, so that shifting it down extends its sign.
        codes[..., place::per_byte] = packed << (8 - bits - place * bits) >> (8 - bits)
    return codes


@dataclass(frozen=True, kw_only=True)
class PackedOperator(Operator):
    depth: int
    bits: int
    block_size: int = 0

    def dequantize(
        self, stored: Array, scales: Array | None = None, zero_points: Array | None = None
    ) -> Array:
        """Rows of a packed matrix as float32."""
        if scales is None:
            return stored.astype(np.float32)
        values = unpack_codes(stored, self.bits)[..., : self.depth].astype(np.float32)

        def spread(per_block: Array) -> Array:
            if per_block.ndim == 0:
                return per_block
            return per_block.repeat(min(self.block_size, self.depth), -1)[..., : self.depth]

        with np.errstate(all="ignore"):
            if zero_points is not None:
                values -= spread(zero_points)
            values *= spread(scales)
        return values

    def check_matrix(
        self, stored: Operand, scales: Operand | None, zero_points: Operand | None
    ) -> None:
        require_rank(stored, 2, "packed weights")
        parts = filter(None, (stored, scales, zero_points))
        require(all(x.data is not None for x in parts), "packed weights must be constant")
        require(self.depth > 0 and stored.shape[0], "packed weights must not be empty")
        if self.bits == HALF_BITS:
            fits = stored.type_name == "float16" and stored.shape[1] == self.depth
            require(fits, "{} is not rows of {} float16 values", stored, self.depth)
            require(scales is None and zero_points is None, "float16 weights have no scales")
            return
        require(self.bits in (2, 4, 8), "a code cannot have {} bits", self.bits)
        require(self.block_size > 0, "the block size must be positive, not {}", self.block_size)
        fits = (
            stored.type_name in ("int8", "uint8") and 8 * stored.shape[1] >= self.depth * self.bits
        )
        require(fits, "{} is not rows of {} codes of {} bits", stored, self.depth, self.bits)
        blocks = (stored.shape[0], -(-self.depth // self.block_size))
        fits = scales is not None and (scales.type_name, scales.shape) == ("float32", blocks)
        require(fits, "the scales must be float32{}, not {}", list(blocks), scales)
        if zero_points is not None:
            fits = zero_points.type_name == "float32" and zero_points.shape in (blocks, ())
            require(fits, "the zero points {} do not fit the scales {}", zero_points, scales)


@dataclass(frozen=True, kw_only=True)
class PackedFullyConnected(PackedOperator):
    """`FullyConnected` with a packed matrix as its weights."""

    stands_for = "FullyConnected"
    auxiliary_inputs = (1, 2, 3, 4)

    may_round_input: bool = False
    """Whether a kernel may round runs of a row of `x` to 127 steps of their greatest magnitude."""
    activation: Activation = NO_ACTIVATION

    def infer(
        self,
        x: Operand,
        weights: Operand,
        bias: Operand | None = None,
        scales: Operand | None = None,
        zero_points: Operand | None = None,
    ) -> Operand:
        self.check_matrix(weights, scales, zero_points)
        require(x.type_name == "float32", "the input must be float32, not {}", x)
        require(x.shape[-1:] == (self.depth,), "weights of depth {} do not fit {}", self.depth, x)
        if bias is not None:
            fits = bias.type_name == "float32" and bias.shape == weights.shape[:1]
            require(fits, "the bias {} does not fit weights {}", bias, weights)
        return x.result((*x.shape[:-1], weights.shape[0]))


class PackedGather(PackedOperator):
    """The rows of a packed matrix that the indices name, as float32."""

    stands_for = "Gather"
    auxiliary_inputs = (0, 1, 2, 3)

    def infer(
        self,
        table: Operand,
        indices: Operand,
        scales: Operand | None = None,
        zero_points: Operand | None = None,
    ) -> Operand:
        self.check_matrix(table, scales, zero_points)
        require_indices(indices)
        return table.result((*indices.shape, self.depth), np.float32)
