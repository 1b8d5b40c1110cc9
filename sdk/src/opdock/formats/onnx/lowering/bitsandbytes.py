"""Weights in the two 4-bit floats of bitsandbytes. They become float32 at load."""

from typing import Literal

import numpy as np

from opdock.formats.onnx.lowering.matrix import matmul
from opdock.formats.onnx.lowering.table import lowers
from opdock.formats.writer import Writer
from opdock.ir import Array, Operand
from opdock.ops.checks import require

_FP4_MAGNITUDES = (0, 1 / 192, 2 / 3, 1, 1 / 3, 1 / 2, 1 / 6, 1 / 4)
_FP4 = (*_FP4_MAGNITUDES, *(-x for x in _FP4_MAGNITUDES))
# Quantiles of the normal distribution, from the paper on QLoRA.
_NF4 = (
    *(-1.0, -0.6961928, -0.52507305, -0.39491749, -0.28444138, -0.18477343, -0.091050036, 0.0),
    *(0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1.0),
)


@lowers("com.microsoft.MatMulBnb4")
def matmul_4_bit_floats(
    g: Writer,
    x: Operand,
    stored: Operand,
    scales: Operand,
    *,
    k: int,
    n: int,
    block_size: int,
    quant_type: Literal[0, 1],
    training_mode: int = 0,
    trans_b: Literal[1] = 1,
) -> Operand:
    """The blocks run on from row to row, and a byte's first code is in its upper half."""
    count = n * k
    require(min(n, k, block_size) > 0, "K, N and the block size must be positive")
    fits = stored.dtype == np.uint8 and stored.size >= -(-count // 2)
    require(fits and scales.size >= -(-count // block_size), "{} is not {} codes", stored, count)
    g.reserve((n, k), np.float32)

    def expanded(codes: Array, factors: Array) -> Array:
        values = np.array(_NF4 if quant_type else _FP4, np.float32)
        pairs = np.stack([values.repeat(16), np.tile(values, 16)], 1)
        spread = factors.astype(np.float32).repeat(min(block_size, count))[:count]
        weights: Array = pairs.take(codes, 0).reshape(-1)[:count] * spread
        return weights

    recipe = "bitsandbytes", count, block_size, quant_type
    flat = g.builder.setup.constants.derive(recipe, expanded, g.values(stored), g.values(scales))
    weights = g.transpose(g.constant(flat.reshape(n, k)), (1, 0))
    return g.cast(matmul(g, g.widened(x), weights), x.dtype)
