"""What convolutions and matrix products share: weights and a bias in any of the format's types."""

from opdock.formats.tflite.lowering.writer import TfliteWriter
from opdock.ir import Operand, Operator


def weighted(
    g: TfliteWriter, attrs: Operator, x: Operand, weights: Operand, bias: Operand | None
) -> Operand:
    """The operator's output. A hybrid model's weights become floats once, at load."""
    if bias is not None:
        bias = g.reshape(bias, [bias.size]) if bias.size else None
    if x.quantization is not None and x.dtype == g.output.dtype:
        return g.emit(attrs, x, weights, bias)
    weights = g.dequantized(weights) if x.quantization else g.dequantized_weights(weights)
    return g.stored(g.op(attrs, g.dequantized(x), weights, bias and g.dequantized(bias)))
