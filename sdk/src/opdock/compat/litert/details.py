"""A tensor as LiteRT describes it."""

from typing import Any, TypeAlias

import numpy as np

from opdock.formats.tflite.parsed import Dimension, Sparsity, Tensor
from opdock.ir import Shape

Details: TypeAlias = dict[str, Any]

_OWN_TYPES = {"RESOURCE": np.object_, "VARIANT": np.object_, "STRING": np.bytes_}


def details_of(tensor: Tensor, index: int, shape: Shape) -> Details:
    """`shape` is the present one, which resizing changes."""
    scales = tensor.scales.astype(np.float32)
    offsets = tensor.zero_points if tensor.zero_points.size else np.zeros(1)
    zero_points = np.resize(offsets, scales.size).astype(np.int32)
    signature = tensor.shape_signature if -1 in tensor.shape_signature else shape
    return {
        "name": tensor.name,
        "index": index,
        "shape": np.array(shape, np.int32),
        "shape_signature": np.array(signature, np.int32),
        "dtype": _OWN_TYPES.get(tensor.type, tensor.dtype.type),
        "quantization": (scales.item(), zero_points.item()) if scales.size == 1 else (0.0, 0),
        "quantization_parameters": {
            "scales": scales,
            "zero_points": zero_points,
            "quantized_dimension": tensor.quantized_dimension,
            "block_size": tensor.blocks.size if tensor.blocks else 0,
        },
        "sparsity_parameters": _sparsity(tensor.sparsity) if tensor.sparsity else {},
    }


def _sparsity(sparsity: Sparsity) -> Details:
    blocks = {"block_map": np.array(sparsity.block_map, np.int32)} if sparsity.block_map else {}
    return {
        "traversal_order": np.array(sparsity.traversal_order, np.int32),
        **blocks,
        "dim_metadata": list(map(_dimension, sparsity.dimensions)),
    }


def _dimension(level: Dimension) -> Details:
    if level.segments is None or level.indices is None:
        return {"format": 0, "dense_size": level.dense_size}
    return {
        "format": 1,
        "array_segments": level.segments.astype(np.int32),
        "array_indices": level.indices.astype(np.int32),
    }
