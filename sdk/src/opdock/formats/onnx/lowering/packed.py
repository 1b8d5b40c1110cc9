"""Products and lookups whose weights stay packed: codes in blocks, or float16."""

from typing import Literal

import numpy as np

from opdock import ops
from opdock.formats.onnx.lowering.indexing import gather
from opdock.formats.onnx.lowering.matrix import matmul
from opdock.formats.onnx.lowering.quantization import Scaling
from opdock.formats.onnx.lowering.table import lowers
from opdock.formats.onnx.lowering.writer import OnnxWriter
from opdock.formats.packed import PackedMatrix, half_matrix
from opdock.ir import Array, Operand
from opdock.ops.checks import checked_axis, require
from opdock.ops.packed import pack_codes

_EIGHT_BIT_ACCURACY = 4


def _are_constant(*operands: Operand | None) -> bool:
    return all(x is None or x.data is not None for x in operands)


def _unpacked(g: OnnxWriter, stored: Operand, bits: int, rows: int, count: int) -> Operand:
    """The first `count` unsigned codes of each row, a byte each."""
    shifts = g.constant(np.arange(0, 8, bits), np.uint8)
    fields = g.op(ops.ShiftRight(), g.reshape(stored, (rows, -1, 1)), shifts)
    codes = g.reshape(g.binary(ops.And(), fields, 2**bits - 1), (rows, -1))
    return g.slice(codes, {1: range(count)})


