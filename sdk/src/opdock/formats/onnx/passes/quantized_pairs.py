"""DequantizeLinear, an operator and QuantizeLinear become the operator on quantized tensors.

This comes before lowering, which would fold dequantized weights into floats.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from opdock.errors import ModelError
from opdock.formats.builder import Builder
from opdock.formats.onnx.calls import Body, Call
from opdock.formats.onnx.lowering import bind, is_lowered
from opdock.formats.onnx.lowering.qdq import Scaled, lower_quantized
from opdock.formats.onnx.lowering.quantization import Scaling
from opdock.formats.onnx.lowering.table import Bound
from opdock.formats.onnx.lowering.writer import OnnxWriter
from opdock.ir import Operand
from opdock.records import dataclass

_CLAMPS = {"Clip", "Relu"}
_FUSED = {
    *_CLAMPS,
    *("Add", "AveragePool", "Conv", "ConvTranspose", "Gemm", "GlobalAveragePool", "MatMul"),
    *("MaxPool", "Mul", "ReduceMean", "Resize", "Softmax", "Sub"),
    *("Gelu", "HardSwish", "LeakyRelu", "Sigmoid", "Tanh"),
    *("Concat", "DepthToSpace", "Flatten", "Gather", "Identity", "Pad", "Reshape", "Slice"),
    *("SpaceToDepth", "Squeeze", "Transpose", "Unsqueeze"),
}


def fuse_quantized_pairs(body: Body) -> Body:
    return replace(body, calls=tuple(_fused(body, call) or call for call in body.calls))


def _fused(body: Body, quantize: Call) -> Call | None:
    if quantize.op != "QuantizeLinear" or not _is_plain(quantize):
        return None
    chain = [body.producers.get(quantize.inputs[0])]
    if chain[0] and chain[0].op in _CLAMPS and not _dequantizing(body, chain[0].inputs[0]):
        chain.insert(0, body.producers.get(chain[0].inputs[0]))
    calls = [call for call in chain if call and _can_fuse(call)]
    if len(calls) < len(chain):
        return None
    sources = [_dequantizing(body, name) for name in calls[0].inputs]
    try:
        bound = [bind(call) for call in calls]
    except ModelError:  # reported when the call itself is wired
        return None
    if not sources[0]:
        return None
    names = [
        *(name for source in sources if source for name in source.inputs),
        *(name for name, source in zip(calls[0].inputs, sources, strict=True) if not source),
        *(name for call in (*calls[1:], quantize) for name in call.inputs[1:]),
    ]
    return calls[0].helper(_Fusion(names, sources, calls, bound, quantize), names, quantize.outputs)


def _can_fuse(call: Call) -> bool:
    return call.full_op in _FUSED and is_lowered(call) and not any(call.outputs[1:])


def _is_plain(call: Call) -> bool:
    has_scale = len(call.inputs) > 1 and all(call.inputs[:2])
    is_known = is_lowered(call) and not call.lowering
    return has_scale and is_known and call.attributes.keys() <= {"axis", "saturate"}


def _dequantizing(body: Body, name: str | None) -> Call | None:
    call = body.producers.get(name)
    return call if call and call.op == "DequantizeLinear" and _is_plain(call) else None


@dataclass(frozen=True)
class _Fusion:
    names: Sequence[str | None]
    sources: Sequence[Call | None]
    """For each input of the first call, its DequantizeLinear."""
    calls: Sequence[Call]
    """The operator, and perhaps a clamp."""
    bound: Sequence[Bound]
    quantize: Call

    def __call__(self, builder: Builder, operands: Sequence[Any]) -> Operand:
        tensors = dict(zip(self.names, operands, strict=True))

        def lower(g: OnnxWriter, *inputs: Operand | None) -> Any:
            results = self.bound[0].write(g, *inputs)
            for clamp, bound in zip(self.calls[1:], self.bound[1:], strict=True):
                y = results if isinstance(results, Operand) else results[0]
                results = bound.write(g, y, *(tensors[name] for name in clamp.inputs[1:]))
            return results

        inputs = [
            Scaled(tensors[source.inputs[0]], _scaling(source, tensors))
            if source
            else tensors[name]
            for name, source in zip(self.calls[0].inputs, self.sources, strict=True)
        ]
        output = _scaling(self.quantize, tensors)
        g = OnnxWriter(builder, self.calls[0].opset)
        return lower_quantized(g, lower, inputs, output, output.stored_type())


def _scaling(call: Call, tensors: Mapping[str | None, Any]) -> Scaling:
    zero_point = tensors[call.inputs[2]] if len(call.inputs) > 2 else None
    return Scaling(tensors[call.inputs[1]], zero_point, call.attributes.get("axis", 1))
