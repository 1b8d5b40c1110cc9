"""The specs of a model's inputs and outputs."""

from dataclasses import replace

from opdock.errors import ModelError, locating
from opdock.formats.edges import CODE, Edges
from opdock.formats.onnx.calls import Body
from opdock.formats.onnx.messages import ModelProto, ValueInfoProto
from opdock.formats.onnx.output_types import inferred_outputs
from opdock.formats.onnx.tensors import STRING, tensor_spec, text
from opdock.ir import DType, Limits, TensorSpec, UniqueNames
from opdock.ops.checks import require


class Ports:
    def __init__(self, body: Body, edges: Edges | None, limits: Limits) -> None:
        self._body = body
        self._edges = edges or Edges()
        self._limits = limits

    def input(self, info: ValueInfoProto) -> TensorSpec:
        return self._spec("input", info)

    def outputs(self, model: ModelProto) -> tuple[TensorSpec, ...]:
        body, names, described = self._body, UniqueNames(), model.graph.output
        if not all(info.type.WhichOneof("value") for info in described):  # graph editors do that
            described = inferred_outputs(model)
        specs = []
        for name, info in zip(body.outputs, described, strict=True):
            spec = self._spec("output", info)
            known = body.constants.get(name) or (
                body.declared[name] if name in body.inputs else spec
            )
            require_type(name, spec.dtype, known.dtype)
            specs.append(replace(spec, name=names.claim(name)))
        return tuple(specs)

    def _spec(self, role: str, info: ValueInfoProto) -> TensorSpec:
        name, edges = text(info.name), self._edges
        if name in edges.map_inputs or name in edges.map_outputs:
            return self._body.declared[name]
        with locating(f"the {role} {name!r}"):
            spec = tensor_spec(info)
            self._limits.check("rank", len(spec.shape or ()), "its rank")
            is_declared, holds = spec.dtype == STRING, name in edges.string_outputs
            kinds = "numbers", "strings"
            require(
                is_declared == holds, f"it is declared {kinds[is_declared]} and is {kinds[holds]}"
            )
        return replace(spec, dtype=CODE) if holds else spec


def require_type(name: str, declared: DType, actual: DType) -> None:
    if declared != actual:
        raise ModelError(f"the output {name!r} is declared {declared} and is {actual}")
