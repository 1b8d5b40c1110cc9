"""From a file's bytes to a parsed model. Nothing after this follows an offset of the file's."""

from contextlib import closing
from typing import Any

from opdock.errors import UnsupportedError
from opdock.formats.tflite.flatbuffer import FlatBuffer, Table
from opdock.formats.tflite.parse_tensors import (
    TensorParser,
    bytes_outside,
    checked_index,
    fully_known,
)
from opdock.formats.tflite.parsed import Operation, ParsedModel, SignatureDef, Subgraph
from opdock.formats.tflite.schema import CIRCLE, TFLITE
from opdock.ir import Array, Limits
from opdock.ops.checks import require

_UNUSED_FIELDS = {("QuantizationParameters", "min"), ("QuantizationParameters", "max")}


def parse(content: bytes, limits: Limits) -> ParsedModel:
    schema = CIRCLE if content[4:7] == b"CIR" else TFLITE
    with closing(FlatBuffer(content, schema, _UNUSED_FIELDS)) as file:
        return _Parser(file, limits).parsed()


class _Parser:
    def __init__(self, file: FlatBuffer, limits: Limits) -> None:
        self._is_circle = file.schema is CIRCLE
        self._file = file
        self._limits = limits
        self._model = self._file.root("Model")
        self._tensors = TensorParser(self._file, self._model, limits)
        self._codes = self._model.operator_codes.each("operator code", self._code)
        self._operation_count = 0
        self._tensor_count = 0

    def parsed(self) -> ParsedModel:
        subgraphs = self._model.subgraphs.each("subgraph", self._subgraph)
        require(subgraphs, "the model has no subgraph")
        signatures = self._model.signature_defs.each("signature", _signature)
        metadata = self._model.metadata.each("metadata", self._metadata)
        return ParsedModel(self._is_circle, subgraphs, dict(signatures), dict(metadata))

    def _code(self, code: Table) -> tuple[str, bool]:
        old, new = fully_known(code).deprecated_builtin_code, code.builtin_code
        number = min(old, new) if self._is_circle and min(old, new) < 0 else max(old, new)
        if self._is_circle and 247 <= number <= 254:  # old files held the code in an unsigned byte
            number -= 256
        name = self._file.schema.members("BuiltinOperator").get(number, f"BUILTIN_{number}")
        return (code.custom_code or name, True) if name == "CUSTOM" else (name, False)

    def _subgraph(self, subgraph: Table) -> Subgraph:
        if self._is_circle and subgraph.data_format == "CHANNELS_FIRST":
            raise UnsupportedError("the data format CHANNELS_FIRST is not supported")
        self._operation_count += len(subgraph.operators)
        self._limits.check("nodes", self._operation_count, "the number of operators")
        tensors = subgraph.tensors.each("tensor", self._tensors.tensor)
        self._tensor_count = len(tensors)
        operations = subgraph.operators.each("operator", self._operation)
        inputs = self._tensor_indices(subgraph.inputs)
        require(len(set(inputs)) == len(inputs), "a tensor is listed twice among the inputs")
        return Subgraph(tensors, inputs, self._tensor_indices(subgraph.outputs), operations)

    def _tensor_indices(
        self, indices: tuple[int, ...], absent: int | None = None
    ) -> tuple[Any, ...]:
        """Each that is `absent` becomes `None`."""
        count = self._tensor_count
        for index in indices:
            if not 0 <= index < count:
                return tuple(
                    None if i == absent else checked_index(i, count, "tensor") for i in indices
                )
        return indices

    def _operation(self, operator: Table) -> Operation:
        op, is_custom = self._codes[checked_index(operator.opcode_index, len(self._codes), "code")]
        options = operator.builtin_options or operator.builtin_options_2
        return Operation(
            op,
            is_custom,
            self._tensor_indices(operator.inputs, absent=-1),
            self._tensor_indices(operator.outputs),
            self._tensor_indices(operator.intermediates),
            options,
            self._custom_options(operator) if is_custom else b"",
            operator.unknown or (options.unknown if options else ""),
        )

    def _custom_options(self, operator: Table) -> bytes:
        options: Array = operator.custom_options
        if (offset := operator.large_custom_options_offset) > 1:
            options = bytes_outside(self._file, offset, operator.large_custom_options_size)
        self._file.spend(options.size)
        return options.tobytes()

    def _metadata(self, entry: Table) -> tuple[str, Array | None]:
        buffers = self._tensors.buffers
        # Tools that cut a model drop buffers and leave their entries, which nothing needs to run.
        return entry.name, buffers[entry.buffer] if entry.buffer < len(buffers) else None


def _signature(signature: Table) -> tuple[str, SignatureDef]:
    def port(entry: Table) -> tuple[str, int]:
        return entry.name, entry.tensor_index

    inputs = dict(signature.inputs.each("input", port))
    outputs = dict(signature.outputs.each("output", port))
    return signature.signature_key, SignatureDef(signature.subgraph_index, inputs, outputs)
