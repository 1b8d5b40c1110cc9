"""Normalizations, Circle's among them, and its rotary embedding."""

import numpy as np

from opdock import ops
from opdock.formats.tflite.lowering.curves import curve
from opdock.formats.tflite.lowering.table import builtin
from opdock.formats.tflite.lowering.writer import TfliteWriter
from opdock.ir import Axes, Operand
from opdock.ops.checks import require


@builtin("SOFTMAX", "SoftmaxOptions")
def softmax(g: TfliteWriter, x: Operand) -> Operand:
    return curve(g, ops.Softmax(-1, g.options.beta), x)


@builtin("LOG_SOFTMAX")
def log_softmax(g: TfliteWriter, x: Operand) -> Operand:
    return g.emit(ops.LogSoftmax(), x)


@builtin("L2_NORMALIZATION", "L2NormOptions")
def l2_normalization(g: TfliteWriter, x: Operand) -> Operand:
    x = g.dequantized(x)
    length = g.op(ops.Sqrt(), g.op(ops.Sum((-1,)), g.mul(x, x)))
    return g.activate(g.stored(g.div(x, g.op(ops.Clip(1e-6), length))))


@builtin("LOCAL_RESPONSE_NORMALIZATION", "LocalResponseNormalizationOptions")
def local_response_normalization(g: TfliteWriter, x: Operand) -> Operand:
    """The sum over nearby channels is a convolution with ones, along a row of the channels."""
    options, x = g.options, g.dequantized(x)
    require(x.rank and options.radius >= 0, f"a radius of {options.radius} does not fit {x}")
    depth = x.shape[-1]
    radius = min(options.radius, depth)
    squares = g.reshape(g.mul(x, x), (1, x.size // (depth or 1), depth, 1))
    taps = g.full_view((1, 1, 2 * radius + 1, 1), options.alpha, x.dtype)
    bias = g.constant([options.bias], x.dtype)
    sums = g.op(ops.Conv2D(pads=((0, 0), (radius, radius))), squares, taps, bias)
    factors = g.op(ops.Pow(), sums, g.constant(-options.beta, x.dtype))
    return g.stored(g.mul(x, g.reshape(factors, x.shape)))


def _over_root_mean_square(
    g: TfliteWriter, x: Operand, axes: Axes, usual_epsilon: float
) -> Operand:
    """An epsilon of zero is one that the file left out."""
    mean_square = g.op(ops.Mean(axes), g.mul(x, x))
    shifted = g.add(mean_square, g.options.epsilon or usual_epsilon)
    return g.mul(x, g.op(ops.Rsqrt(), shifted))


@builtin("INSTANCE_NORM", "InstanceNormOptions")
def instance_norm(g: TfliteWriter, x: Operand, gamma: Operand, beta: Operand) -> Operand:
    """Channels come last at rank 4, and before the one spatial axis at rank 3."""
    require(x.rank in (3, 4), f"the input must have rank 3 or 4, not {x}")
    axes, vector = ((1, 2), (-1,)) if x.rank == 4 else ((2,), (-1, 1))
    gamma, beta = (g.reshape(g.dequantized(v), vector) for v in (gamma, beta))
    x = g.dequantized(x)
    centred = g.sub(x, g.op(ops.Mean(axes), x))
    scaled = g.mul(_over_root_mean_square(g, centred, axes, 1e-5), gamma)
    result = g.add(scaled, beta)
    require(result.shape == x.shape, f"gamma {gamma} and beta {beta} do not fit {x}")
    return g.activate(g.stored(result))


@builtin("RMS_NORM", "RmsNormOptions")
def rms_norm(g: TfliteWriter, x: Operand, gamma: Operand) -> Operand:
    normalized = _over_root_mean_square(g, g.dequantized(x), (-1,), 1e-6)
    return g.stored(g.mul(normalized, g.dequantized(gamma)))


@builtin("ROPE", "RoPEOptions")
def rope(g: TfliteWriter, x: Operand, sines: Operand, cosines: Operand) -> Operand:
    """Turns each pair of channels: the two halves of the last axis, or neighbours along it."""
    x, sines, cosines = map(g.dequantized, (x, sines, cosines))
    require(x.rank and x.shape[-1] % 2 == 0, f"the last axis of {x} must hold pairs")
    half = x.shape[-1] // 2
    if g.options.mode == "GPT_NEOX":
        partners, signs = np.roll(np.arange(2 * half), half), np.repeat([-1, 1], half)
    else:
        partners, signs = np.arange(2 * half) ^ 1, np.tile([-1, 1], half)
    swapped = g.op(ops.Gather(-1), x, g.constant(partners, np.int32))
    signed_sines = g.mul(sines, g.constant(signs, x.dtype))
    terms = g.mul(x, cosines), g.mul(swapped, signed_sines)
    return g.stored(g.op(ops.Add(), *terms))
