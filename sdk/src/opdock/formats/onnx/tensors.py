"""ONNX's types and tensors as NumPy's."""

import math
from typing import Any

import numpy as np

from opdock import ops
from opdock.errors import ModelError, UnsupportedError, located
from opdock.formats.onnx.external import ExternalData
from opdock.formats.onnx.in_place import OWN_FILE
from opdock.formats.onnx.messages import SparseTensorProto, TensorProto, ValueInfoProto
from opdock.formats.onnx.package import narrow_floats
from opdock.ir import DTYPES, Array, DType, Limits, Shape, TensorSpec
from opdock.ops.checks import require

_PLAIN_TYPES: dict[int, DType] = {
    TensorProto.DataType.Value(
        {"float32": "FLOAT", "float64": "DOUBLE"}.get(name, name.upper())
    ): dtype
    for dtype, name in DTYPES.items()
}
STRING = np.dtype(object)
"""The type of strings, until `strings.py` has made codes of them."""

_PACKED_INTEGERS: dict[int, tuple[int, type]] = {
    TensorProto.INT2: (2, np.int8),
    TensorProto.INT4: (4, np.int8),
    TensorProto.UINT2: (2, np.uint8),
    TensorProto.UINT4: (4, np.uint8),
}

# Without raw data, the values are in a field of numbers: one of these, or else `int32_data`.
_FIELDS: dict[int, tuple[str, type]] = {
    TensorProto.COMPLEX64: ("float_data", np.float32),
    TensorProto.COMPLEX128: ("double_data", np.float64),
    TensorProto.DOUBLE: ("double_data", np.float64),
    TensorProto.FLOAT: ("float_data", np.float32),
    TensorProto.INT64: ("int64_data", np.int64),
    TensorProto.UINT32: ("uint64_data", np.uint64),
    TensorProto.UINT64: ("uint64_data", np.uint64),
}


def text(value: str | bytes) -> str:
    """A string field. Protocol buffers hand over bytes where it is not UTF-8."""
    return value if isinstance(value, str) else value.decode(errors="backslashreplace")


def element_type(code: int) -> DType:
    """The type with this number, if the IR has it."""
    if code not in _PLAIN_TYPES:
        raise _unsupported(code)
    return _PLAIN_TYPES[code]


def value_type(code: int) -> DType:
    """The same, or that of strings."""
    return STRING if code == TensorProto.STRING else element_type(code)


def _stored_type(code: int) -> DType:
    """A type that the IR lacks is a record of one field, with its name and its widened values."""
    if code in _PLAIN_TYPES:
        return _PLAIN_TYPES[code]
    if code == TensorProto.STRING:
        return STRING
    if code not in TensorProto.DataType.values() or code == TensorProto.UNDEFINED:
        raise _unsupported(code)
    name = TensorProto.DataType.Name(code).lower()
    return np.dtype([(name, np.int8 if code in _PACKED_INTEGERS else np.float32)])


def _unsupported(code: int) -> UnsupportedError:
    names = {number: name for name, number in TensorProto.DataType.items()}
    name = f"{names[code].lower()} ({names[code]})" if code in names else f"number {code}"
    return UnsupportedError(f"tensors of type {name} are not supported")


def tensor_spec(info: ValueInfoProto) -> TensorSpec:
    """A size that is a name, empty or negative is open."""
    kind = info.type.WhichOneof("value")
    require(kind, "it has no type")
    if kind != "tensor_type":
        raise UnsupportedError(
            f"it is of {str(kind).replace('_', ' ')}; only tensors are supported"
        )
    declared = info.type.tensor_type
    sizes = tuple(
        size.dim_value if size.HasField("dim_value") and size.dim_value >= 0 else None
        for size in declared.shape.dim
    )
    shape = sizes if declared.HasField("shape") else None
    return TensorSpec(text(info.name), shape, value_type(declared.elem_type))


