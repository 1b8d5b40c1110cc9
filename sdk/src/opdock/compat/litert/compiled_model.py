"""LiteRT's `CompiledModel`, which is an `Interpreter` with the caller's own buffers."""

import math
import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from opdock.compat.errors import CompatRuntimeError, CompatValueError
from opdock.compat.litert.details import Details
from opdock.compat.litert.interpreter import Interpreter
from opdock.compat.litert.options import Environment, HardwareAccelerator, Options
from opdock.compat.litert.tensor_buffer import TensorBuffer
from opdock.compat.litert.tensors import Tensors
from opdock.errors import OpdockError, unknown_name

_Item = TypeVar("_Item")

_PLACEHOLDER_KEY = "<placeholder signature>"
_HOST_MEMORY = 1


class _Signature(NamedTuple):
    key: str
    inputs: dict[str, int]
    outputs: dict[str, int]
    """The index of each name's tensor, in the subgraph's order."""


class CompiledModel:
    """Made by `from_file` or `from_buffer`. Use it from one thread."""

    environment: Environment

    def __init__(
        self, options: Options | None, environment: Environment | None, **source: Any
    ) -> None:
        threads = options.cpu_options.num_threads if options else 0
        try:
            interpreter = Interpreter(num_threads=threads if threads > 0 else None, **source)
        except OpdockError as error:
            raise CompatRuntimeError(str(error)) from error
        self.environment = environment or Environment.create()
        self._interpreter: Interpreter | None = interpreter
        self._signatures = {x.key: x for x in _signatures_of(interpreter)}

    @classmethod
    def from_file(
        cls,
        model_path: str | os.PathLike[str],
        hardware_accel: HardwareAccelerator | None = None,
        environment: Environment | None = None,
        options: Options | None = None,
    ) -> Self:
        return cls(options, environment, model_path=model_path)

    @classmethod
    def from_buffer(
        cls,
        model_data: bytes,
        hardware_accel: HardwareAccelerator | None = None,
        environment: Environment | None = None,
        options: Options | None = None,
    ) -> Self:
        return cls(options, environment, model_content=model_data)

    def get_num_signatures(self) -> int:
        return len(self._signatures)

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        return {
            key: {"inputs": list(signature.inputs), "outputs": list(signature.outputs)}
            for key, signature in self._signatures.items()
        }

    def get_signature_by_index(self, index: int) -> dict[str, Any]:
        key = self._at(index).key
        return {"key": key, **self.get_signature_list()[key]}

    def get_signature_index(self, key: str) -> int:
        return list(self._signatures).index(key) if key in self._signatures else -1

    def get_input_tensor_details(self, signature_key: str) -> dict[str, Details]:
        signature = _named("signature", signature_key, self._signatures)
        return _details(self._tensors(signature), signature.inputs)

    def get_output_tensor_details(self, signature_key: str) -> dict[str, Details]:
        signature = _named("signature", signature_key, self._signatures)
        return _details(self._allocated(signature), signature.outputs)

    def get_input_buffer_requirements(self, input_index: int, signature_index: int = 0) -> Details:
        details = self.get_input_tensor_details(self._at(signature_index).key)
        return _requirements(_numbered("input", input_index, details))

    def get_output_buffer_requirements(
        self, output_index: int, signature_index: int = 0
    ) -> Details:
        details = self.get_output_tensor_details(self._at(signature_index).key)
        return _requirements(_numbered("output", output_index, details))

    def is_fully_accelerated(self) -> bool:
        """A model runs only if opdock's backends take all of it."""
        return True

    def create_input_buffers(self, signature_index: int) -> list[TensorBuffer]:
        details = self.get_input_tensor_details(self._at(signature_index).key)
        return list(map(_buffer, details.values()))

    def create_output_buffers(self, signature_index: int) -> list[TensorBuffer]:
        details = self.get_output_tensor_details(self._at(signature_index).key)
        return list(map(_buffer, details.values()))

    def create_input_buffer_by_name(self, signature_key: str, input_name: str) -> TensorBuffer:
        return _buffer(_named("input", input_name, self.get_input_tensor_details(signature_key)))

    def create_output_buffer_by_name(self, signature_key: str, output_name: str) -> TensorBuffer:
        return _buffer(_named("output", output_name, self.get_output_tensor_details(signature_key)))

    def resize_input_tensor(
        self, input_index: int, dims: Sequence[int], signature_index: int = 0, strict: bool = True
    ) -> None:
        signature = self._at(signature_index)
        index = _numbered("input", input_index, signature.inputs)
        self._tensors(signature).resize(index, tuple(map(int, dims)), strict=strict)

    def resize_input_tensor_by_name(
        self, signature_key: str, input_name: str, dims: Sequence[int], strict: bool = True
    ) -> None:
        signature = _named("signature", signature_key, self._signatures, CompatValueError)
        index = _named("input", input_name, signature.inputs, CompatValueError)
        self._tensors(signature).resize(index, tuple(map(int, dims)), strict=strict)

    def run_by_index(
        self,
        signature_index: int,
        input_buffers: Sequence[TensorBuffer],
        output_buffers: Sequence[TensorBuffer],
    ) -> None:
        key, inputs, outputs = self._at(signature_index)
        if (len(input_buffers), len(output_buffers)) != (len(inputs), len(outputs)):
            raise CompatRuntimeError(f"{key!r} needs buffers for {[*inputs]} and {[*outputs]}")
        input_map = dict(zip(inputs, input_buffers, strict=True))
        self.run_by_name(key, input_map, dict(zip(outputs, output_buffers, strict=True)))

    def run_by_name(
        self,
        signature_key: str,
        input_map: Mapping[str, TensorBuffer],
        output_map: Mapping[str, TensorBuffer],
    ) -> None:
        signature = _named("signature", signature_key, self._signatures)
        if input_map.keys() != signature.inputs.keys():
            raise CompatRuntimeError(f"the inputs are {[*signature.inputs]}, not {[*input_map]}")
        destinations = [(_named("output", k, signature.outputs), x) for k, x in output_map.items()]
        tensors = self._tensors(signature)
        for name, index in signature.inputs.items():  # An open size follows the buffer.
            shape = input_map[name].get_tensor_details()["shape"]
            declared = tensors.declared_shape(index)
            if -1 in declared and len(shape) == len(declared):
                tensors.resize(index, tuple(shape), strict=True)
        tensors.allocate()
        for name, index in signature.inputs.items():
            array = tensors.writable(index)
            array[...] = input_map[name]._start(array.size, array.dtype).reshape(array.shape)
        tensors.invoke()
        for index, buffer in destinations:
            buffer.write(tensors.get(index))

    def close(self) -> None:
        self._interpreter = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _at(self, signature_index: int) -> _Signature:
        return _numbered("signature", signature_index, self._signatures)

    def _tensors(self, signature: _Signature) -> Tensors:
        if self._interpreter is None:
            raise CompatRuntimeError("the model is closed")
        if signature.key == _PLACEHOLDER_KEY:
            return self._interpreter._main
        return self._interpreter._tensors_of(signature.key)

    def _allocated(self, signature: _Signature) -> Tensors:
        tensors = self._tensors(signature)
        tensors.allocate()
        return tensors


