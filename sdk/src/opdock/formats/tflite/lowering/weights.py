"""What convolutions and matrix products share: weights and a bias in any of the format's types."""

import numpy as np

from opdock import ops
from opdock.formats.tflite.lowering.writer import TfliteWriter
from opdock.ir import Operand, Operator

_FLOAT32 = np.dtype(np.float32)


def weighted(
    g: TfliteWriter, attrs: Operator, x: Operand, weights: Operand, bias: Operand | None
) -> Operand:
    """The operator's output. Weights in a type that no operator keeps become floats at load."""
    bias = bias_vector(g, bias)
    if x.quantization is not None and x.dtype == g.output.dtype:
        return g.emit(attrs, x, weights, bias)
    if _FLOAT32 == x.dtype == weights.dtype == (bias or x).dtype == g.output.dtype:
        return g.builder.add(attrs, x, weights, bias)
    bias = bias and g.dequantized(bias)
    if x.quantization is not None:
        return g.stored(g.op(attrs, g.dequantized(x), g.dequantized(weights), bias))
    x, weights = g.dequantized(x), g.hybrid_weights(weights)
    is_narrow = weights.dtype.itemsize < 4
    kept = _with_narrow_weights(g, attrs, x, weights, bias) if is_narrow else None
    return g.stored(kept or g.op(attrs, x, g.dequantized(weights), bias))


def _with_narrow_weights(
    g: TfliteWriter, attrs: Operator, x: Operand, weights: Operand, bias: Operand | None
) -> Operand | None:
    """The result of an operator that takes the weights as they are, if there is one."""
    from opdock.formats.packed import byte_matrix, half_matrix  # most models have no such weights
    from opdock.ops.hybrid import are_hybrid

    is_hybrid = bool(weights.size) and are_hybrid(x, weights)
    if is_hybrid and isinstance(attrs, ops.Conv2D):
        g.builder.skip_name()
        return g.op(ops.HybridConv2D(**vars(attrs)), x, weights, bias)
    if isinstance(attrs, ops.FullyConnected) and (
        matrix := byte_matrix(g, weights) if is_hybrid else half_matrix(weights)
    ):
        if is_hybrid:
            g.builder.skip_name()
        return matrix.multiply(g, x, bias, may_round_input=is_hybrid, activation=attrs.activation)
    return None


def bias_vector(g: TfliteWriter, bias: Operand | None) -> Operand | None:
    if bias is None or not bias.size:
        return None
    return bias if bias.rank == 1 else g.reshape(bias, [bias.size])
