"""LiteRT's `TensorBuffer`: memory that is read and written as bytes."""

from typing import Any, Self

import numpy as np

from opdock.compat.errors import CompatRuntimeError, CompatValueError
from opdock.compat.litert.details import Details
from opdock.ir import Array


class TensorBuffer:
    def __init__(self, array: Array) -> None:
        self._array: Array | None = array

    @classmethod
    def create_from_host_memory(cls, data_array: Array) -> Self:
        """It shares the array's memory."""
        if not isinstance(data_array, np.ndarray) or not data_array.flags.c_contiguous:
            raise CompatValueError("a buffer needs a C-contiguous NumPy array")
        return cls(data_array.reshape(-1))

    def write(self, data_array: Array) -> None:
        if not isinstance(data_array, np.ndarray):
            raise CompatValueError(f"a buffer takes a NumPy array, not {type(data_array).__name__}")
        self._start(data_array.size, data_array.dtype)[...] = data_array.reshape(-1)

    def read(self, num_elements: int, output_dtype: Any) -> Array:
        return self._start(num_elements, output_dtype).copy()

    def get_tensor_details(self) -> Details:
        return {"dtype": self._live().dtype.name, "shape": list(self._live().shape)}

    def destroy(self) -> None:
        self._array = None

    def _live(self) -> Array:
        if self._array is None:
            raise CompatValueError("the buffer has been destroyed")
        return self._array

    def _start(self, count: int, dtype: Any) -> Array:
        """A view of the first bytes, as `count` elements of any type."""
        array, nbytes = self._live(), count * np.dtype(dtype).itemsize
        if nbytes > array.nbytes:
            raise CompatRuntimeError(f"the buffer has {array.nbytes:,} bytes, not {nbytes:,}")
        return np.ndarray(count, dtype, array)
