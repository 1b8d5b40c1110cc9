"""The types of a model's outputs, where the file leaves them out, as graph editors do.

ONNX's inference stops at an operator that it has no rule for. So each of those that is read here
is first replaced by one that gives the same type, and a shape of which nothing is known.
"""

from collections.abc import Iterator
from typing import Any

from opdock.errors import ModelError
from opdock.formats.onnx.decode import opsets_of
from opdock.formats.onnx.functions import domain_of
from opdock.formats.onnx.messages import GraphProto, ModelProto, NodeProto, TensorProto
from opdock.formats.onnx.package import import_onnx
from opdock.formats.onnx.schemas import find_schema
from opdock.formats.onnx.tensors import text

_SHAPE, _FLOATS, _BYTES = "opdock/any shape", "opdock/floats", "opdock/bytes"

# An output has the type of input 0, but for these. Each names an input for each output, and then
# what stands for that input where it is absent.
_TYPED_AS: dict[str, tuple[tuple[int, ...], str]] = {
    "DequantizeLinear": ((1,), _FLOATS),
    "EmbedLayerNormalization": ((2, 0, 2), _FLOATS),
    "GatherBlockQuantized": ((2,), _FLOATS),
    "MatMulIntegerToFloat": ((2,), _FLOATS),
    "QAttention": ((2, 2), _FLOATS),
    "QEmbedLayerNormalization": ((8, 0), _FLOATS),
    "QGemm": ((8,), _FLOATS),
    "QLinearConcat": ((1,), _BYTES),
    "QLinearWhere": ((1,), _BYTES),
    "QuantizeLinear": ((2,), _BYTES),
}
_GIVING_FLOATS = ("FeatureVectorizer", "LinearRegressor", "Normalizer", "Scaler", "SVMRegressor")


def inferred_outputs(model: ModelProto) -> Any:
    """The graph's outputs with their types. This changes `model`."""
    _replace_unknown(model.graph, opsets_of(model).get("", 0))
    onnx = import_onnx("an output that has no type")
    theirs = onnx.ModelProto.FromString(model.SerializeToString())
    for name, dtype, shape in (
        (_SHAPE, TensorProto.INT64, [None]),
        (_FLOATS, TensorProto.FLOAT, None),
        (_BYTES, TensorProto.UINT8, None),
    ):
        theirs.graph.input.append(onnx.helper.make_tensor_value_info(name, dtype, shape))
    try:
        return onnx.shape_inference.infer_shapes(theirs).graph.output
    except Exception as error:  # its C++ exceptions have no common base
        raise ModelError(f"an output has no type, and none can be inferred: {error}") from error


def _replace_unknown(graph: GraphProto, opset: int) -> None:
    nodes = [stand_in for node in graph.node for stand_in in _stand_ins(node, opset)]
    graph.ClearField("node")
    graph.node.extend(nodes)


def _stand_ins(node: NodeProto, opset: int) -> Iterator[NodeProto]:
    domain, op = domain_of(node.domain), text(node.op_type)
    if domain == "ai.onnx.ml" and op in _GIVING_FLOATS:
        yield NodeProto(op_type="Reshape", input=[_FLOATS, _SHAPE], output=[text(node.output[0])])
        return
    has_no_rule = domain == "com.microsoft" or (domain, op) == ("ai.onnx.ml", "Imputer")
    if not has_no_rule and (domain or find_schema("", op, opset)):
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _replace_unknown(attribute.g, opset)
        yield node
        return
    positions, otherwise = _TYPED_AS.get(op, ((0,) * len(node.output), _FLOATS))
    for output, position in zip(node.output, positions, strict=False):
        source = node.input[position] if position < len(node.input) else ""
        if output:
            inputs = [text(source) or otherwise, _SHAPE]
            yield NodeProto(op_type="Reshape", input=inputs, output=[text(output)])
