"""What an ONNX file says that a session reports, and that opdock has no use for."""

import copy
from typing import Any

from opdock.compat.onnxruntime.options import SessionOptions
from opdock.compat.onnxruntime.values import element_dtype, element_name, type_name
from opdock.ir import TensorSpec
from opdock.records import dataclass

_FIRST_IR_WITH_DEFAULTS = 4  # Before it, every weight had to be listed among the inputs.


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    shape: list[int | str | None]
    """An open size is its name in the file, or `None`."""


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    graph_description: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]


class Header:
    """It keeps nothing of the `ModelProto`, which holds a copy of the weights."""

    def __init__(self, proto: Any, options: SessionOptions) -> None:
        graph = proto.graph
        self.metadata = ModelMetadata(
            producer_name=proto.producer_name,
            graph_name=graph.name,
            graph_description=graph.doc_string,
            domain=proto.domain,
            description=proto.doc_string,
            version=proto.model_version,
            custom_metadata_map={entry.key: entry.value for entry in proto.metadata_props},
        )
        self.shapes = {
            port.name: [_size(size, options) for size in port.type.tensor_type.shape.dim]
            for port in (*graph.input, *graph.output)
        }
        self._other_types = {
            port.name: copy.deepcopy(port.type)
            for port in (*graph.input, *graph.output)
            if port.type.WhichOneof("value") in ("map_type", "sequence_type")
        }
        has_defaults = proto.ir_version >= _FIRST_IR_WITH_DEFAULTS
        inputs = {port.name for port in graph.input if has_defaults}
        self.overridable = {x.name: x.data_type for x in graph.initializer if x.name in inputs}

    def node_arg(self, spec: TensorSpec) -> NodeArg:
        if spec.name in self._other_types:
            return NodeArg(spec.name, _type_name(self._other_types[spec.name]), [])
        shape = self.shapes.get(spec.name) or spec.shape or ()
        return NodeArg(spec.name, type_name(spec.dtype), list(shape))

    def is_sequence(self, name: str) -> bool:
        return name in self._other_types and self._other_types[name].HasField("sequence_type")

    def overridable_args(self) -> list[NodeArg]:
        specs = (TensorSpec(name, None, element_dtype(x)) for name, x in self.overridable.items())
        return list(map(self.node_arg, specs))


def _type_name(described: Any) -> str:
    if described.HasField("sequence_type"):
        return f"seq({_type_name(described.sequence_type.elem_type)})"
    if described.HasField("map_type"):
        key = element_name(element_dtype(described.map_type.key_type))
        return f"map({key},{_type_name(described.map_type.value_type)})"
    return type_name(element_dtype(described.tensor_type.elem_type))


def _size(size: Any, options: SessionOptions) -> int | str | None:
    if size.HasField("dim_value") and size.dim_value >= 0:
        return int(size.dim_value)
    by_denotation = options._sizes_by_denotation.get(size.denotation.lower())
    override = options._sizes_by_name.get(size.dim_param, by_denotation)
    return size.dim_param or None if override is None else override
