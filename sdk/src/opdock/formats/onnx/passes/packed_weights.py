"""A MatMul or a Gather reads its weights as they are before a DequantizeLinear or a Cast.

That is for weights in blocks, and for large ones of float16 or with a scale for each row.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from opdock.errors import locating
from opdock.formats.builder import Builder
from opdock.formats.onnx.calls import Body, Call
from opdock.formats.onnx.lowering import bind, is_lowered
from opdock.formats.onnx.lowering.writer import OnnxWriter
from opdock.formats.onnx.messages import TensorProto
from opdock.ir import Operand

_WEIGHTS_POSITION = {"MatMul": 1, "Gather": 0}


def keep_weights_packed(body: Body) -> Body:
    return replace(body, calls=tuple(_fused(body, call) or call for call in body.calls))


def _is_standard(call: Call, *ops: str) -> bool:
    return call.full_op in ops and not call.lowering and is_lowered(call)


def _fused(body: Body, call: Call) -> Call | None:
    if not _is_standard(call, *_WEIGHTS_POSITION) or len(call.inputs) != 2:
        return None
    position = _WEIGHTS_POSITION[call.op]
    widening = body.producers.get(call.inputs[position])
    if widening is None or not _is_standard(widening, "Cast", "DequantizeLinear"):
        return None
    if not _is_worth_keeping(widening, body.constants.get(widening.inputs[0] or "")):
        return None
    with locating(widening):
        options = bind(widening).attributes if widening.op == "DequantizeLinear" else None
    with locating(call):
        lowering = partial(_lower, call, bind(call).attributes.get("axis", 0), options)
    return call.helper(lowering, [call.inputs[1 - position], *widening.inputs], call.outputs)


def _is_worth_keeping(widening: Call, weights: Operand | None) -> bool:
    from opdock.formats.packed import is_large_matrix  # most models widen no weights

    is_large = weights is not None and is_large_matrix(weights)
    if widening.op == "Cast":
        is_half = weights is not None and weights.dtype == np.float16
        return is_large and is_half and widening.attributes["to"] == TensorProto.FLOAT
    keeps_type = not widening.attributes.get("output_dtype")
    return keeps_type and (is_large or bool(widening.attributes.get("block_size")))


def _lower(
    call: Call,
    axis: int,
    options: Mapping[str, Any] | None,
    builder: Builder,
    inputs: Sequence[Any],
) -> Operand:
    """`options` are the attributes of a DequantizeLinear, or `None` for a Cast."""
    from opdock.formats.onnx.lowering import packed, quantization  # few models come here

    g = OnnxWriter(builder, call.opset)
    other, weights = inputs[:2]
    if options is None:
        if call.op == "MatMul":
            return packed.matmul_widened(g, weights, other)
        return packed.gather_widened(g, weights, other, axis)
    zero_point = inputs[3] if len(inputs) > 3 else None
    scaling = quantization.Scaling(
        inputs[2], zero_point, options.get("axis", 1), options.get("block_size", 0)
    )
    if call.op == "MatMul":
        return packed.matmul_dequantized(g, scaling, weights, other)
    return packed.gather_dequantized(g, scaling, weights, other, axis)
