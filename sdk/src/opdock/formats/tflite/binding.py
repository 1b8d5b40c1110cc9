"""Binding each operator of a file to its lowering, or to a custom operator if it has none."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from opdock import ops
from opdock.errors import UnsupportedError
from opdock.formats.builder import Builder
from opdock.formats.source import Lowering
from opdock.formats.tflite.lowering import BUILTINS, CUSTOMS
from opdock.formats.tflite.lowering.table import Entry, options_of
from opdock.formats.tflite.lowering.writer import TfliteWriter
from opdock.formats.tflite.parsed import WIDENED, Operation, Subgraph, Tensor
from opdock.formats.tflite.strings import needs_text
from opdock.ir import Operand, as_list
from opdock.ops.checks import require
from opdock.records import dataclass, numerous

_PASS_ON = Entry(lambda g, *inputs: inputs, least=0, most=None)
_MATRIX_INPUTS = {"FULLY_CONNECTED": 1, "EMBEDDING_LOOKUP": 1, "GATHER": 0}


def _narrow_matrix(operation: Operation, position: int, subgraph: Subgraph) -> Tensor | None:
    """The constant matrix behind an input, if it would otherwise be decoded to something larger."""
    index = (*operation.inputs, None, None)[position]
    if index is None:
        return None
    tensor = subgraph.tensors[subgraph.dequantized.get(index, index)]
    is_narrow = index in subgraph.dequantized or tensor.type in WIDENED or tensor.blocks
    is_fixed = tensor.content is not None and not tensor.is_variable
    is_fixed = is_fixed and subgraph.dequantized.get(index, index) not in subgraph.defined
    return tensor if is_narrow and is_fixed and len(tensor.shape) == 2 else None


def _type_refusal(operation: Operation, subgraph: Subgraph, entry: Entry | None) -> str:
    ports = [subgraph.tensors[i] for i in operation.inputs + operation.outputs if i is not None]
    refused = [x.type for x in ports if not x.is_supported]
    if entry and entry.takes_lists:
        refused = [name for name in refused if name != "VARIANT"]
    refused += ["STRING"] if needs_text(operation, ports) else []
    return f"{refused[0]} is not supported" if refused else ""


class Binder:
    def __init__(self, subgraphs: tuple[Subgraph, ...]) -> None:
        self._subgraphs = subgraphs
        self._packed: dict[Tensor, Any] = {}
        self.foreign_ops: dict[str, str] = {}

    def shortcut(
        self, operation: Operation, subgraph: Subgraph
    ) -> tuple[Lowering | None, Operation]:
        """Any lowering that knows a composite or keeps weights packed, and what that reads."""
        if operation.is_custom or operation.unknown or len(operation.outputs) != 1:
            return None, operation
        if operation.op == "STABLEHLO_COMPOSITE":
            from opdock.formats.tflite.composites import composite_lowering

            lower = composite_lowering(operation, subgraph)
            return lower and self._bound(operation, subgraph, Entry(lower, 0, None)), operation
        position = _MATRIX_INPUTS.get(operation.op)
        source = None if position is None else _narrow_matrix(operation, position, subgraph)
        if position is None or source is None:
            return None, operation
        from opdock.formats.tflite.packed_weights import packed_lowering

        entry = BUILTINS[operation.op]
        entry.check_inputs(operation.inputs)
        lower = packed_lowering(operation, position, source, subgraph, self._packed)
        if lower is None:
            return None, operation
        inputs = tuple(None if at == position else x for at, x in enumerate(operation.inputs))
        bound = self._bound(operation, subgraph, replace(entry, lower=lower))
        return bound, replace(operation, inputs=inputs)

    def lowering(self, operation: Operation, subgraph: Subgraph) -> tuple[Lowering, Sequence[int]]:
        """The lowering, and the inputs whose new values follow its outputs."""
        require(operation.outputs, "the operator has no output")
        entry = (CUSTOMS if operation.is_custom else BUILTINS).get(operation.op)
        refusal = "" if subgraph.is_numeric else _type_refusal(operation, subgraph, entry)
        refusal = refusal or (operation.unknown if entry else "")
        if refusal or entry is None:
            kind = "custom" if operation.is_custom else "builtin"
            reason = refusal or f"no chosen backend implements this {kind} operator"
            self.foreign_ops.setdefault(operation.op, reason)
            return self._bound(operation, subgraph, None, refusal), ()
        entry.check_inputs(operation.inputs)
        bound = self._bound(operation, subgraph, entry)
        return bound, entry.mutates(len(operation.inputs))

    def passing_on(self, operation: Operation, subgraph: Subgraph) -> Lowering:
        """A lowering whose outputs are its inputs."""
        return self._bound(operation, subgraph, _PASS_ON)

    def _bound(
        self, operation: Operation, subgraph: Subgraph, entry: Entry | None, refusal: str = ""
    ) -> "_Bound":
        options: Any = None
        if operation.is_custom:
            from opdock.formats.tflite.flexbuffer import option_map

            options = option_map(operation.custom_options)
        elif entry is not None and entry.options:
            options = options_of(operation, entry.options)
        outputs = tuple(map(subgraph.tensors.__getitem__, operation.outputs))
        intermediates = tuple(map(subgraph.tensors.__getitem__, operation.intermediates))
        return _Bound(operation, entry, options, outputs, intermediates, self._subgraphs, refusal)


@numerous
@dataclass(eq=False)
class _Bound:
    """A lowering with one operator's options and declared outputs."""

    operation: Operation
    entry: Entry | None
    options: Any
    outputs: tuple[Tensor, ...]
    intermediates: tuple[Tensor, ...]
    subgraphs: tuple[Subgraph, ...]
    refusal: str

    def __call__(self, builder: Builder, inputs: Sequence[Any]) -> Sequence[Operand]:
        if self.entry is None:
            return self._custom(builder, inputs, self.refusal)
        raw_options = self.operation.custom_options
        g = TfliteWriter(
            builder, self.options, raw_options, self.outputs, self.intermediates, self.subgraphs
        )
        try:
            results = self.entry.lower(g, *inputs[: self.entry.most])
        except UnsupportedError as refusal:
            mutated = [inputs[position] for position in self.entry.mutates(len(inputs))]
            return (*self._custom(builder, inputs, str(refusal)), *mutated)
        return g.as_declared(as_list(results))

    def _custom(self, builder: Builder, inputs: Sequence[Any], refusal: str) -> Sequence[Operand]:
        def as_declared(inputs: Sequence[Any], options: Mapping[str, Any]) -> Sequence[Operand]:
            return [tensor.declared() for tensor in self.outputs]

        name = self.operation.op
        rule = as_declared if refusal else builder.setup.custom_ops.get(name, as_declared)
        options = self.options if self.operation.is_custom else {}
        attrs = ops.Custom(name, options, self.operation.custom_options, rule, refusal)
        quantizations = [tensor.quantization for tensor in self.outputs]
        return builder.add_multiple(attrs, *inputs, quantizations=quantizations)