def _signatures_of(interpreter: Interpreter) -> list[_Signature]:
    def ordered(ports: Mapping[str, int], order: Sequence[int]) -> dict[str, int]:
        places = {index: place for place, index in enumerate(order)}
        return dict(sorted(ports.items(), key=lambda port: places.get(port[1], len(order))))

    signatures, parsed = [], interpreter._parsed
    for key, ports in parsed.signatures.items():
        subgraph = parsed.subgraphs[ports.subgraph]
        inputs, outputs = subgraph.inputs, subgraph.outputs
        signatures.append(
            _Signature(key, ordered(ports.inputs, inputs), ordered(ports.outputs, outputs))
        )
    main = parsed.subgraphs[0]
    by_name = [{main.names[i]: i for i in indices} for indices in (main.inputs, main.outputs)]
    return signatures or [_Signature(_PLACEHOLDER_KEY, *by_name)]


def _details(tensors: Tensors, ports: Mapping[str, int]) -> dict[str, Details]:
    def brief(full: Details) -> Details:
        dtype, shape = np.dtype(full["dtype"]).name, full["shape"].tolist()
        return {"name": full["name"], "index": full["index"], "dtype": dtype, "shape": shape}

    return {name: brief(tensors.details(index)) for name, index in ports.items()}


def _buffer(details: Details) -> TensorBuffer:
    return TensorBuffer(np.zeros(details["shape"], details["dtype"]))


def _requirements(details: Details) -> Details:
    nbytes = math.prod(details["shape"]) * np.dtype(details["dtype"]).itemsize
    return {"buffer_size": nbytes, "supported_types": [_HOST_MEMORY]}


def _named(
    kind: str, name: str, items: Mapping[str, _Item], error: type[OpdockError] = CompatRuntimeError
) -> _Item:
    if name not in items:
        raise error(unknown_name(kind, name, items))
    return items[name]


def _numbered(kind: str, index: int, items: Mapping[str, _Item]) -> _Item:
    if not 0 <= index < len(items):
        raise CompatRuntimeError(f"there is no {kind} {index} among the {len(items)}")
    return list(items.values())[index]
