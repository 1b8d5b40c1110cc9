"""`IOBinding`: a run's inputs and outputs, named beforehand."""

import ctypes
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from opdock.compat.errors import CompatRuntimeError
from opdock.compat.onnxruntime.options import RunOptions
from opdock.compat.onnxruntime.values import OrtValue, element_dtype, require_host
from opdock.errors import OpdockError
from opdock.ir import Array

if TYPE_CHECKING:
    from opdock.compat.onnxruntime.session import InferenceSession


class IOBinding:
    """An input is read when the model runs, so its memory may be filled again between runs."""

    def __init__(self, session: "InferenceSession") -> None:
        self._session = session
        self._inputs: dict[str, OrtValue] = {}
        self._destinations: dict[str, OrtValue | None] = {}
        self._outputs: dict[str, OrtValue] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: Array) -> None:
        self._inputs[name] = OrtValue.ortvalue_from_numpy(arr_on_cpu)

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = ortvalue

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        require_host(device_type)
        self._inputs[name] = _value_at(buffer_ptr, element_type, shape)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._destinations[name] = self._outputs[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without `buffer_ptr`, each run gives a new value."""
        require_host(device_type)
        if buffer_ptr is None:
            self._destinations[name] = None
        elif element_type is None or shape is None:
            raise CompatRuntimeError(f"the buffer of {name!r} needs an element_type and a shape")
        else:
            self.bind_ortvalue_output(name, _value_at(buffer_ptr, element_type, shape))

    def get_outputs(self) -> list[OrtValue]:
        return [self._outputs[name] for name in self._destinations if name in self._outputs]

    def copy_outputs_to_cpu(self) -> list[Array]:
        return [value.numpy().copy() for value in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._destinations.clear()
        self._outputs.clear()

    def synchronize_inputs(self) -> None:
        """There is nothing to wait for on the host."""

    def synchronize_outputs(self) -> None:
        """There is nothing to wait for on the host."""

    def _run(self, options: RunOptions | None) -> None:
        if not self._destinations:
            raise CompatRuntimeError("no output is bound")
        try:
            results = self._session.run(list(self._destinations), self._inputs, options)
        except OpdockError as error:
            raise CompatRuntimeError(str(error)) from error
        for (name, destination), result in zip(self._destinations.items(), results, strict=True):
            if destination is None:
                self._outputs[name] = OrtValue(result)
                continue
            array = destination.numpy()
            if (array.dtype, array.shape) != (result.dtype, result.shape):
                raise CompatRuntimeError(
                    f"the output {name!r} is {result.dtype}{list(result.shape)}, "
                    f"and is bound to {array.dtype}{list(array.shape)}"
                )
            array[...] = result


def _value_at(address: int, element_type: Any, shape: Sequence[int]) -> OrtValue:
    dtype = element_dtype(element_type)
    if not (nbytes := math.prod(shape) * dtype.itemsize):  # whose address may well be null
        return OrtValue(np.empty(shape, dtype))
    if not address:
        raise CompatRuntimeError("buffer_ptr is null")
    memory = (ctypes.c_char * nbytes).from_address(address)
    return OrtValue(np.frombuffer(memoryview(memory), dtype).reshape(shape))
