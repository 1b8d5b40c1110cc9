"""The values of constant tensors: a view of the file where they are stored plainly."""

import math

import numpy as np

from opdock.errors import ModelError
from opdock.formats.edges import StringTable
from opdock.formats.tflite.parsed import STORAGE, Blocks, Subgraph, Tensor
from opdock.formats.tflite.strings import stored_strings
from opdock.ir import Array, Limits, Operand
from opdock.ops.checks import require

PACKED_BITS = {"INT2": 2, "INT4": 4, "UINT4": 4}

GGML_BLOCKS = {
    "GGML_Q4_0": np.dtype([("scale", "<f2"), ("codes", "u1", 16)]),
    "GGML_Q4_1": np.dtype([("scale", "<f2"), ("offset", "<f2"), ("codes", "u1", 16)]),
    "GGML_Q8_0": np.dtype([("scale", "<f2"), ("codes", "i1", 32)]),
}


class ConstantReader:
    def __init__(self, limits: Limits) -> None:
        self.strings = StringTable()
        self._limits = limits
        self._operands: dict[Tensor, Operand] = {}
        self._decoded_bytes = 0

    def operand(self, tensor: Tensor, subgraph: Subgraph) -> Operand:
        if tensor not in self._operands:
            quantization = None if tensor.blocks else tensor.quantization
            try:
                data = self._values(tensor)
                if tensor.blocks is not None:
                    data = self._dequantized(data, tensor.blocks, subgraph)
            except ModelError as error:
                raise ModelError(f"tensor {tensor.name!r}: {error}") from None
            data.setflags(write=False)
            constant = Operand(tensor.name, tensor.shape, data.dtype, quantization, data)
            self._operands[tensor] = constant
        return self._operands[tensor]

    def _values(self, tensor: Tensor) -> Array:
        nbytes = math.prod(filter(None, tensor.shape)) * tensor.dtype.itemsize
        self._limits.check("tensor_bytes", nbytes, "the size in bytes")
        if tensor.type not in STORAGE or tensor.type == "BOOL" or tensor.sparsity is not None:
            self._reserve(nbytes)
        elif tensor.content is not None and tensor.content.size == nbytes:  # as nearly all are
            return np.ndarray(tensor.shape, tensor.dtype, tensor.content)
        if not tensor.is_supported:  # only operators that are refused read it
            return np.zeros(tensor.shape, tensor.dtype)
        elements = self._codes(tensor) if tensor.type == "STRING" else _elements(tensor)
        if tensor.sparsity is not None:
            from opdock.formats.tflite.sparse import densify

            return densify(elements, tensor.shape, tensor.sparsity)
        size = math.prod(tensor.shape)
        require(elements.size >= size, "{} values do not fill {}", elements.size, [*tensor.shape])
        return elements[:size].reshape(tensor.shape)

    def _codes(self, tensor: Tensor) -> Array:
        self._reserve(0 if tensor.content is None else tensor.content.size)
        stored = stored_strings(tensor)
        return self.strings.codes(text.decode(errors="surrogateescape") for text in stored)

    def _reserve(self, nbytes: int) -> None:
        self._decoded_bytes += nbytes
        self._limits.check("tensor_bytes", self._decoded_bytes, "the size of decoded constants")

    def _dequantized(self, codes: Array, blocks: Blocks, subgraph: Subgraph) -> Array:
        """Each run of `blocks.size` codes along the last axis has its own scale."""
        is_whole = codes.ndim and blocks.size > 0 and codes.shape[-1] % blocks.size == 0
        require(is_whole, f"blocks of {blocks.size} do not fit {list(codes.shape)}")
        require(codes.dtype.kind != "c", "complex numbers cannot be quantized in blocks")
        self._reserve(4 * codes.size)
        rows = codes.reshape(-1, blocks.size).astype(np.float32)

        def column(index: int) -> Array:
            require(0 <= index < len(subgraph.tensors), f"there is no tensor {index}")
            values = self._values(subgraph.tensors[index])
            require(values.size == len(rows), f"{values.size} values for {len(rows)} blocks")
            return values.reshape(-1, 1).real

        with np.errstate(all="ignore"):
            if blocks.zero_points >= 0:
                rows -= column(blocks.zero_points)
            rows *= column(blocks.scales)
        return rows.reshape(codes.shape)


def _elements(tensor: Tensor) -> Array:
    """All that the tensor's buffer holds, as a vector."""
    content = np.empty(0, np.uint8) if tensor.content is None else tensor.content
    if bits := PACKED_BITS.get(tensor.type):
        # Each field moves to the top of its byte, so that shifting it down extends the sign.
        shifts = np.arange(8 - bits, -1, -bits, dtype=np.uint8)
        return np.asarray((content[:, None] << shifts).view(tensor.dtype).ravel() >> (8 - bits))
    if tensor.type in GGML_BLOCKS:
        return _ggml_values(_whole(content, GGML_BLOCKS[tensor.type]), tensor.type)
    if tensor.type == "BFLOAT16":
        return (_whole(content, np.dtype("<u2")).astype(np.uint32) << 16).view(np.float32)
    return content.astype(bool) if tensor.type == "BOOL" else _whole(content, tensor.dtype)


def _whole(content: Array, dtype: np.dtype[np.generic]) -> Array:
    return content[: content.size - content.size % dtype.itemsize].view(dtype)


def ggml_codes(blocks: Array) -> Array:
    """A row of bytes for each block. The low nibbles of a 4-bit one are its first half."""
    codes: Array = blocks["codes"]
    return codes if codes.dtype == np.int8 else np.concatenate([codes & 15, codes >> 4], axis=1)


def _ggml_values(blocks: Array, kind: str) -> Array:
    values: Array = ggml_codes(blocks).astype(np.float32) - (8 if kind == "GGML_Q4_0" else 0)
    with np.errstate(all="ignore"):
        values *= blocks["scale"][:, None]
        if kind == "GGML_Q4_1":
            values += blocks["offset"][:, None]
    return values.ravel()
