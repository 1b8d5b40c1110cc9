"""What a file holds, as plain values whose indices have been checked."""

from collections.abc import Mapping

import numpy as np

from opdock.errors import ModelError
from opdock.formats.tflite.flatbuffer import Table
from opdock.ir import DTYPES, Array, DType, Operand, Quantization, Shape, TensorSpec, UniqueNames
from opdock.records import cached_property, dataclass, numerous

STORAGE: dict[str, DType] = {name.upper(): dtype for dtype, name in DTYPES.items()}
"""The element types that the IR has too."""

WIDENED: dict[str, DType] = {
    "INT2": np.dtype(np.int8),
    "INT4": np.dtype(np.int8),
    "UINT4": np.dtype(np.uint8),
    "BFLOAT16": np.dtype(np.float32),
    "GGML_Q4_0": np.dtype(np.float32),
    "GGML_Q4_1": np.dtype(np.float32),
    "GGML_Q8_0": np.dtype(np.float32),
}
"""The element types that only constants may have, and what they are decoded to."""

_DTYPES = STORAGE | WIDENED
_CODE_TYPE = np.dtype(np.int64)


def dtype_of(type_name: str) -> DType:
    """The type in the IR. Strings, handles and types that it lacks are integers there."""
    return _DTYPES.get(type_name, _CODE_TYPE)


@dataclass(frozen=True, eq=False)
class Dimension:
    """One level of a sparse tensor: dense, or compressed as the rows of a CSR matrix are."""

    dense_size: int
    segments: Array | None = None
    indices: Array | None = None


@dataclass(frozen=True, eq=False)
class Sparsity:
    traversal_order: tuple[int, ...]
    block_map: tuple[int, ...]
    dimensions: tuple[Dimension, ...]


@dataclass(frozen=True, eq=False)
class Blocks:
    """Blockwise quantization. Scales and zero points are tensors; the latter may be -1."""

    scales: int
    zero_points: int
    size: int


@numerous
@dataclass(eq=False)
class Tensor:
    name: str
    """As the file has it: it may be empty or repeated."""
    type: str
    """The schema's name for the element type."""
    dtype: DType
    shape: Shape
    shape_signature: Shape
    """The shape with -1 for each open size."""
    has_rank: bool
    """Old files write a scalar and a tensor of unknown rank alike, and have this false for both."""
    content: Array | None
    """The bytes of a constant, as a view of the file."""
    scales: Array
    zero_points: Array
    quantized_dimension: int
    blocks: Blocks | None
    sparsity: Sparsity | None
    is_variable: bool
    _checked: Quantization | None = None

    @property
    def is_supported(self) -> bool:
        is_decoded = self.type in WIDENED and self.content is not None
        return self.type in STORAGE or self.type in ("RESOURCE", "STRING") or is_decoded

    @property
    def quantization(self) -> Quantization | None:
        """It is checked only if it is asked for, since unused tensors may have any."""
        is_due = self._checked is None and self.scales.size
        if is_due and self.dtype.kind in "iu" and self.type != "STRING":
            try:
                self._checked = self._quantization(self.scales)
            except ModelError:
                self._checked = self._live_quantization(self.scales)
        return self._checked

    def _live_quantization(self, scales: Array) -> Quantization | None:
        """Converters give a dead channel the scale zero."""
        live = np.where(scales == 0, np.finfo(np.float32).tiny, scales)
        try:
            return self._quantization(live) if scales.any() else None
        except ModelError as error:
            raise ModelError(f"tensor {self.name!r}: {error}") from None

    def _quantization(self, scales: Array) -> Quantization:
        # Old converters gave a bias the axis of its weights.
        axis = 0 if len(self.shape) == 1 else self.quantized_dimension
        if not 0 <= axis < len(self.shape) and scales.size > 1:
            raise ModelError(f"the quantized axis {axis} is not one of {list(self.shape)}")
        quantization = Quantization(scales, self.zero_points if self.zero_points.size else 0, axis)
        quantization.check(self.shape, self.dtype)
        return quantization

    def per_tensor_quantization(self) -> Quantization | None:
        """Whatever the type: an LSTM's intermediates are only there to carry these numbers."""
        if not self.scales[:1].any():
            return None
        return Quantization(self.scales[:1], self.zero_points[:1] if self.zero_points.size else 0)

    def declared(self) -> Operand:
        """The operand that the file says this is."""
        return Operand(self.name, self.shape, self.dtype, self.quantization)

    def spec(self, name: str) -> TensorSpec:
        shape = tuple(None if size < 0 else size for size in self.shape_signature)
        return TensorSpec(name, shape, self.dtype, self.quantization)


@numerous
@dataclass(eq=False)
class Operation:
    op: str
    """The schema's name for a builtin operator, or the name of a custom one."""
    is_custom: bool
    inputs: tuple[int | None, ...]
    outputs: tuple[int, ...]
    intermediates: tuple[int, ...]
    options: Table | None
    """The builtin options."""
    custom_options: bytes
    unknown: str = ""
    """A field or a value of a later schema that it has, which makes it a refusal."""


@dataclass(frozen=True, eq=False)
class Subgraph:
    tensors: tuple[Tensor, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    operations: tuple[Operation, ...]

    @cached_property
    def defined(self) -> frozenset[int]:
        """The tensors that have a value after a run."""
        written = (index for operation in self.operations for index in operation.outputs)
        return frozenset((*self.inputs, *written, *self.outputs))

    @cached_property
    def is_numeric(self) -> bool:
        """Whether the IR has the type of every tensor."""
        return STORAGE.keys() >= {tensor.type for tensor in self.tensors}

    @cached_property
    def dequantized(self) -> dict[int, int]:
        """The input of each DEQUANTIZE, by its output."""
        return {
            operation.outputs[0]: operation.inputs[0]
            for operation in self.operations
            if operation.op == "DEQUANTIZE" and not operation.is_custom and not operation.unknown
            if len(operation.inputs) == len(operation.outputs) == 1
            and operation.inputs[0] is not None
        }

    @cached_property
    def names(self) -> tuple[str, ...]:
        """A unique name for each tensor. Inputs and outputs are the first to keep their own."""
        order = dict.fromkeys([*self.inputs, *self.outputs, *range(len(self.tensors))])
        wanted = [self.tensors[index].name or f"tensor_{index}" for index in order]
        names = dict(zip(order, UniqueNames().claim_all(wanted), strict=True))
        return tuple(map(names.__getitem__, range(len(self.tensors))))


@dataclass(frozen=True, eq=False)
class SignatureDef:
    """Its indices alone are as the file has them."""

    subgraph: int
    inputs: Mapping[str, int]
    outputs: Mapping[str, int]


@dataclass(frozen=True, eq=False)
class ParsedModel:
    is_circle: bool
    subgraphs: tuple[Subgraph, ...]
    signatures: Mapping[str, SignatureDef]
    metadata: Mapping[str, Array | None]
    """The bytes of each named buffer, such as TFLITE_METADATA."""
