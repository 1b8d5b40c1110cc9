"""From protocol buffers to calls. Constants are read, and a model's own functions inlined."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import field, replace
from functools import partial
from typing import Any

import numpy as np

from opdock.errors import ModelError, locating
from opdock.formats.onnx import schemas
from opdock.formats.onnx.calls import Body, Call
from opdock.formats.onnx.functions import Functions, domain_of
from opdock.formats.onnx.messages import (
    AttributeProto,
    FunctionProto,
    GraphProto,
    ModelProto,
    NodeProto,
)
from opdock.formats.onnx.package import function_of
from opdock.formats.onnx.tensors import TensorReader, tensor_spec, text
from opdock.ir import Array, Limits, Operand, TensorSpec
from opdock.ops.checks import require
from opdock.records import changed, dataclass

_CONSTANT_TYPES = {"float": np.float32, "int": np.int64, "string": object}


@dataclass(frozen=True)
class _Scope:
    """What the nodes of one graph or function call mean by a domain, a name or a reference."""

    opsets: Mapping[str, int]
    rename: Callable[[str], str | None] | None = None
    arguments: Mapping[str, AttributeProto] = field(default_factory=dict)
    label: str = ""
    depth: int = 0

    def names(self, names: Iterable[str]) -> tuple[str | None, ...]:
        own = [*map(text, names)]
        if self.rename is None:
            return tuple([name or None for name in own])
        return tuple([self.rename(name) if name else None for name in own])

    def present(self, names: Iterable[str]) -> tuple[str, ...]:
        renamed = self.names(names)
        require(all(renamed), "a tensor has no name")
        return tuple(filter(None, renamed))


def opsets_of(owner: ModelProto | FunctionProto) -> dict[str, int]:
    opsets = {domain_of(entry.domain): entry.version for entry in owner.opset_import}
    if "" in opsets:
        schemas.check_opset(opsets[""])
    return opsets


def decode(model: ModelProto, tensors: TensorReader, limits: Limits) -> Body:
    functions = Functions(model.functions, limits)
    nodes = model.graph.node
    size = functions.inlined_size(nodes) if model.functions else len(nodes)
    limits.check("nodes", size, "the number of nodes")
    return _Decoder(tensors, limits, functions).graph(model.graph, _Scope(opsets_of(model)))


class _Decoder:
    def __init__(self, tensors: TensorReader, limits: Limits, functions: Functions) -> None:
        self._tensors = tensors
        self._limits = limits
        self._functions = functions
        self._node_count = self._inlined_bytes = 0

    def graph(self, graph: GraphProto, scope: _Scope) -> Body:
        constants: dict[str, Operand] = {}
        stored: list[tuple[str, Any]] = [(tensor.name, tensor) for tensor in graph.initializer]
        stored += [(tensor.values.name, tensor) for tensor in graph.sparse_initializer]
        for name, tensor in stored:
            _define(constants, scope.present([name])[0], self._tensors.read(tensor))
        # Old files list their weights among the inputs.
        inputs = scope.present(info.name for info in graph.input)
        inputs = tuple(name for name in inputs if name not in constants)
        outputs = scope.present(info.name for info in graph.output)
        calls = self._calls(graph.node, scope, constants)
        declared: dict[str, TensorSpec] = {}
        for info in (*graph.value_info, *graph.output, *graph.input):
            with suppress(ModelError):  # these are hints, and many files have wrong ones
                declared[scope.present([info.name])[0]] = tensor_spec(info)
        return Body(inputs, tuple(calls), outputs, constants, declared)

    def _calls(
        self, nodes: Iterable[NodeProto], scope: _Scope, constants: dict[str, Operand]
    ) -> list[Call]:
        self._limits.check("nesting", scope.depth, "the depth of subgraphs and functions")
        calls = []
        for position, node in enumerate(nodes):
            self._node_count += 1
            self._limits.check("nodes", self._node_count, "the number of nodes")
            call = _outline(node, scope, position)
            with locating(call):
                if scope.label:
                    node = _with_arguments(node, scope)
                    self._inlined_bytes += node.ByteSize()
                    self._limits.check("unpacked_bytes", self._inlined_bytes, "the inlined size")
                calls += self._node(node, call, scope, constants)
        return calls

    def _node(
        self, node: NodeProto, call: Call, scope: _Scope, constants: dict[str, Operand]
    ) -> list[Call]:
        require(any(call.outputs), "it has no output")
        named = {text(attribute.name): attribute for attribute in node.attribute[:]}
        if not scope.label and any(attribute.ref_attr_name for attribute in named.values()):
            raise ModelError("an attribute has no value")
        if function := self._functions.called_by(node):
            return self._inlined(function, node, call, scope, constants)
        require(call.domain or call.opset, "the model does not say which opset it uses")
        schema = schemas.find_schema(call.domain, call.op, call.opset)
        if schema is not None:
            schemas.check_node(schema, call, named)
        attributes = {
            name: self._attribute(attribute, scope)
            for name, attribute in named.items()
            if not name.startswith("__")
        }
        if call.full_op == "Constant":
            _define(constants, next(filter(None, call.outputs)), _constant(attributes))
            return []
        if schema is not None and schema.has_function:
            serialized = node.SerializeToString()
            definition = partial(self._definition, schema, call, scope, serialized)
            call = changed(call, definition=definition)
        return [changed(call, attributes=attributes) if attributes else call]

    def _attribute(self, attribute: AttributeProto, scope: _Scope) -> Any:
        match attribute.type:
            case AttributeProto.INT:
                return attribute.i
            case AttributeProto.FLOAT:
                return attribute.f
            case AttributeProto.GRAPH:
                return self.graph(attribute.g, replace(scope, depth=scope.depth + 1))
            case AttributeProto.TENSOR:
                return self._tensors.read(attribute.t)
            case AttributeProto.SPARSE_TENSOR:
                return self._tensors.read(attribute.sparse_tensor)
            case AttributeProto.STRING:
                return text(attribute.s)
            case AttributeProto.STRINGS:
                return tuple(map(text, attribute.strings))
            case AttributeProto.INTS | AttributeProto.FLOATS:
                return (*attribute.ints[:], *attribute.floats[:])  # a slice is far faster
            case AttributeProto.TYPE_PROTO:
                return attribute.tp
        return [
            *attribute.tensors,
            *attribute.sparse_tensors,
            *attribute.graphs,
            *attribute.type_protos,
        ] or None

    def _inlined(
        self,
        function: FunctionProto,
        node: NodeProto,
        call: Call,
        outer: _Scope,
        constants: dict[str, Operand],
    ) -> list[Call]:
        """The function's calls, on the caller's tensors."""
        fits = len(call.inputs) <= len(function.input) and len(call.outputs) <= len(function.output)
        require(fits, "it has more inputs or outputs than its function")
        formals = [text(name) for name in function.input]
        actuals = dict.fromkeys(formals) | dict(zip(formals, call.inputs, strict=False))
        scope = _Scope(
            {**outer.opsets, **opsets_of(function)},
            lambda name: actuals.get(name, call.private(name)),
            {text(value.name): value for value in (*function.attribute_proto, *node.attribute)},
            f"{call.name}/",
            outer.depth + 1,
        )
        calls = self._calls(function.node, scope, constants)
        returned = zip(scope.names(function.output), call.outputs, strict=False)
        results, outputs = zip(*(pair for pair in returned if pair[1]), strict=True)
        handing_back = call.helper(lambda builder, inputs: inputs, results, outputs)
        return [*(replace(inner, index=call.index) for inner in calls), handing_back]

    def _definition(
        self,
        schema: schemas.Schema,
        call: Call,
        scope: _Scope,
        serialized: bytes,
        inputs: Sequence[Operand | None],
    ) -> Body:
        key = call.domain, call.op, call.opset
        function = function_of(key, schema.since_version, serialized, inputs)
        node = NodeProto.FromString(serialized)
        # An input may be given twice, so the body has its own name for each.
        formals = tuple(name and call.private(f"input/{n}") for n, name in enumerate(call.inputs))
        constants: dict[str, Operand] = {}
        decoder = _Decoder(self._tensors, self._limits, Functions((), self._limits))
        calls = decoder._inlined(
            function, node, replace(call, inputs=formals), _Scope(scope.opsets), constants
        )
        inputs_named, outputs = (tuple(filter(None, names)) for names in (formals, call.outputs))
        return Body(inputs_named, tuple(calls), outputs, constants)


def _outline(node: NodeProto, scope: _Scope, position: int) -> Call:
    """The call without its attributes."""
    op, domain = text(node.op_type), domain_of(node.domain)
    name = scope.label + text(node.name or next(filter(None, node.output), op))
    inputs, outputs = scope.names(node.input[:]), scope.names(node.output[:])  # slices are faster
    index = None if scope.depth else position
    return Call(name, op, inputs, outputs, {}, domain, scope.opsets.get(domain, 0), index)


def _with_arguments(node: NodeProto, scope: _Scope) -> NodeProto:
    """A function's node as one call sees it: with its attributes, without what it leaves out."""
    bound = NodeProto()
    bound.CopyFrom(node)
    del bound.attribute[:]
    for attribute in node.attribute:
        reference = text(attribute.ref_attr_name)
        value = scope.arguments.get(reference) if reference else attribute
        if value is not None:
            bound.attribute.append(value)
            bound.attribute[-1].name = text(attribute.name)
    for position, name in enumerate(scope.names(node.input)):
        if name is None:
            bound.input[position] = ""
    return bound


def _constant(attributes: Mapping[str, Any]) -> Array:
    require(len(attributes) == 1, "it must have exactly one value")
    ((name, value),) = attributes.items()
    array = np.asarray(value, _CONSTANT_TYPES.get(name.removeprefix("value_").removesuffix("s")))
    array.flags.writeable = False
    return array


def _define(constants: dict[str, Operand], name: str, data: Array) -> None:
    require(name not in constants, "the tensor {!r} is written twice", name)
    constants[name] = Operand(name, data.shape, data.dtype, None, data)
