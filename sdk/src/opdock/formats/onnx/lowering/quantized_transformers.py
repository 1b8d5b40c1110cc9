"""What ONNX Runtime's quantizers make of a transformer that its optimizer has fused."""

from typing import Any, Literal, Unpack

from opdock import ops
from opdock.formats.onnx.lowering.attention import SelfAttentionOptions, self_attention
from opdock.formats.onnx.lowering.dynamic_quantization import dynamic_matmul
from opdock.formats.onnx.lowering.fused import embeddings_normalized
from opdock.formats.onnx.lowering.qoperators import matmul_integer_to_float
from opdock.formats.onnx.lowering.quantization import Scaling
from opdock.formats.onnx.lowering.slicing import parts_of
from opdock.formats.onnx.lowering.table import lowers
from opdock.formats.onnx.lowering.writer import OnnxWriter
from opdock.ir import Operand
from opdock.ops.checks import require_rank


@lowers("com.microsoft.QAttention")
def quantized_attention(
    g: OnnxWriter,
    x: Operand,
    weights: Operand,
    bias: Operand,
    scale_of_x: Operand | None,
    weights_scale: Operand,
    mask: Operand | None = None,
    zero_point_of_x: Operand | None = None,
    weights_zero: Operand | None = None,
    past: Operand | None = None,
    *,
    do_rotary: Literal[0] = 0,
    past_present_share_buffer: Literal[0] = 0,
    **options: Unpack[SelfAttentionOptions],
) -> list[Operand]:
    """Where a pass has taken in its DynamicQuantizeLinear, `x` is floats and has no scale."""
    require_rank(weights, 2, "weights")
    if scale_of_x is None:
        y = dynamic_matmul(g, x, weights, weights_scale, weights_zero, bias)
    else:
        scales, zero_points = (scale_of_x, weights_scale), (zero_point_of_x, weights_zero)
        y = matmul_integer_to_float(g, x, weights, *scales, *zero_points, bias)
    projections = parts_of(g, y, -1, [weights.shape[1] // 3] * 3)
    return self_attention(g, projections, None, mask, None, past, options)


@lowers("com.microsoft.QEmbedLayerNormalization", least_inputs=18)
def quantized_embeddings(
    g: OnnxWriter, tokens: Operand, segments: Operand | None, *inputs: Any, epsilon: float = 1e-12
) -> list[Operand]:
    """The inputs are three tables, gamma and beta; a mask; their five scales and zero points."""
    stored, mask = inputs[:5], inputs[5]
    scalings = [Scaling(*pair) for pair in zip(inputs[6:11], inputs[11:16], strict=True)]
    require_rank(tokens, 2, "input_ids")
    indices = tokens, g.positions(tokens.shape[1], 1, 2), segments
    rows = [
        scaling.dequantize(g, g.op(ops.Gather(), table, own))
        for table, scaling, own in zip(stored, scalings, indices, strict=False)
        if own is not None
    ]
    gamma, beta = (scalings[at].dequantize(g, stored[at]) for at in (3, 4))
    return embeddings_normalized(g, rows, gamma, beta, mask, epsilon)[:2]
