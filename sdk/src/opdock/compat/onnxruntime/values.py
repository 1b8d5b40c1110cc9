"""`OrtValue`: a tensor in the host's memory."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from opdock.compat.errors import CompatRuntimeError
from opdock.ir import Array, DType

# By ONNX's numbers for them.
_TYPES = {
    number: np.dtype(name)
    for number, name in {
        1: "float32",
        2: "uint8",
        3: "int8",
        4: "uint16",
        5: "int16",
        6: "int32",
        7: "int64",
        8: "object",
        9: "bool",
        10: "float16",
        11: "float64",
        12: "uint32",
        13: "uint64",
    }.items()
}
_TYPE_NAMES = {"float32": "float", "float64": "double", "object": "string"}


def element_name(dtype: DType) -> str:
    return _TYPE_NAMES.get(dtype.name, dtype.name)


def type_name(dtype: DType) -> str:
    return f"tensor({element_name(dtype)})"


def element_dtype(element_type: Any) -> DType:
    """From a NumPy type, or ONNX's number for one."""
    if not isinstance(element_type, int):
        dtype: DType = np.dtype(element_type)
        return dtype
    if element_type not in _TYPES:
        raise CompatRuntimeError(f"NumPy has no type for ONNX's element type {element_type}")
    return _TYPES[element_type]


def require_host(device_type: str) -> None:
    if device_type != "cpu":
        raise CompatRuntimeError(
            f"there is no memory on {device_type!r}: a program's tensors stay on the host, "
            "and opdock's backends move them"
        )


class OrtValue:
    """It shares the memory of the array that it is made from."""

    def __init__(self, array: Array) -> None:
        self._array = array

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Array, /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> Self:
        require_host(device_type)
        return cls(np.asarray(numpy_obj, order="C"))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: Array, /, onnx_element_type: int) -> Self:
        return cls(data.view(element_dtype(onnx_element_type)))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: Any,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> Self:
        require_host(device_type)
        return cls(np.zeros(shape, element_dtype(element_type)))

    @classmethod
    def from_dlpack(cls, data: Any, /) -> Self:
        return cls(np.from_dlpack(data))

    def numpy(self) -> Array:
        return self._array

    def update_inplace(self, data: "Array | OrtValue") -> None:
        array = np.asarray(data)
        if (array.dtype, array.size) != (self._array.dtype, self._array.size):
            raise CompatRuntimeError(
                f"cannot update {self._array.dtype}{self.shape()} "
                f"with {array.dtype}{list(array.shape)}"
            )
        self._array[...] = array.reshape(self._array.shape)

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def data_type(self) -> str:
        return type_name(self._array.dtype)

    def element_type(self) -> int:
        return next(number for number, dtype in _TYPES.items() if dtype == self._array.dtype)

    def data_ptr(self) -> int:
        return self._array.ctypes.data

    def tensor_size_in_bytes(self) -> int:
        return self._array.nbytes

    def device_name(self) -> str:
        return "cpu"

    def has_value(self) -> bool:
        return True

    def is_tensor(self) -> bool:
        return True

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return False

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._array, dtype) if copy else np.asarray(self._array, dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self._array.__dlpack_device__()
