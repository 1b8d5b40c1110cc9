"""A TFLite file in the making."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from opdock.export.tflite.flatbuffer import Fields, number_of, serialized
from opdock.formats.tflite.schema import TFLITE
from opdock.ir import Array, ArrayIdentity, Graph, Operand, UniqueNames

_SCHEMA_VERSION = 3
_LARGEST_OLD_CODE = 127


class TfliteFile:
    def __init__(self, graph: Graph, output_names: Sequence[str]) -> None:
        self._graph = graph
        self._names = {x.name: x.name for x in graph.inputs}
        self._names |= {y.name: name for y, name in zip(graph.outputs, output_names, strict=True)}
        self._unique = UniqueNames(self._names.values())
        self._indices: dict[Hashable, int] = {}
        self._tensors: list[Fields] = []
        self._buffers: list[Fields] = [{}]  # the first stands for none
        self._codes: dict[tuple[str, str | None], int] = {}
        self._operators: list[Fields] = []
        self._inputs = list(map(self._index, graph.inputs))

    def add(
        self,
        op: str,
        inputs: Sequence[Operand | Array | None],
        outputs: Sequence[Operand],
        options: str | None = None,
        **fields: Any,
    ) -> None:
        """Add a builtin operator, with the `fields` of its table of `options`."""
        self._add((op, None), inputs, outputs, {"builtin_options": options and (options, fields)})

    def add_custom(
        self, name: str, inputs: Sequence[Operand], outputs: Sequence[Operand], options: bytes
    ) -> None:
        self._add(("CUSTOM", name), inputs, outputs, {"custom_options": options})

    def temporary(self, like: Operand, shape: Sequence[int]) -> Operand:
        """A tensor between two of the operators that one node becomes."""
        return like.result(tuple(shape)).renamed(f"{like.name}:{len(self._tensors)}")

    def content(self) -> bytes:
        outputs = list(map(self._index, self._graph.outputs))
        subgraph = {"tensors": self._tensors, "inputs": self._inputs, "outputs": outputs}
        model = {
            "version": _SCHEMA_VERSION,
            "operator_codes": [_code(*key) for key in self._codes],
            "subgraphs": [subgraph | {"operators": self._operators, "name": "partition"}],
            "description": "opdock",
            "buffers": self._buffers,
        }
        return serialized(TFLITE, "Model", model, b"TFL3")

    def _add(
        self,
        code: tuple[str, str | None],
        inputs: Sequence[Operand | Array | None],
        outputs: Sequence[Operand],
        options: Fields,
    ) -> None:
        operator = {
            "opcode_index": self._codes.setdefault(code, len(self._codes)),
            "inputs": [-1 if x is None else self._index(x) for x in inputs],
            "outputs": list(map(self._index, outputs)),
        }
        self._operators.append({**operator, **options})

    def _index(self, x: Operand | Array) -> int:
        if not isinstance(x, Operand):
            x = Operand("constant", x.shape, x.dtype, data=x)
        key = x.name if x.data is None else (ArrayIdentity(x.data), x.quantization)
        if key not in self._indices:
            self._indices[key] = len(self._tensors)
            self._tensors.append(self._tensor(x))
        return self._indices[key]

    def _tensor(self, x: Operand) -> Fields:
        is_port = x.data is None and x.name in self._names
        tensor: dict[str, Any] = {
            "name": self._names[x.name] if is_port else self._unique.claim(x.name),
            "shape": x.shape,
            "type": x.dtype.name.upper(),
            "has_rank": True,
        }
        if x.data is not None:
            tensor["buffer"] = len(self._buffers)
            self._buffers.append({"data": x.data.tobytes()})
        if x.quantization is not None:
            tensor["quantization"] = {
                "scale": x.quantization.scales,
                "zero_point": x.quantization.zero_points,
                "quantized_dimension": x.quantization.axis,
            }
        return tensor


def integers(values: Any) -> Array:
    return np.array(values, np.int32)


def _code(op: str, custom_name: str | None) -> Fields:
    number = number_of(TFLITE, "BuiltinOperator", op)
    return {
        "deprecated_builtin_code": min(number, _LARGEST_OLD_CODE),
        "builtin_code": number,
        "custom_code": custom_name,
    }