def _unsigned_matrix(
    g: OnnxWriter,
    parts: tuple[Operand, Operand, Operand | None],
    shape: tuple[int, int],
    bits: int,
    block_size: int,
) -> PackedMatrix:
    """From codes, scales and zero points as com.microsoft has them."""
    (stored, scales, zero_points), (rows, depth) = parts, shape
    require(stored.dtype == np.uint8, f"the weights must be uint8, not {stored}")
    require(block_size > 0, f"the block size must be positive, not {block_size}")
    blocks = rows, -(-depth // block_size)
    if zero_points is None:
        zero_points = g.constant(2 ** (bits - 1), np.float32)
    elif zero_points.dtype == np.uint8:
        zero_points = g.cast(_unpacked(g, zero_points, bits, *blocks), np.float32)
    else:
        zero_points = g.cast(g.reshape(zero_points, blocks), np.float32)
    scales = g.cast(g.reshape(scales, blocks), np.float32)
    return PackedMatrix(g.reshape(stored, (rows, -1)), depth, bits, block_size, scales, zero_points)


def _at_run_time(g: OnnxWriter, matrix: PackedMatrix) -> Operand:
    """The floats of a matrix whose parts are not all constant."""
    assert matrix.scales is not None
    codes = _unpacked(g, matrix.stored, matrix.bits, matrix.stored.shape[0], matrix.depth)
    return Scaling(matrix.scales, matrix.zero_points, 1, matrix.block_size).spelled_out(g, codes)


@lowers("com.microsoft.MatMulNBits")
def matmul_n_bits(
    g: OnnxWriter,
    x: Operand,
    stored: Operand,
    scales: Operand,
    zero_points: Operand | None = None,
    reordering: Operand | None = None,
    bias: Operand | None = None,
    *,
    k: int,
    n: int,
    block_size: int,
    bits: Literal[2, 4, 8] = 4,
    accuracy_level: int = 0,
) -> Operand:
    require(reordering is None, "the input g_idx is not supported")
    g.builder.renumber()
    matrix = _unsigned_matrix(g, (stored, scales, zero_points), (n, k), bits, block_size)
    if _are_constant(stored, scales, zero_points):
        y = matrix.multiply(g, x, bias, may_round_input=accuracy_level == _EIGHT_BIT_ACCURACY)
    else:
        y = g.op(
            ops.FullyConnected(), g.widened(x), _at_run_time(g, matrix), bias and g.widened(bias)
        )
    return g.cast(y, x.dtype)


@lowers("com.microsoft.GatherBlockQuantized")
def gather_block_quantized(
    g: OnnxWriter,
    table: Operand,
    indices: Operand,
    scales: Operand,
    zero_points: Operand | None = None,
    *,
    bits: Literal[2, 4, 8] = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Operand:
    """A uint8 table holds packed codes. One of 4-bit integers has been widened to int8."""
    if table.dtype != np.uint8:
        return gather_dequantized(
            g, Scaling(scales, zero_points, quantize_axis, block_size), table, indices, gather_axis
        )
    axes = checked_axis(gather_axis, table.rank), checked_axis(quantize_axis, table.rank)
    require(axes == (0, table.rank - 1), "a uint8 table must have its blocks along the last axis")
    *outer, row_bytes = table.shape
    shape = int(np.prod(outer)), row_bytes * 8 // bits
    matrix = _unsigned_matrix(g, (table, scales, zero_points), shape, bits, block_size)
    if table.rank == 2 and _are_constant(table, scales, zero_points):
        return g.cast(matrix.gather(g, indices), scales.dtype)
    floats = g.reshape(_at_run_time(g, matrix), (*outer, matrix.depth))
    return g.cast(gather(g, floats, indices), scales.dtype)


def gather_dequantized(
    g: OnnxWriter, scaling: Scaling, table: Operand, indices: Operand, axis: int
) -> Operand:
    """DequantizeLinear, and then Gather."""
    matrix = _scaled_matrix(g, scaling, table, 1) if axis in (0, -2) else None
    if matrix is None:
        return g.cast(
            gather(g, scaling.dequantize(g, table), indices, axis=axis), scaling.scale.dtype
        )
    return g.cast(matrix.gather(g, indices), scaling.scale.dtype)


def matmul_dequantized(g: OnnxWriter, scaling: Scaling, weights: Operand, x: Operand) -> Operand:
    """DequantizeLinear, and then MatMul."""
    matrix = _scaled_matrix(g, scaling, weights, 0)
    if matrix is None:
        return matmul(g, x, g.cast(scaling.dequantize(g, weights), x.dtype))
    return g.cast(matrix.multiply(g, x), x.dtype)


def _scaled_matrix(
    g: OnnxWriter, scaling: Scaling, codes: Operand, depth_axis: int
) -> PackedMatrix | None:
    """A matrix of bytes, if its blocks lie along the depth, or if each row is one block."""
    is_bytes = codes.rank == 2 and codes.size and codes.dtype in (np.int8, np.uint8)
    if not is_bytes or codes.data is None or not _are_constant(scaling.scale, scaling.zero_point):
        return None
    order = (1 - depth_axis, depth_axis)
    rows, depth = (codes.shape[axis] for axis in order)
    is_along_depth = scaling.scale.size > 1 and checked_axis(scaling.axis, 2) == depth_axis
    if is_along_depth != bool(scaling.block_size):
        return None

    def per_block(values: Operand) -> Operand:
        values = g.cast(values, np.float32)
        if scaling.block_size:
            return g.transpose(values, order)
        return g.expand(g.reshape(values, (-1, 1)), (rows, 1))

    stored, bits = _narrowest(g, codes.data.transpose(order))
    zero_points = scaling.zero_point and per_block(scaling.zero_point)
    block_size = scaling.block_size or depth
    return PackedMatrix(stored, depth, bits, block_size, per_block(scaling.scale), zero_points)


def _narrowest(g: OnnxWriter, codes: Array) -> tuple[Operand, int]:
    """Rows of codes and their bits. 4-bit integers arrive as int8, whatever their sign."""
    low, high = int(codes.min()), int(codes.max())
    if low >= 0 and high < 16:
        codes = codes.view(np.uint8)
    elif low < -8 or high >= 8:
        return g.constant(codes), 8
    nibbles = g.builder.setup.constants.derive("nibbles", lambda x: pack_codes(x, 4), codes)
    return g.constant(nibbles), 4


def gather_widened(g: OnnxWriter, table: Operand, indices: Operand, axis: int) -> Operand:
    """A Cast of float16 to float32, and then Gather."""
    matrix = half_matrix(table) if axis in (0, -2) else None
    return matrix.gather(g, indices) if matrix else gather(g, g.widened(table), indices, axis=axis)


def matmul_widened(g: OnnxWriter, weights: Operand, x: Operand) -> Operand:
    """A Cast of float16 to float32, and then MatMul."""
    matrix = half_matrix(g.transpose(weights, (1, 0)))
    return matrix.multiply(g, x) if matrix else matmul(g, x, g.widened(weights))