class TensorReader:
    def __init__(self, external: ExternalData, limits: Limits) -> None:
        self._external = external
        self._limits = limits
        self._unpacked_bytes = 0

    def read(self, tensor: TensorProto | SparseTensorProto) -> Array:
        """A read-only array. Its type may be one that only a pass can make use of."""
        is_dense = isinstance(tensor, TensorProto)
        described: Any = tensor
        name = text(described.name if is_dense else described.values.name)
        try:
            array = self._dense(described) if is_dense else self._sparse(described)
        except ModelError as error:
            raise located(f"the tensor {name!r}", error) from error.__cause__
        except (IndexError, OverflowError, TypeError, ValueError) as error:
            problem = f"the data of the tensor {name!r} do not fit its shape {list(tensor.dims)}"
            raise ModelError(problem) from error
        array.flags.writeable = False
        return array

    def _shape(self, sizes: Any, dtype: DType) -> Shape:
        shape = tuple(sizes[:])
        if min(shape, default=0) < 0:
            raise ModelError(f"its shape {list(shape)} has a negative size")
        self._limits.check("rank", len(shape), "its rank")
        nbytes = math.prod(filter(None, shape)) * dtype.itemsize
        self._limits.check("tensor_bytes", nbytes, "its size in bytes")
        return shape

    def _dense(self, tensor: TensorProto) -> Array:
        dtype = _stored_type(tensor.data_type)
        shape = self._shape(tensor.dims, dtype)
        if tensor.HasField("segment"):
            raise UnsupportedError("tensors in segments are not supported")
        count = math.prod(shape)
        if dtype == STRING:
            return np.array(list(map(text, tensor.string_data)), STRING).reshape(shape)
        if tensor.data_type in _PACKED_INTEGERS:
            bits, packed = _PACKED_INTEGERS[tensor.data_type]
            stored = self._values(tensor, np.dtype(packed), -(-count * bits // 8))
            values = ops.unpack_codes(stored, bits)[:count]
        elif dtype.names:
            values = narrow_floats(self._with_raw_data(tensor, count))
        else:
            values = self._values(tensor, dtype, count)
        if dtype == np.bool_:
            values = values.view(np.uint8) != 0
        return values.view(dtype).reshape(shape)

    def _values(self, tensor: TensorProto, dtype: DType, count: int) -> Array:
        """A vector. It has another length than `count` if the data do not fit the shape."""
        if tensor.data_location == TensorProto.EXTERNAL:
            place = _place(tensor)
            # Another file's data may run on to its end.
            is_exact = place.get("location") == OWN_FILE
            return np.frombuffer(self._external.read(place), dtype, -1 if is_exact else count)
        if tensor.HasField("raw_data"):
            return np.frombuffer(tensor.raw_data, dtype)
        field, number = _FIELDS.get(tensor.data_type, ("int32_data", np.int32))
        numbers: Array = np.array(getattr(tensor, field), number)
        if numbers.dtype.kind != "f":  # the lowest bits of each, whatever they stand for
            numbers = numbers.astype(f"u{dtype.itemsize}")
        return numbers.view(dtype)

    def _with_raw_data(self, tensor: TensorProto, count: int) -> TensorProto:
        if tensor.data_location != TensorProto.EXTERNAL:
            return tensor
        width = 2 if tensor.data_type == TensorProto.BFLOAT16 else 1
        stored = bytes(self._external.read(_place(tensor))[: count * width])
        return TensorProto(dims=tensor.dims, data_type=tensor.data_type, raw_data=stored)

    def _sparse(self, tensor: SparseTensorProto) -> Array:
        values, indices = self._dense(tensor.values), self._dense(tensor.indices)
        shape = self._shape(tensor.dims, values.dtype)
        self._unpacked_bytes += math.prod(shape) * values.itemsize
        self._limits.check("tensor_bytes", self._unpacked_bytes, "the size of the sparse tensors")
        require(indices.min(initial=0) >= 0, "a sparse index is negative")
        if indices.ndim == 2:
            indices = np.asarray(np.ravel_multi_index(tuple(indices.T), shape))
        require(indices.shape == values.shape, "its sparse indices and values differ in number")
        require(values.dtype != STRING, "strings cannot be sparse")
        array = np.zeros(shape, values.dtype)
        array.reshape(-1)[indices] = values
        return array


def _place(tensor: TensorProto) -> dict[str, str]:
    return {text(entry.key): text(entry.value) for entry in tensor.external_data}
