"""Operators with packed or 8-bit weights, as the plain ones on float32 weights."""

from collections.abc import Sequence

from opdock import ops
from opdock.formats.packed import PackedMatrix
from opdock.formats.writer import Writer
from opdock.ir import Operand
from opdock.ops.packed import PackedOperator


def _expanded(g: Writer, attrs: PackedOperator, stored: Operand, *terms: Operand) -> Operand:
    return PackedMatrix(stored, attrs.depth, attrs.bits, attrs.block_size, *terms).expanded(g)


def fully_connected(
    g: Writer,
    attrs: ops.PackedFullyConnected,
    x: Operand,
    weights: Operand,
    bias: Operand | None,
    *terms: Operand,
) -> Operand:
    weights = _expanded(g, attrs, weights, *terms)
    return g.op(ops.FullyConnected(attrs.activation), x, weights, bias)


def gather(
    g: Writer, attrs: ops.PackedGather, table: Operand, indices: Operand, *terms: Operand
) -> Operand:
    return g.op(ops.Gather(), _expanded(g, attrs, table, *terms), indices)


def hybrid_convolution(
    g: Writer, attrs: ops.HybridConv2D, x: Operand, weights: Operand, bias: Operand | None
) -> Operand:
    return g.op(attrs.plain, x, g.dequantized(weights), bias)


def hybrid_recurrent(
    g: Writer,
    attrs: ops.HybridRnn | ops.HybridLstm,
    x: Operand,
    weights: Operand,
    recurrent: Operand,
    *others: Operand | None,
) -> Sequence[Operand]:
    return g.op_outputs(attrs.plain, x, g.dequantized(weights), g.dequantized(recurrent), *others)
