"""Operators with packed or 8-bit weights, as the plain ones on float32 weights."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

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


def dynamic_convolution(
    g: Writer, attrs: ops.DynamicConv2D, x: Operand, weights: Operand, bias: Operand | None
) -> Operand:
    return g.op(attrs.plain, rounded_to_bytes(g, x), g.dequantized(weights), bias)


def hybrid_recurrent(
    g: Writer,
    attrs: ops.HybridRnn | ops.HybridLstm,
    x: Operand,
    weights: Operand,
    recurrent: Operand,
    *others: Operand | None,
) -> Sequence[Operand]:
    return g.op_outputs(attrs.plain, x, g.dequantized(weights), g.dequantized(recurrent), *others)


def range_with_zero(g: Writer, x: Operand) -> tuple[Operand, Operand]:
    everything = tuple(range(x.rank))
    low = g.binary(ops.Minimum(), g.reshape(g.op(ops.ReduceMin(everything), x), ()), 0)
    high = g.binary(ops.Maximum(), g.reshape(g.op(ops.ReduceMax(everything), x), ()), 0)
    return low, high


def rounded_to_bytes(g: Writer, x: Operand) -> Operand:
    """The real values of `x` once it is quantized over its range, by operators on floats."""
    low, high = range_with_zero(g, x)
    tiny = float(np.finfo(np.float32).tiny)
    scale = g.binary(ops.Maximum(), g.div(g.sub(high, low), 255), tiny)
    zero_point = g.op(ops.Round(), g.div(g.op(ops.Neg(), low), scale))
    # No step is below the zero point's opposite, since the least value rounds to that.
    steps = g.op(ops.Minimum(), g.op(ops.Round(), g.div(x, scale)), g.sub(255, zero_point))
    return g.mul(steps, scale)
