"""Matrix products."""

import numpy as np

from opdock import ops
from opdock.errors import UnsupportedError
from opdock.formats.tflite.lowering.table import builtin
from opdock.formats.tflite.lowering.weights import weighted
from opdock.formats.tflite.lowering.writer import TfliteWriter
from opdock.ir import Operand
from opdock.ir.sizes import same
from opdock.ops.checks import require, require_rank

# Each shuffled format stores the weights as tiles of (outputs, depth).
_TILES = {"SHUFFLED16x1FLOAT32": (16, 1)}


@builtin("FULLY_CONNECTED", "FullyConnectedOptions")
def fully_connected(
    g: TfliteWriter, x: Operand, weights: Operand, bias: Operand | None = None
) -> Operand:
    require_rank(weights, 2, "weights")
    if g.options.quant_spec.size:
        raise UnsupportedError("the option quant_spec is not supported")
    weights = _unshuffled(g, weights)
    x = as_rows(g, x, weights.shape[1])
    return g.activated(lambda clamp: weighted(g, ops.FullyConnected(clamp), x, weights, bias))


def as_rows(g: TfliteWriter, x: Operand, depth: int) -> Operand:
    """The input of a FULLY_CONNECTED, in the shape that its options call for."""
    if g.options.keep_num_dims:
        return x
    if x.rank == 2 and depth and same(x.shape[1], depth):
        return x
    require(depth and x.size % depth == 0, "weights of depth {} do not fit {}", depth, x)
    return g.reshape(x, (x.size // depth, depth))


def _unshuffled(g: TfliteWriter, weights: Operand) -> Operand:
    stored_as = g.options.weights_format
    if stored_as == "DEFAULT":
        return weights
    if stored_as not in _TILES:
        raise UnsupportedError(f"weights in the format {stored_as} are not supported")
    (outputs, depth), (rows, columns) = weights.shape, _TILES[stored_as]
    tiles = g.reshape(weights, (outputs // rows, depth // columns, rows, columns))
    return g.reshape(g.transpose(tiles, (0, 2, 1, 3)), weights.shape)


@builtin("BATCH_MATMUL", "BatchMatMulOptions")
def batch_matmul(g: TfliteWriter, a: Operand, b: Operand) -> Operand:
    attrs = ops.BatchMatMul(g.options.adj_x, g.options.adj_y)
    is_weights = b.data is not None and b.rank == 2 and a.rank >= 2 and not attrs.transpose_a
    if is_weights and a.dtype.kind == "f":
        weights = b if attrs.transpose_b else g.transpose(b, (1, 0))
        return weighted(g, ops.FullyConnected(), a, weights, None)
    if g.output.dtype == np.int32:  # the sums of the stored values, zero points and all
        g.builder.renumber()
        return g.op(attrs, g.cast(a, np.int32), g.cast(b, np.int32))
    is_per_channel = any(x.quantization and x.quantization.axis is not None for x in (a, b))
    if a.type_name != b.type_name or g.output.dtype != a.dtype or is_per_channel:
        return g.stored(g.op(attrs, g.dequantized(a), g.dequantized(b)))
    return g.emit(attrs, a, b)
