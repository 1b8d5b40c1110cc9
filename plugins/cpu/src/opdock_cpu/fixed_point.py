"""The fixed-point arithmetic that defines TFLite's integer LSTM.

A recurrence feeds rounding errors back, so computing in floats would drift by more than a step.
Values are held as int64, and a 16-bit number with `n` whole bits stands for raw / 2**(15 - n).
"""

import math
from functools import cache
from typing import Any

import numpy as np

from opdock_cpu.formulas import Array

ONE = 32767
"""The nearest that a number with no whole bits comes to one."""


def saturated(x: Any, dtype: Any = np.int16) -> Any:
    bounds = np.iinfo(dtype)
    return np.minimum(np.maximum(x, bounds.min), bounds.max)


def shifted_down(x: Any, bits: Any) -> Any:
    """x / 2**bits, with ties away from zero."""
    return (x + ((1 << bits) - (x < 0) >> 1)) >> bits


class Multiplier:
    """Real factors as 31-bit fractions and shifts. The product is rounded after each of the two."""

    def __init__(self, factors: Any) -> None:
        fractions, exponents = np.frexp(np.asarray(factors, np.float64))
        self._fractions = np.rint(fractions * 2**31).astype(np.int64)
        self._up = np.clip(exponents, 0, 31).astype(np.int64)
        self._down = np.clip(-exponents, 0, 62).astype(np.int64)

    def __call__(self, x: Any) -> Any:
        product = (saturated(x << self._up, np.int32) * self._fractions + (1 << 30)) >> 31
        return shifted_down(product, self._down)


def _times(a: Any, b: Any) -> Any:
    return saturated((a * b + (1 << 14)) >> 15)


def _constant(value: float, whole_bits: int = 0) -> int:
    return round(math.ldexp(value, 15 - whole_bits))


def _exp_of_negative(x: Array, whole_bits: int) -> Any:
    """A Taylor series about -1/8 for the last quarter, times a factor for each higher bit."""
    fraction_bits = 15 - whole_bits
    quarter = 1 << (fraction_bits - 2)
    last_quarter = (x & (quarter - 1)) - quarter
    near = (last_quarter << whole_bits) + _constant(1 / 8)
    square = _times(near, near)
    higher = shifted_down(_times(square, square), 2) + _times(square, near)
    series = near + shifted_down(_times(higher, _constant(1 / 3)) + square, 1)
    centre = _constant(math.exp(-1 / 8))
    result = saturated(centre + _times(centre, series))
    for power in range(-2, whole_bits):
        has_bit = (last_quarter - x) >> (fraction_bits + power) & 1
        result = np.where(has_bit, _times(result, _constant(math.exp(-(2.0**power)))), result)
    return np.where(x == 0, ONE, result)


def _two_over_one_plus(x: Array) -> Any:
    """Three steps of Newton's method. The result has two whole bits."""
    half_divisor = (x + ONE + 1) >> 1
    estimate = _constant(48 / 17, 2) + _times(half_divisor, _constant(-32 / 17, 2))
    for _ in range(3):
        error = _constant(1, 2) - _times(half_divisor, estimate)
        estimate = estimate + saturated(_times(estimate, error) << 2)
    return estimate


def _every_value() -> Array:
    """Ordered so that a negative value, as an index, finds its own entry."""
    return np.arange(1 << 16).astype(np.int16).astype(np.int64)


@cache
def sigmoid_table() -> Array:
    """From numbers with three whole bits to numbers with none."""
    x = _every_value()
    upper = saturated(_two_over_one_plus(_exp_of_negative(-np.abs(x), 3)) << 1)
    return np.asarray(np.select([x > 0, x < 0], [upper, ONE - upper], _constant(1 / 2)))


@cache
def tanh_table(whole_bits: int) -> Array:
    x = _every_value()
    if whole_bits < 0:  # converters write such cells, but the format defines nothing for them
        return np.asarray(np.rint(np.tanh(np.ldexp(x, whole_bits - 15)) * 2**15), np.int64)
    ratio = _two_over_one_plus(_exp_of_negative(-np.abs(x), whole_bits + 1))
    return np.asarray(np.sign(x) * saturated((ratio - _constant(1, 2)) << 2))
