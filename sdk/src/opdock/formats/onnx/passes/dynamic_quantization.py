"""The five nodes that dynamic quantization makes of a MatMul or a Conv become one.

stored, scale, zero_point = DynamicQuantizeLinear(x)
y = Cast(MatMulInteger(stored, weights, zero_point, ...)) * (scale * weights_scale)
"""

from dataclasses import replace
from itertools import permutations

from opdock.errors import locating
from opdock.formats.onnx.calls import Body, Call
from opdock.formats.onnx.lowering import bind, is_lowered
from opdock.formats.onnx.lowering.dynamic_quantization import dynamic_conv, dynamic_matmul
from opdock.formats.onnx.messages import TensorProto


def fuse_dynamic_quantization(body: Body) -> Body:
    return replace(body, calls=tuple(_fused(body, call) or call for call in body.calls))


def _fused(body: Body, call: Call) -> Call | None:
    if not _producer(body, call.outputs[0], "Mul"):
        return None
    for sums, scales in permutations(call.inputs):
        cast, scaling = _producer(body, sums, "Cast"), _producer(body, scales, "Mul")
        if not cast or not scaling or cast.attributes["to"] != TensorProto.FLOAT:
            continue
        product = _producer(body, cast.inputs[0], "MatMulInteger", "ConvInteger")
        quantize = product and _producer(body, product.inputs[0], "DynamicQuantizeLinear")
        if not product or not quantize:
            continue
        stored, weights, zero_point, weights_zero_point = (*product.inputs, None, None)[:4]
        for scale, weights_scale in permutations(scaling.inputs):
            if zero_point and quantize.outputs == (stored, scale, zero_point):
                lower = dynamic_conv if product.op == "ConvInteger" else dynamic_matmul
                inputs = [*quantize.inputs, weights, weights_scale, weights_zero_point]
                with locating(product):
                    return product.helper(replace(bind(product), lower=lower), inputs, call.outputs)
    return None


def _producer(body: Body, name: str | None, *ops: str) -> Call | None:
    """The call that writes `name`, if it is one of these operators as ONNX defines them."""
    call = body.producers.get(name)
    return call if call and call.full_op in ops and not call.lowering and is_lowered(call) else None
