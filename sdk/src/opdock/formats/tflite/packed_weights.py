"""Matrices that go from the file to their operators as they are, and are never decoded.

They are the weights of FULLY_CONNECTED and the tables of EMBEDDING_LOOKUP and GATHER that have
2-bit or 4-bit codes, scales in blocks or a GGML type. A large one of those, of bytes or of float16
may also come through a DEQUANTIZE, which then asks for products in floats.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from opdock.formats.packed import SMALLEST_LARGE_MATRIX, PackedMatrix
from opdock.formats.tflite.constants import GGML_BLOCKS, PACKED_BITS, ggml_codes
from opdock.formats.tflite.lowering.indexing import as_indices
from opdock.formats.tflite.lowering.matrix import as_rows
from opdock.formats.tflite.lowering.table import Lower, options_of
from opdock.formats.tflite.lowering.weights import bias_vector
from opdock.formats.tflite.lowering.writer import TfliteWriter
from opdock.formats.tflite.parsed import STORAGE, Operation, Subgraph, Tensor
from opdock.ir import Array, Operand
from opdock.ops.packed import HALF_BITS, pack_codes

_GGML_BLOCK_SIZE = 32
_BITS = {**PACKED_BITS, "INT8": 8, "UINT8": 8}


class _Stored(NamedTuple):
    """A `PackedMatrix`, as arrays."""

    rows: Array
    depth: int
    bits: int
    block_size: int = 0
    terms: Sequence[Array] = ()

    def matrix(self, g: TfliteWriter) -> PackedMatrix:
        terms = map(g.constant, self.terms)
        return PackedMatrix(g.constant(self.rows), self.depth, self.bits, self.block_size, *terms)


def packed_lowering(
    operation: Operation,
    position: int,
    source: Tensor,
    subgraph: Subgraph,
    made: dict[Tensor, Any],
) -> Lower | None:
    """One that needs no input at `position`, if `source`, which that stands for, can stay packed.

    `made` holds what each tensor of the file has become.
    """
    is_direct = source is subgraph.tensors[operation.inputs[position] or 0]
    is_large = math.prod(source.shape) >= SMALLEST_LARGE_MATRIX
    if not (is_direct or is_large) or not _takes_packed(operation, position, subgraph.tensors):
        return None
    if source not in made:
        made[source] = _stored(source, subgraph)
    if made[source] is None:
        return None
    if operation.op == "FULLY_CONNECTED":
        return partial(_fully_connected, made[source], is_direct)
    return partial(_look_up, made[source])


def _takes_packed(operation: Operation, position: int, tensors: Sequence[Tensor]) -> bool:
    other = operation.inputs[1 - position]
    if other is None or tensors[operation.outputs[0]].type != "FLOAT32":
        return False
    if operation.op == "GATHER":
        options = options_of(operation, "GatherOptions")
        return bool(options.axis in (0, -2) and not options.batch_dims)
    if operation.op == "FULLY_CONNECTED":
        options = options_of(operation, "FullyConnectedOptions")
        is_plain = options.weights_format == "DEFAULT" and not options.quant_spec.size
        return is_plain and tensors[other].type == "FLOAT32"
    return True


def _fully_connected(
    stored: _Stored, may_round: bool, g: TfliteWriter, x: Operand, _: None, bias: Any = None
) -> Operand:
    x, bias = as_rows(g, x, stored.depth), bias_vector(g, bias)
    multiply = partial(stored.matrix(g).multiply, g, x, bias and g.dequantized(bias))
    return g.activated(lambda clamp: multiply(may_round_input=may_round, activation=clamp))


def _look_up(stored: _Stored, g: TfliteWriter, *inputs: Operand | None) -> Operand:
    indices = as_indices(g, next(filter(None, inputs)))
    # In this format a negative index is out of range.
    return stored.matrix(g).gather(g, g.where(g.less(indices, 0), len(stored.rows), indices))


def _stored(tensor: Tensor, subgraph: Subgraph) -> _Stored | None:
    """`None` for what must be decoded. That is also where a tensor that is wrong gets its error."""
    rows, depth = tensor.shape
    if tensor.type == "FLOAT16":
        halves = _values(tensor, np.dtype("<f2"), rows * depth)
        return None if halves is None else _Stored(halves.reshape(rows, depth), depth, HALF_BITS)
    if tensor.type in GGML_BLOCKS:
        blocks = _values(tensor, GGML_BLOCKS[tensor.type], rows * depth // _GGML_BLOCK_SIZE)
        return None if blocks is None or depth % _GGML_BLOCK_SIZE else _from_ggml(blocks, tensor)
    bits = _BITS.get(tensor.type)
    if bits is None or depth * bits % 8:
        return None
    codes = _values(tensor, tensor.dtype, rows * depth * bits // 8)
    block_size, terms = _terms(tensor, subgraph)
    if codes is None or not terms:
        return None
    return _Stored(codes.reshape(rows, -1), depth, bits, block_size, terms)


def _terms(tensor: Tensor, subgraph: Subgraph) -> tuple[int, list[Array]]:
    """The size of the blocks, and their scales and any zero points."""
    (rows, depth), blocks = tensor.shape, tensor.blocks
    if blocks is None:
        quantization = tensor.quantization
        if quantization is None or quantization.axis:
            return depth, []
        by_row = quantization.scales, quantization.zero_points
        return depth, [np.broadcast_to(x, rows)[:, None].astype(np.float32) for x in by_row]
    terms = []
    for index in (blocks.scales, *([blocks.zero_points] if blocks.zero_points >= 0 else [])):
        if not 0 <= index < len(subgraph.tensors) or blocks.size <= 0 or depth % blocks.size:
            return depth, []
        own, count = subgraph.tensors[index], rows * depth // blocks.size
        fits = own.type in STORAGE and own.dtype.kind in "fiu" and math.prod(own.shape) == count
        if not fits or (values := _values(own, own.dtype, count)) is None:
            return depth, []
        with np.errstate(all="ignore"):
            terms.append(values.reshape(rows, -1).astype(np.float32))
    return blocks.size, terms


def _values(tensor: Tensor, dtype: np.dtype[Any], count: int) -> Array | None:
    content = tensor.content
    if content is None or tensor.sparsity or not 0 < count * dtype.itemsize <= content.size:
        return None
    return content[: count * dtype.itemsize].view(dtype)


def _from_ggml(blocks: Array, tensor: Tensor) -> _Stored | None:
    rows, depth = tensor.shape
    codes, scales = ggml_codes(blocks), blocks["scale"].astype(np.float32)
    zero_points = np.array(8 if tensor.type == "GGML_Q4_0" else 0, np.float32)
    if tensor.type == "GGML_Q4_1":
        offsets = blocks["offset"].astype(np.float32)
        if not np.isfinite([scales, offsets]).all():
            return None
        # A block of equal values has no scale, and is its offset alone.
        codes[scales == 0] = 0
        scales[scales == 0] = 1
        zero_points = (-offsets / scales).reshape(rows, -1)
    bits = 8 if tensor.type == "GGML_Q8_0" else 4
    packed = pack_codes(codes.reshape(rows, depth), bits)
    return _Stored(packed, depth, bits, _GGML_BLOCK_SIZE, (scales.reshape(rows, -1), zero_points))
