"""ONNX's protocol buffer messages, without the `onnx` package.

These classes are of a pool of our own. They exchange messages with that package's only as bytes.
"""

from typing import TYPE_CHECKING

from google.protobuf import descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from opdock.errors import ModelError
from opdock.formats.onnx import tables
from opdock.mapped import read_whole
from opdock.ops.checks import require

if TYPE_CHECKING:
    from onnx import (
        AttributeProto,
        FunctionProto,
        GraphProto,
        ModelProto,
        NodeProto,
        SparseTensorProto,
        TensorProto,
        ValueInfoProto,
    )
else:
    _pool = descriptor_pool.DescriptorPool()
    _pool.AddSerializedFile(read_whole(tables.DESCRIPTOR))

    def _message(name: str) -> type:
        return message_factory.GetMessageClass(_pool.FindMessageTypeByName(f"onnx.{name}"))

    AttributeProto = _message("AttributeProto")
    FunctionProto = _message("FunctionProto")
    GraphProto = _message("GraphProto")
    ModelProto = _message("ModelProto")
    NodeProto = _message("NodeProto")
    SparseTensorProto = _message("SparseTensorProto")
    TensorProto = _message("TensorProto")
    ValueInfoProto = _message("ValueInfoProto")

__all__ = [
    "AttributeProto",
    "FunctionProto",
    "GraphProto",
    "ModelProto",
    "NodeProto",
    "SparseTensorProto",
    "TensorProto",
    "ValueInfoProto",
    "parse_model",
]


def parse_model(content: bytes) -> ModelProto:
    try:
        model: ModelProto = ModelProto.FromString(bytes(content))
    except (DecodeError, UnicodeDecodeError) as error:
        raise ModelError(f"this ONNX model is cut short or damaged: {error}") from error
    require(model.graph.output, "this ONNX model has no graph with outputs; is it cut short?")
    return model
