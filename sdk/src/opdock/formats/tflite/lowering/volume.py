"""Three-dimensional convolutions, as a sum of two-dimensional ones: one for each tap in depth."""

from collections.abc import Iterable
from functools import reduce

from opdock import ops
from opdock.formats.tflite.lowering.convolution import is_same_padded, transposed_pads
from opdock.formats.tflite.lowering.padding import dilated
from opdock.formats.tflite.lowering.table import builtin
from opdock.formats.tflite.lowering.writer import TfliteWriter
from opdock.ir import Operand, Operator
from opdock.ops.checks import require, require_rank
from opdock.ops.window import Pair, extent, same_pads


def _steps(g: TfliteWriter, x: Operand, weights: Operand) -> tuple[list[int], list[int]]:
    """Strides and dilations, in depth, height and width."""
    require_rank(x, 5, "input")
    require_rank(weights, 5, "weights")
    options = g.options
    strides = [options.stride_d, options.stride_h, options.stride_w]
    dilations = [options.dilation_d_factor, options.dilation_h_factor, options.dilation_w_factor]
    require(min(*strides, *dilations, *weights.shape) > 0, "a stride, dilation or size is zero")
    return strides, dilations


def _padded_in_depth(g: TfliteWriter, x: Operand, pads: Pair) -> Operand:
    """A negative pad crops."""
    before, after = (max(size, 0) for size in pads)
    x = g.pad(x, {1: (before, after)})
    return g.slice(x, {1: range(before - pads[0], x.shape[1] - after + pads[1])})


def _summed(
    g: TfliteWriter,
    attrs: Operator,
    x: Operand,
    planes: Iterable[range],
    taps: Operand,
    bias: Operand | None,
) -> Operand:
    """Each tap of `taps[depth, outputs, height, width, inputs]` applied to its planes of `x`."""
    terms = []
    for position, taken in enumerate(planes):
        images = g.reshape(g.slice(x, {1: taken}), (x.shape[0] * len(taken), *x.shape[2:]))
        tap = g.pick(taps, 0, position)
        term = g.op(attrs, images, tap, None if position else bias and g.dequantized(bias))
        terms.append(g.reshape(term, (x.shape[0], len(taken), *term.shape[1:])))
    return g.activate(g.stored(reduce(g.add, terms)))


@builtin("CONV_3D", "Conv3DOptions")
def conv_3d(g: TfliteWriter, x: Operand, weights: Operand, bias: Operand | None = None) -> Operand:
    strides, dilations = _steps(g, x, weights)
    depth, rows, columns = (
        same_pads(*sizes) if is_same_padded(g) else (0, 0)
        for sizes in zip(x.shape[1:], weights.shape, strides, dilations, strict=False)
    )
    x = _padded_in_depth(g, g.dequantized(x), depth)
    starts = x.shape[1] - extent(weights.shape[0], dilations[0]) + 1
    offsets = range(0, weights.shape[0] * dilations[0], dilations[0])
    planes = (range(offset, offset + starts, strides[0]) for offset in offsets)
    attrs = ops.Conv2D(
        strides=(strides[1], strides[2]),
        dilations=(dilations[1], dilations[2]),
        pads=(rows, columns),
    )
    taps = g.transpose(g.dequantized(weights), (0, 4, 1, 2, 3))
    return _summed(g, attrs, x, planes, taps, bias)


@builtin("CONV_3D_TRANSPOSE", "Conv3DOptions")
def conv_3d_transpose(
    g: TfliteWriter, shape: Operand, weights: Operand, x: Operand, bias: Operand | None = None
) -> Operand:
    """In depth it is a plain convolution, with mirrored taps, over planes that are spread apart."""
    strides, dilations = _steps(g, x, weights)
    require(shape.shape == (5,), f"the output shape must be five sizes, not {shape}")
    wanted = g.integers(shape)
    spans = [extent(*pair) for pair in zip(weights.shape, dilations, strict=False)]
    (before, after), rows, columns = (
        transposed_pads(*sizes, is_same_padded(g))
        for sizes in zip(x.shape[1:], wanted[1:], spans, strides, strict=False)
    )
    reach = spans[0] - 1
    x = dilated(g, g.dequantized(x), 1, strides[0])
    x = _padded_in_depth(g, x, (reach - before, reach - after))
    planes = (range(offset, offset + wanted[1]) for offset in range(reach, -1, -dilations[0]))
    attrs = ops.TransposeConv2D(
        strides=(strides[1], strides[2]),
        dilations=(dilations[1], dilations[2]),
        pads=(rows, columns),
    )
    taps = g.transpose(g.dequantized(weights), (0, 3, 1, 2, 4))
    return _summed(g, attrs, x, planes, taps, bias)
