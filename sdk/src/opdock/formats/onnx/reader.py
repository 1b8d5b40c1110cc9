"""An ONNX file as a source model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from opdock.errors import ModelError, locating
from opdock.formats.builder import Builder
from opdock.formats.file import ModelFile
from opdock.formats.onnx.calls import Body
from opdock.formats.onnx.decode import decode
from opdock.formats.onnx.external import ExternalData
from opdock.formats.onnx.in_place import without_large_data
from opdock.formats.onnx.messages import ModelProto, ValueInfoProto, parse_model
from opdock.formats.onnx.output_types import inferred_outputs
from opdock.formats.onnx.tensors import TensorReader, tensor_spec, text
from opdock.formats.onnx.wiring import Wiring
from opdock.formats.source import Lowering, Signature, SourceModel, SourceNode
from opdock.ir import DType, Layout, Limits, Operand, TensorSpec, UniqueNames, as_list
from opdock.ops.checks import require


def read_onnx(file: ModelFile, limits: Limits) -> SourceModel:
    model = parse_model(without_large_data(file.content))
    body = decode(model, TensorReader(ExternalData(file, limits), limits), limits)
    wiring = Wiring()
    graph = wiring.graph(body, {})
    wiring.foreign.require_standard_ones_known()
    if body.captured:
        raise ModelError(f"the tensor {body.captured[0]!r} is read, and nothing writes it")

    fed = [info for info in model.graph.input if text(info.name) not in body.constants]
    inputs = tuple(_spec("input", info, limits) for info in fed)
    outputs = _output_specs(model, body, limits)
    types = {name: spec.dtype for name, spec in zip(body.outputs, outputs, strict=True)}
    graph = replace(graph, nodes=tuple(_giving(types, node) for node in graph.nodes))
    return SourceModel(
        "onnx",
        Layout.NCHW,
        Signature(graph, inputs, outputs, size_names=_size_names(fed)),
        foreign_ops=wiring.foreign.reasons,
        contents=(file.content, *file.attachments.values()),
    )


def _spec(role: str, info: ValueInfoProto, limits: Limits) -> TensorSpec:
    with locating(f"the {role} {text(info.name)!r}"):
        spec = tensor_spec(info)
        limits.check("rank", len(spec.shape or ()), "its rank")
    return spec


def _size_names(inputs: Sequence[ValueInfoProto]) -> dict[tuple[int, int], str]:
    return {
        (position, axis): text(size.dim_param)
        for position, info in enumerate(inputs)
        for axis, size in enumerate(info.type.tensor_type.shape.dim)
        if size.dim_param
    }


def _output_specs(model: ModelProto, body: Body, limits: Limits) -> tuple[TensorSpec, ...]:
    names = UniqueNames()
    described = model.graph.output
    if not all(info.type.WhichOneof("value") for info in described):  # graph editors leave it out
        described = inferred_outputs(model)
    specs = []
    for name, info in zip(body.outputs, described, strict=True):
        spec = _spec("output", info, limits)
        known = body.constants.get(name) or (body.declared[name] if name in body.inputs else spec)
        _require_type(name, spec.dtype, known.dtype)
        specs.append(replace(spec, name=names.claim(name)))
    return tuple(specs)


def _require_type(name: str, declared: DType, actual: DType) -> None:
    require(declared == actual, f"the output {name!r} is declared {declared} and is {actual}")


def _giving(types: Mapping[str, DType], node: SourceNode) -> SourceNode:
    """`node`, checking that the model's outputs have the types that `model.outputs` promises."""
    if node.subgraphs or types.keys().isdisjoint(node.outputs):
        return node
    return replace(node, action=partial(_lower_checked, node.action, node.outputs, types))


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
            _require_type(name, types[name], result.dtype)
    return results
