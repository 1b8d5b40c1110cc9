"""Operators on floats with 8-bit weights, whose inputs are quantized anew at each run."""

from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np

from opdock import ops
from opdock.formats.definitions.packed import rounded_to_bytes
from opdock.formats.onnx.lowering.convolution import conv
from opdock.formats.onnx.lowering.qoperators import conv_integer, matmul_integer_to_float
from opdock.formats.onnx.lowering.quantization import (
    Scaling,
    dynamic_quantize_linear,
)
from opdock.formats.onnx.lowering.recurrent import Options, in_gate_order, lstm_layers
from opdock.formats.onnx.lowering.table import lowers
from opdock.formats.onnx.lowering.window import Geometry, Slide, as_image, planar, slides
from opdock.formats.onnx.lowering.writer import OnnxWriter
from opdock.ir import Operand


@lowers("com.microsoft.DynamicQuantizeMatMul")
def dynamic_matmul(
    g: OnnxWriter,
    x: Operand,
    b: Operand,
    b_scale: Operand,
    b_zero: Operand | None = None,
    bias: Operand | None = None,
) -> Operand:
    is_weights = b.data is not None and b.rank == 2 and b_scale.shape in ((), (1,), b.shape[1:])
    is_weights &= b_zero is None or b_zero.size in (1, b_scale.size)
    if is_weights and (weights := Scaling(b_scale, b_zero, axis=1).attach(g, b)):
        return g.op(ops.DynamicFullyConnected(), x, g.transpose(weights, (1, 0)), bias)
    a, a_scale, a_zero = dynamic_quantize_linear(g, x)
    return matmul_integer_to_float(g, a, b, a_scale, b_scale, a_zero, b_zero, bias)


def dynamic_conv(
    g: OnnxWriter,
    x: Operand,
    stored: Operand,
    scale: Operand,
    zero_point: Operand | None,
    *,
    group: int = 1,
    **geometry: Unpack[Geometry],
) -> Operand:
    is_weights = stored.data is not None and scale.size == 1 and scale.rank <= x.rank
    is_weights &= zero_point is None or zero_point.size == 1
    weights = Scaling(g.reshape(scale, ()), zero_point).attach(g, stored) if is_weights else None
    if not weights:
        a, a_scale, a_zero = dynamic_quantize_linear(g, x)
        sums = conv_integer(g, a, stored, a_zero, zero_point, group=group, **geometry)
        return g.mul(g.cast(sums, np.float32), g.mul(a_scale, scale))
    way = slides(x.shape[2:], geometry, weights.shape[2:])
    if group == 1 and all(slide == Slide(slide.size) for slide in way):
        rows, matrix = g.move_axis(x, 1, -1), g.reshape(weights, weights.shape[:2])
        return g.move_axis(g.op(ops.DynamicFullyConnected(), rows, matrix), -1, 1)
    if len(way) > 2 or group == x.shape[1] > 1:
        g.builder.renumber()
        return conv(g, rounded_to_bytes(g, x), g.dequantized(weights), group=group, **geometry)
    attrs = ops.DynamicConv2D(groups=group, **planar(way))
    y = g.op(attrs, as_image(g, x), as_image(g, weights))
    return g.squeeze(y, 2) if x.rank == 3 else y


@lowers("com.microsoft.DynamicQuantizeLSTM", least_inputs=12)
def dynamic_lstm(
    g: OnnxWriter, x: Operand, *inputs: Any, input_forget: int = 0, **options: Unpack[Options]
) -> list[Operand]:
    """Constant int8 weights stay so. Others become floats, and the inputs then stay floats."""
    matrices, scalings = inputs[:2], (inputs[7:9], inputs[9:11])
    is_constant = all(part.data is not None for part in (*matrices, *inputs[7:11]))
    if is_constant and all(w.dtype == np.int8 and w.rank == 3 for w in matrices):
        quantizations = [
            [
                _by_row(g, w, scaling, direction)
                for w, scaling in zip(matrices, scalings, strict=True)
            ]
            for direction in range(matrices[0].shape[0])
        ]
        if all(map(all, quantizations)):
            g.builder.skip_name(8)  # four nodes once made floats of each matrix
            turned = (g.transpose(w, (0, 2, 1)) for w in matrices)
            return lstm_layers(g, [x, *turned, *inputs[2:7]], input_forget, options, quantizations)

    def real(stored: Operand, scale: Operand, zero_point: Operand) -> Operand:
        scale, zero_point = (g.reshape(v, (stored.shape[0], 1, -1)) for v in (scale, zero_point))
        steps = g.sub(g.cast(stored, scale.dtype), g.cast(zero_point, scale.dtype))
        return g.transpose(g.mul(steps, scale), (0, 2, 1))

    weights, recurrent = real(inputs[0], *inputs[7:9]), real(inputs[1], *inputs[9:11])
    return lstm_layers(g, [x, weights, recurrent, *inputs[2:7]], input_forget, options)


def _by_row(g: OnnxWriter, stored: Operand, scaling: Sequence[Operand], direction: int) -> Any:
    """The quantization of one direction's matrix, or `None` if the IR cannot hold it."""
    count, depth, rows = stored.shape
    with g.builder.unnumbered():
        scale, zero_point = (
            in_gate_order(g, g.expand(g.pick(g.reshape(v, (count, -1)), 0, direction), (rows,)))
            for v in scaling
        )
    return Scaling(scale, zero_point, axis=0).for_ir((rows, depth), stored.dtype)
