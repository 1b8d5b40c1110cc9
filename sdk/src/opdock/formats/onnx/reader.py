"""An ONNX file as a source model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from opdock.errors import ModelError
from opdock.formats.builder import Builder
from opdock.formats.file import ModelFile
from opdock.formats.onnx.calls import Body
from opdock.formats.onnx.decode import decode
from opdock.formats.onnx.external import ExternalData
from opdock.formats.onnx.in_place import without_large_data
from opdock.formats.onnx.messages import ValueInfoProto, parse_model
from opdock.formats.onnx.ports import Ports, require_type
from opdock.formats.onnx.tensors import STRING, TensorReader, text
from opdock.formats.onnx.wiring import Wiring
from opdock.formats.source import Lowering, Signature, SourceModel, SourceNode
from opdock.ir import DType, Layout, Limits, Operand, as_list


def read_onnx(file: ModelFile, limits: Limits) -> SourceModel:
    model = parse_model(without_large_data(file.content))
    body = decode(model, TensorReader(ExternalData(file, limits), limits), limits)
    fed = [info for info in model.graph.input if text(info.name) not in body.constants]
    edges = None
    if _may_have_edges(body):
        from opdock.formats.onnx.edges import in_numbers

        body, edges = in_numbers(body, fed, limits)
    wiring = Wiring()
    graph = wiring.graph(body, {})
    wiring.foreign.require_standard_ones_known()
    if body.captured:
        raise ModelError(f"the tensor {body.captured[0]!r} is read, and nothing writes it")

    ports = Ports(body, edges, limits)
    inputs, outputs = tuple(map(ports.input, fed)), ports.outputs(model)
    types = {name: spec.dtype for name, spec in zip(body.outputs, outputs, strict=True)}
    edges = edges and edges.with_outputs(
        dict(zip((y.name for y in outputs), body.outputs, strict=True))
    )
    graph = replace(graph, nodes=tuple(_giving(types, node) for node in graph.nodes))
    return SourceModel(
        "onnx",
        Layout.NCHW,
        Signature(graph, inputs, outputs, size_names=_size_names(fed), edges=edges),
        foreign_ops=wiring.foreign.reasons,
        contents=(file.content, *file.attachments.values()),
    )


def _may_have_edges(body: Body) -> bool:
    tensors: tuple[Any, ...] = (*body.constants.values(), *body.declared.values())
    return any(x.dtype == STRING for x in tensors) or any(
        call.domain == "ai.onnx.ml" or any(map(_may_have_edges, call.bodies)) for call in body.calls
    )


def _size_names(inputs: Sequence[ValueInfoProto]) -> dict[tuple[int, int], str]:
    return {
        (position, axis): text(size.dim_param)
        for position, info in enumerate(inputs)
        for axis, size in enumerate(info.type.tensor_type.shape.dim)
        if size.dim_param
    }


def _giving(types: Mapping[str, DType], node: SourceNode) -> SourceNode:
    """`node`, checking that the model's outputs have the types that `model.outputs` promises."""
    if node.subgraphs or types.keys().isdisjoint(node.outputs):
        return node
    return replace(node, lowering=partial(_lower_checked, node.lowering, node.outputs, types))


def _lower_checked(
    lower: Lowering,
    names: Sequence[str | None],
    types: Mapping[str, DType],
    builder: Builder,
    inputs: Sequence[Any],
) -> Sequence[Operand | None]:
    results = as_list(lower(builder, inputs))
    for name, result in zip(names, results, strict=False):
        if result is not None and name is not None and name in types:
            require_type(name, types[name], result.dtype)
    return results
