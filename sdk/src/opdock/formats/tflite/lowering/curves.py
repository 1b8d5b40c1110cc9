"""Curved functions of 16-bit values, which the format defines by interpolation in small tables.

That is many steps from the true function where it bends sharply, so the tables are part of what a
model means. Each becomes a look-up in a table of all 65536 results, with negative indices last.
"""

import math
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import numpy as np

from opdock import ops
from opdock.formats.tflite.lowering.writer import TfliteWriter
from opdock.ir import Array, Operand, Operator, Quantization

_LOWEST, _HIGHEST = -32768, 32767
_SEGMENT_BITS = 7
_SEGMENTS = 1 << (16 - _SEGMENT_BITS)
_SOFTMAX_REACH = 10


def curve(g: TfliteWriter, attrs: Operator, x: Operand) -> Operand:
    """The output of an operator of one input: a table where the format has one, or else a node."""
    curved = ops.Exp, ops.Gelu, ops.Log, ops.Rsqrt, ops.Sigmoid, ops.Softmax, ops.Tanh
    source, target = x.quantization, g.output.quantization
    if not (source and target and x.dtype == g.output.dtype == np.int16 and type(attrs) in curved):
        return g.emit(attrs, x)
    if isinstance(attrs, ops.Softmax):
        return _softmax(g, x, source.scale * attrs.beta, target)
    if isinstance(attrs, ops.Sigmoid | ops.Tanh):
        table = partial(_from_sigmoid, isinstance(attrs, ops.Tanh), source, target)
    else:
        table = partial(_sampled, partial(_formula, attrs, target), source, target)
    return _look_up(g, (attrs, source, target), table, g.cast(x, np.int32))


def _look_up(
    g: TfliteWriter, key: Hashable, table: Callable[[], Array], indices: Operand
) -> Operand:
    with np.errstate(all="ignore"):
        results = g.builder.setup.constants.derive(key, table)
    return g.op(ops.Gather(), g.constant(results), indices)


def _every_value() -> Array:
    return np.arange(1 << 16).astype(np.int16).astype(np.int64)


def _rounded(x: Any) -> Any:
    return np.trunc(x + np.copysign(np.float32(0.5), x))


def _range(quantization: Quantization) -> Array:
    return quantization.dequantize(np.array([_LOWEST, _HIGHEST]))


def _formula(attrs: Operator, target: Quantization, x: Array) -> Any:
    if isinstance(attrs, ops.Log):
        return np.where(x > 0, np.log(x), _range(target)[0])
    if isinstance(attrs, ops.Rsqrt):
        return np.where(x > 0, 1 / np.sqrt(x), _range(target)[1])
    if not isinstance(attrs, ops.Gelu):
        return np.exp(x)
    if attrs.approximate:
        return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    return x / 2 * np.array([math.erfc(-value / math.sqrt(2)) for value in x], np.float32)


def _sampled(function: Callable[[Array], Any], source: Quantization, target: Quantization) -> Array:
    """Samples span the input's range, each moved to halve the error in its segment's middle."""
    (first, last), (lowest, highest) = _range(source), _range(target)
    step = (last - first) / np.float32(_SEGMENTS)
    places = first + step * np.arange(_SEGMENTS + 1, dtype=np.float32)

    def in_steps(x: Array) -> Any:
        return np.clip(function(x) * (np.float32(1 << 16) / (highest - lowest)), -1e30, 1e30)

    exact = in_steps(places)
    samples = _rounded(exact)
    error = _rounded((exact[1:] + samples[:-1]) / 2) - _rounded(in_steps(places[:-1] + step / 2))
    samples[:-1] -= _rounded(error / 2)
    samples = np.clip(np.nan_to_num(samples), _LOWEST, _HIGHEST).astype(np.int64)
    segment, offset = np.divmod(_every_value() - _LOWEST, 1 << _SEGMENT_BITS)
    rise = np.diff(samples)[segment] * offset + (1 << (_SEGMENT_BITS - 1))
    return np.asarray(samples[segment] + (rise >> _SEGMENT_BITS), np.int16)


def _from_sigmoid(is_tanh: bool, source: Quantization, target: Quantization) -> Array:
    """Both come from 256 samples of the sigmoid, 1/24 apart and moved in the same way."""
    # The input is first scaled, by a 15-bit multiplier, to steps of 1/12288.
    fraction, exponent = math.frexp(source.scale * 12288)
    multiplier = math.ldexp(math.floor(fraction * 2**15), exponent - 15)
    x = np.floor((_every_value() - source.zero_point) * multiplier + 0.5) / 12288
    places = np.arange(256) / 24
    exact, middles, following = (1 / (1 + np.exp(-places - n / 48)) for n in range(3))
    samples = np.minimum(exact + (middles - (exact + following) / 2) / 2, 65535 / 65536)
    centred = np.copysign(np.interp(np.abs(2 * x if is_tanh else x), places, samples) - 0.5, x)
    return target.quantize(2 * centred if is_tanh else centred + 0.5, np.int16)


def _powers(scale: float) -> Array:
    """exp(-scale * n) with 15 bits of fraction, for each distance `n` below the greatest value."""
    fraction, exponent = math.frexp(scale / (_SOFTMAX_REACH / 65535))
    scaled = np.floor(np.ldexp(-np.arange(1 << 16), max(exponent, 0)) * fraction + 0.5)
    places = np.nan_to_num(_rounded(np.ldexp(scaled, min(exponent, 0)))) + _HIGHEST
    table = _sampled(
        np.exp, Quantization(_SOFTMAX_REACH / 65535, _HIGHEST), Quantization(2 / 65535)
    )
    return np.asarray(table[np.clip(places, _LOWEST, _HIGHEST).astype(np.int64)], np.int64)


def _reciprocals() -> Array:
    table = _sampled(
        lambda x: 1 / (1 + x), Quantization(1 / 65535, _LOWEST), Quantization(2 / 65535)
    )
    return table.astype(np.int64)


def _softmax(g: TfliteWriter, x: Operand, scale: float, target: Quantization) -> Operand:
    """Each sum of powers is split into 2**bits * (1 + rest), and the second factor is looked up."""

    def constant(value: object) -> Operand:
        return g.constant(value, np.int64)

    def shifted_down(value: Operand, bits: Operand) -> Operand:
        halves = g.op(ops.ShiftRight(), value, g.sub(bits, constant(1)))
        return g.op(ops.ShiftRight(), g.add(halves, constant(1)), constant(1))

    stored = g.cast(x, np.int64)
    distances = g.sub(g.op(ops.ReduceMax((-1,)), stored), stored)
    powers = _look_up(g, ("softmax powers", scale), partial(_powers, scale), distances)
    sums = g.op(ops.Sum((-1,)), powers)
    is_past = g.op(ops.GreaterEqual(), sums, constant(2 << np.arange(46)))
    bits = g.op(ops.Sum((-1,)), g.cast(is_past, np.int64))
    leading = shifted_down(g.op(ops.ShiftLeft(), sums, constant(16)), bits)
    rest = g.op(ops.Sub(ops.Activation(_LOWEST, _HIGHEST)), leading, constant(3 << 15))
    reciprocals = _look_up(g, "softmax reciprocals", _reciprocals, rest)
    shares = shifted_down(g.mul(powers, reciprocals), bits)
    shares = g.cast(g.op(ops.Clip(0, _HIGHEST), shares), np.int16)
    return g.requantize(g.relabelled(shares, Quantization(2**-15)), target)
