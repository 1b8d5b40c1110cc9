"""The five nodes that dynamic quantization makes of a MatMul or a Conv become one.

stored, scale, zero_point = DynamicQuantizeLinear(x)
y = Cast(MatMulInteger(stored, weights, zero_point, ...)) * (scale * weights_scale)

Older quantizers also round a bias to that scale in each run, and add it to the integer sums.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import permutations
from typing import Any

import numpy as np

from opdock.errors import locating
from opdock.formats.onnx.calls import Body, Call
from opdock.formats.onnx.lowering import bind, is_lowered
from opdock.formats.onnx.lowering.dynamic_quantization import dynamic_conv, dynamic_matmul
from opdock.formats.onnx.messages import TensorProto
from opdock.formats.writer import Writer
from opdock.ir import Operand

_LOWERINGS: dict[str, Callable[..., Operand]] = {
    "ConvInteger": dynamic_conv,
    "MatMulInteger": dynamic_matmul,
}


def fuse_dynamic_quantization(body: Body) -> Body:
    return replace(body, calls=tuple(_fused(body, call) or call for call in body.calls))


def _fused(body: Body, call: Call) -> Call | None:
    if _producer(body, call.outputs[0], "com.microsoft.MatMulIntegerToFloat"):
        return _with_its_quantization(body, call)
    if _producer(body, call.outputs[0], "com.microsoft.QAttention"):
        return _attention_on_floats(body, call)
    if not _producer(body, call.outputs[0], "Mul"):
        return None
    for sums, scales in permutations(call.inputs):
        cast, scaling = _producer(body, sums, "Cast"), _producer(body, scales, "Mul")
        if not cast or not scaling or cast.attributes["to"] != TensorProto.FLOAT:
            continue
        product, bias = _product_and_bias(body, cast.inputs[0])
        quantize = product and _producer(body, product.inputs[0], "DynamicQuantizeLinear")
        if not product or not quantize:
            continue
        stored, weights, zero_point, weights_zero_point = (*product.inputs, None, None)[:4]
        for scale, weights_scale in permutations(scaling.inputs):
            if zero_point and quantize.outputs == (stored, scale, zero_point):
                lower = _LOWERINGS[product.op]
                inputs = [*quantize.inputs, weights, weights_scale, weights_zero_point]
                if bias is not None:
                    lower, inputs = partial(_with_bias, lower), [bias, scales, *inputs]
                with locating(product):
                    return product.helper(replace(bind(product), lower=lower), inputs, call.outputs)
    return None


def _with_its_quantization(body: Body, product: Call) -> Call | None:
    """ONNX Runtime's optimizer leaves this form where products share a quantized input."""
    stored, weights, scale, weights_scale, zero_point, *others = (*product.inputs, *[None] * 7)[:7]
    quantize = _producer(body, stored, "DynamicQuantizeLinear")
    if not quantize or not zero_point or quantize.outputs != (stored, scale, zero_point):
        return None
    inputs = [*quantize.inputs, weights, weights_scale, *others]
    with locating(product):
        return product.helper(replace(bind(product), lower=dynamic_matmul), inputs, product.outputs)


def _attention_on_floats(body: Body, call: Call) -> Call | None:
    stored, weights, bias, scale, weights_scale, mask, zero_point, *others = (
        *call.inputs,
        *[None] * 9,
    )[:9]
    quantize = _producer(body, stored, "DynamicQuantizeLinear")
    if not quantize or not zero_point or quantize.outputs != (stored, scale, zero_point):
        return None
    inputs = [*quantize.inputs, weights, bias, None, weights_scale, mask, None, *others]
    with locating(call):
        return call.helper(bind(call), inputs, call.outputs)


def _product_and_bias(body: Body, sums: str | None) -> tuple[Call | None, str | None]:
    addition = _producer(body, sums, "Add")
    for name, bias in permutations(addition.inputs) if addition else [(sums, None)]:
        if product := _producer(body, name, *_LOWERINGS):
            return product, bias
    return None, None


def _with_bias(
    product: Callable[..., Operand],
    g: Writer,
    bias: Operand,
    scale: Operand,
    *inputs: Operand | None,
    **attributes: Any,
) -> Operand:
    g.builder.renumber()
    return g.add(product(g, *inputs, **attributes), g.mul(g.cast(bias, np.float32), scale))


def _producer(body: Body, name: str | None, *ops: str) -> Call | None:
    """The call that writes `name`, if it is one of these operators as ONNX defines them."""
    call = body.producers.get(name)
    return call if call and call.full_op in ops and not call.lowering and is_lowered(call) else None
