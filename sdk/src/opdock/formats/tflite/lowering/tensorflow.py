"""TensorFlow's operators that older converters left as custom ones, and that onert runs."""

import numpy as np

from opdock import ops
from opdock.errors import UnsupportedError
from opdock.formats.tflite.lowering.reduction import reduced
from opdock.formats.tflite.lowering.table import custom
from opdock.formats.tflite.lowering.writer import TfliteWriter
from opdock.ir import Operand
from opdock.ops.checks import require, require_rank


@custom("AddV2")
def add(g: TfliteWriter, a: Operand, b: Operand) -> Operand:
    return g.emit(ops.Add(), a, b)


@custom("All")
def reduce_all(g: TfliteWriter, x: Operand, axes: Operand) -> Operand:
    return reduced(g, ops.ReduceMin, x, axes, keep=bool(g.option("keep_dims", False)))


@custom("BatchMatMulV2")
def batch_matmul(g: TfliteWriter, a: Operand, b: Operand) -> Operand:
    turn_a, turn_b = (bool(g.option(name, False)) for name in ("adj_x", "adj_y"))
    return g.emit(ops.BatchMatMul(turn_a, turn_b), a, b)


@custom("Erf")
def erf(g: TfliteWriter, x: Operand) -> Operand:
    return g.emit(ops.Erf(), x)


@custom("MatrixBandPart")
def band_part(g: TfliteWriter, x: Operand, below: Operand, above: Operand) -> Operand:
    """Keeps so many diagonals below and above the main one; all of them if that is negative."""
    require(x.rank >= 2, f"the input must hold matrices, not {x}")
    rows, columns = (g.positions(size, dtype=np.int64) for size in x.shape[-2:])
    rows = g.reshape(rows, (rows.size, 1))
    for reach, ends in (below, (rows, columns)), (above, (columns, rows)):
        if (count := g.integer(reach)) >= 0:
            is_kept = g.op(ops.LessEqual(), g.op(ops.Sub(), *ends), g.constant(count, rows.dtype))
            x = g.where(is_kept, x, 0)
    return x


@custom("FusedBatchNormV3")
def batch_norm(
    g: TfliteWriter, x: Operand, scale: Operand, offset: Operand, mean: Operand, variance: Operand
) -> list[Operand]:
    """In training mode the statistics are the batch's own. Only the first output is given."""
    require_rank(x, 4, "input")
    if g.options.get("data_format", "NHWC") != "NHWC":
        raise UnsupportedError("the data format must be NHWC")
    is_training, over_batch = g.option("is_training", False), ops.Mean((0, 1, 2))
    centred = g.sub(x, g.op(over_batch, x) if is_training else mean)
    if is_training:
        variance = g.op(over_batch, g.mul(centred, centred))
    variance = g.add(variance, g.option("epsilon", 1e-4))
    factor = g.mul(g.op(ops.Rsqrt(), variance), scale)
    unused = [g.full_view((0,), 0, tensor.dtype) for tensor in g.outputs[1:]]
    return [g.add(g.mul(centred, factor), offset), *unused]
