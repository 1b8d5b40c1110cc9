"""From a file's bytes to its tensors. This is where TFLite's schema and Circle's differ most."""

import numpy as np

from opdock.errors import ModelError, UnsupportedError
from opdock.formats.tflite.flatbuffer import FlatBuffer, Table
from opdock.formats.tflite.parsed import Blocks, Dimension, Sparsity, Tensor, dtype_of
from opdock.formats.tflite.schema import CIRCLE
from opdock.ir import Array, Limits, Shape
from opdock.ops.checks import require

_ABSENT = np.empty(0, np.float32)


def checked_index(index: int, count: int, kind: str) -> int:
    if not 0 <= index < count:
        raise ModelError(f"there is no {kind} {index} among the {count}")
    return index


def fully_known(table: Table) -> Table:
    """The table, unless it holds something of a later schema, which might change the results."""
    if table.unknown:
        raise UnsupportedError(table.unknown)
    return table


def bytes_outside(file: FlatBuffer, offset: int, size: int) -> Array:
    """Bytes that follow the FlatBuffer, as they do in models too large for one."""
    require(
        offset + size <= len(file.content), "its bytes lie outside the file, which is cut short"
    )
    return np.frombuffer(file.content, np.uint8, size, offset)


class TensorParser:
    def __init__(self, file: FlatBuffer, model: Table, limits: Limits) -> None:
        self._file = file
        self._limits = limits
        self.buffers: tuple[Array | None, ...] = model.buffers.each("buffer", self._buffer)

    def tensor(self, tensor: Table) -> Tensor:
        shape, signature = fully_known(tensor).shape, tensor.shape_signature
        self._limits.check("rank", len(shape), "the rank")
        if shape and min(shape) < 0:
            signature, shape = shape, tuple(map(abs, shape))
        elif len(signature) != len(shape):
            signature = shape
        if signature is not shape and signature and min(signature) < -1:
            raise ModelError(f"{list(signature)} has a negative size")

        scales, zero_points, axis, blocks = _ABSENT, _ABSENT, 0, None
        if quantization := tensor.quantization:
            scales = fully_known(quantization).scale
            blocks = quantization.details and _blocks(quantization.details, shape)
            if scales.size:
                zero_points, axis = quantization.zero_point, quantization.quantized_dimension
        return Tensor(  # by keywords, this would take twice as long
            tensor.name,
            tensor.type,
            dtype_of(tensor.type),
            shape,
            signature,
            bool(shape) or tensor.has_rank,
            self._content(tensor),
            scales,
            zero_points,
            axis,
            blocks,
            tensor.sparsity and _sparsity(tensor.sparsity),
            tensor.is_variable,
        )

    def _buffer(self, buffer: Table) -> Array | None:
        data: Array = fully_known(buffer).data
        if not data.size and buffer.offset > 1:
            data = bytes_outside(self._file, buffer.offset, buffer.size)
        return data if data.size else None

    def _content(self, tensor: Table) -> Array | None:
        if self._file.schema is CIRCLE:
            if tensor.compression_type != "NONE":
                raise UnsupportedError("compressed weights are not supported")
        elif tensor.external_buffer:
            raise UnsupportedError("weights in another file are not supported")
        index = tensor.buffer
        return self.buffers[checked_index(index, len(self.buffers), "buffer")] if index else None


def _blocks(details: Table, shape: Shape) -> Blocks:
    if fully_known(details).kind != "BlockwiseQuantization":
        raise UnsupportedError(f"{details.kind} is not supported")
    block_shape = list(details.block_shape)
    if block_shape not in ([], [1] * (len(shape) - 1) + [details.block_size]):
        raise UnsupportedError(f"the block_shape {block_shape} is not supported")
    return Blocks(details.scales, details.zero_points, details.block_size)


def _sparsity(sparsity: Table) -> Sparsity:
    return Sparsity(
        fully_known(sparsity).traversal_order,
        sparsity.block_map,
        sparsity.dim_metadata.each("sparse dimension", _dimension),
    )


def _dimension(level: Table) -> Dimension:
    if fully_known(level).format == "DENSE":
        return Dimension(level.dense_size)
    segments, indices = level.array_segments, level.array_indices
    require(segments and indices, "its segments or indices are missing")
    return Dimension(level.dense_size, _values(segments), _values(indices))


def _values(vector: Table) -> Array:
    values = fully_known(vector).values
    return np.asarray(values, np.int32 if isinstance(values, tuple) else None)
