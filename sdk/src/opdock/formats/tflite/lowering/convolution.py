"""Convolutions."""

from typing import Any

from opdock import ops
from opdock.formats.tflite.lowering.table import builtin
from opdock.formats.tflite.lowering.weights import weighted
from opdock.formats.tflite.lowering.writer import TfliteWriter
from opdock.ir import Operand
from opdock.ir.sizes import same
from opdock.ops.checks import require, require_rank
from opdock.ops.window import NO_PADS, Pair, same_pads


def window_pads(
    is_same: bool, x: Operand, taps: tuple[int, ...], strides: Pair, dilations: Pair = (1, 1)
) -> tuple[Pair, Pair]:
    require_rank(x, 4, "input")
    if not is_same or (strides == (1, 1) and same(taps, (1, 1))):
        return NO_PADS
    return (
        same_pads(x.shape[1], taps[0], strides[0], dilations[0]),
        same_pads(x.shape[2], taps[1], strides[1], dilations[1]),
    )


def is_same_padded(g: TfliteWriter) -> bool:
    return bool(g.options.padding == "SAME")


def _geometry(g: TfliteWriter, x: Operand, weights: Operand) -> dict[str, Any]:
    options = g.options
    strides = options.stride_h, options.stride_w
    dilations = options.dilation_h_factor, options.dilation_w_factor
    pads = window_pads(is_same_padded(g), x, weights.shape[1:3], strides, dilations)
    return {"strides": strides, "dilations": dilations, "pads": pads}


@builtin("CONV_2D", "Conv2DOptions")
def conv_2d(g: TfliteWriter, x: Operand, weights: Operand, bias: Operand | None = None) -> Operand:
    require_rank(weights, 4, "weights")
    geometry = _geometry(g, x, weights)
    groups = x.shape[3] // max(weights.shape[3], 1)

    def convolve(clamp: ops.Activation) -> Operand:
        if groups > 1 and weights.shape[3] == 1:
            return weighted(g, ops.DepthwiseConv2D(activation=clamp, **geometry), x, weights, bias)
        attrs = ops.Conv2D(groups=groups, activation=clamp, **geometry)
        return weighted(g, attrs, x, weights, bias)

    return g.activated(convolve)


@builtin("DEPTHWISE_CONV_2D", "DepthwiseConv2DOptions")
def depthwise(
    g: TfliteWriter, x: Operand, weights: Operand, bias: Operand | None = None
) -> Operand:
    require_rank(weights, 4, "weights")
    geometry = _geometry(g, x, weights)
    weights = g.transpose(weights, (3, 1, 2, 0))
    return g.activated(
        lambda clamp: weighted(
            g, ops.DepthwiseConv2D(activation=clamp, **geometry), x, weights, bias
        )
    )


def transposed_pads(size: int, wanted: int, span: int, stride: int, is_same: bool) -> Pair:
    """The crop that leaves `wanted` elements, placed as the forward convolution pads them."""
    before = same_pads(wanted, span, stride, 1)[0] if is_same else 0
    return before, (size - 1) * stride + span - before - wanted


@builtin("TRANSPOSE_CONV", "TransposeConvOptions")
def transpose_conv(
    g: TfliteWriter, shape: Operand, weights: Operand, x: Operand, bias: Operand | None = None
) -> Operand:
    require_rank(x, 4, "input")
    require_rank(weights, 4, "weights")
    require(shape.shape == (4,), f"the output shape must be four sizes, not {shape}")
    wanted = g.integers(shape)
    strides = g.options.stride_h, g.options.stride_w
    rows, columns = (
        transposed_pads(x.shape[i], wanted[i], weights.shape[i], stride, is_same_padded(g))
        for i, stride in enumerate(strides, start=1)
    )

    def convolve(clamp: ops.Activation) -> Operand:
        attrs = ops.TransposeConv2D(strides=strides, pads=(rows, columns), activation=clamp)
        return weighted(g, attrs, x, weights, bias)

    return g.activated(convolve)
