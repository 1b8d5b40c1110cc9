"""MediaPipe's custom operators, whose options are C structs of 32-bit integers."""

import struct
from itertools import product

import numpy as np

from opdock import ops
from opdock.errors import UnsupportedError
from opdock.formats.tflite.lowering.convolution import transposed_pads, window_pads
from opdock.formats.tflite.lowering.table import custom
from opdock.formats.tflite.lowering.weights import weighted
from opdock.formats.tflite.lowering.writer import TfliteWriter
from opdock.ir import Operand
from opdock.ops.checks import require, require_rank
from opdock.ops.window import Pair

_SAME = 1


def _options(g: TfliteWriter, pairs: int) -> tuple[bool, list[Pair]]:
    """Whether the padding is SAME, and the (height, width) pairs that follow it width first."""
    require(len(g.raw_options) >= 4 + 8 * pairs, "the options are too short")
    padding, *sizes = struct.unpack_from(f"<{1 + 2 * pairs}i", g.raw_options)
    require(min(sizes) > 0, f"the strides and sizes {sizes} must be positive")
    return padding == _SAME, list(zip(sizes[1::2], sizes[::2], strict=True))


@custom("Convolution2DTransposeBias")
def transpose_conv(g: TfliteWriter, x: Operand, weights: Operand, bias: Operand) -> Operand:
    require_rank(x, 4, "input")
    require_rank(weights, 4, "weights")
    is_same, (strides,) = _options(g, pairs=1)

    def crop(axis: int) -> Pair:
        size, stride, declared = x.shape[axis], strides[axis - 1], g.output.shape[axis:][:1]
        wanted = next((n for n in declared if -(-n // stride) == size), size * stride)
        return transposed_pads(size, wanted, weights.shape[axis], stride, is_same=True)

    pads = (crop(1), crop(2)) if is_same else ((0, 0), (0, 0))
    return weighted(g, ops.TransposeConv2D(strides=strides, pads=pads), x, weights, bias)


@custom("MaxPoolingWithArgmax2D")
def max_pool_with_places(g: TfliteWriter, x: Operand) -> list[Operand]:
    """Also gives each maximum's place in its window, as a float that is a tenth too large."""
    is_same, (strides, window) = _options(g, pairs=2)
    pads = window_pads(is_same, x, window, strides)
    pooled = g.op(ops.MaxPool2D(window, strides=strides, pads=pads), x)
    padded = g.op(ops.Pad(((0, 0), *pads, (0, 0)), value=-np.inf), x)
    taps = []
    for offsets in product(*map(range, window)):
        rows, columns = (
            range(offset, offset + size * stride, stride)
            for offset, size, stride in zip(offsets, pooled.shape[1:], strides, strict=False)
        )
        tap = g.op(ops.Slice((range(x.shape[0]), rows, columns, range(x.shape[3]))), padded)
        taps.append(g.unsqueeze(tap, 0))
    places = g.reshape(g.op(ops.ArgMax(0), g.concat(taps, 0)), pooled.shape)
    return [pooled, g.add(g.cast(places, x.dtype), 0.1)]


@custom("MaxUnpooling2D")
def max_unpool(g: TfliteWriter, x: Operand, places: Operand) -> Operand:
    require_rank(x, 4, "input")
    _, (strides, (rows, columns)) = _options(g, pairs=2)
    if strides != (rows, columns):
        raise UnsupportedError("the strides must equal the window")
    batch, height, width, depth = x.shape
    apart = (batch * height, 1, width, 1, depth)
    window = g.reshape(g.positions(rows * columns, dtype=np.int32), (rows, 1, columns, 1))
    is_picked = g.equal(g.reshape(g.cast(places, np.int32), apart), window)
    spread = g.where(is_picked, g.reshape(x, apart), 0)
    return g.reshape(spread, (batch, height * rows, width * columns, depth))
