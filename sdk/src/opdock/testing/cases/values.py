"""The numbers in a case's tensors, and their quantization."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from opdock.ir import Array, DType, Quantization, Shape

FLOATS = ("float32", "float16", "float64")
COMPLEX = ("complex64", "complex128")
INTEGERS = ("int32", "int64", "int8", "uint8", "int16", "uint16", "uint32", "uint64")
QUANTIZED = ("qint8", "quint8", "qint16", "quint16")
REALS = (*FLOATS, *QUANTIZED)
NUMBERS = (*REALS, *INTEGERS)
ANY_TYPE = (*NUMBERS, "bool", *COMPLEX, "qint32", "qint64")

STYLES = ("centred", "offset", "lowest", "highest", "fine", "coarse")
"""Quantizations: by where the zero point lies, and with scales that are far too small or large."""

_PATTERNS_OF_KIND = {
    "f": ("plain", "ties", "high", "wide", "extreme", "infinite", "nan"),
    "i": ("plain", "ties", "high", "bounds"),
    "u": ("plain", "ties", "high", "bounds"),
}
_ON_THE_EDGE = (0.0, 0.5, -0.5, 1.0, -1.0, 1.5, 2.5, -2.5, 3.0, -3.0, 6.0, 1.0001)


@dataclass(frozen=True)
class Values:
    """What a tensor may hold. Each case picks `plain` values or one of the other `patterns`.

    `ties` repeat a few values; `high` ones lie in the top quarter of the range, so that their sums
    do not cancel; `wide` floats span five powers of ten, and `extreme` ones most of their type's;
    integers may lie at their type's `bounds`; `infinite` adds infinities, and `nan` adds those and
    NaN; `pruned` weights are mostly zero, and wholly so in every third row.
    """

    low: float = -2.0
    high: float = 2.0
    patterns: tuple[str, ...] = ("ties", "bounds")
    whole: tuple[int, int] = (-11, 11)
    """The range of plain integers."""
    is_domain: bool = False
    """No value may lie outside the range."""
    nonzero: bool = False
    exact: bool = False
    """Real values must be exact in any arithmetic, because the operator has steps."""

    def patterns_for(self, dtype: DType) -> list[str]:
        possible = _PATTERNS_OF_KIND.get(dtype.kind, ())
        return ["plain", *(pattern for pattern in self.patterns if pattern in possible)]


USUAL = Values()
ANYTHING = Values(patterns=("ties", "bounds", "wide", "extreme", "nan"))
ORDERED = Values(patterns=("ties", "bounds", "wide", "extreme", "infinite"))


def storage(type_name: str) -> DType:
    return np.dtype(type_name.removeprefix("q"))


def quantization_for(values: Values, dtype: DType, style: str, jitter: float) -> Quantization:
    """Parameters that cover the range of `values`, or miss it as `style` says."""
    least, most = stored_range(dtype)
    middle = (least + most + 1) // 2
    if values.is_domain:
        low, high = min(values.low, 0), max(values.high, 0) * (1 if style == "centred" else 1.4)
        scale = (high - low) / (most - least)
        return Quantization(float(f"{scale:.3g}"), round(least - low / scale))
    # Float32 cannot tell the steps of 16 bits apart at ratios as extreme as those for 8.
    ratio = 12 if dtype.itemsize == 1 else 2
    scale = 2 * max(-values.low, values.high) / (most - least) * jitter
    scale *= {"fine": 1 / ratio, "coarse": ratio}.get(style, 1)
    zero_points = {"centred": middle, "lowest": least, "highest": most}
    zero_point = zero_points.get(style, middle - (most - least) // 11)
    if values.exact:
        fraction, exponent = math.frexp(scale)
        return Quantization(math.ldexp(round(fraction * 4), exponent - 2), zero_point)
    return Quantization(float(f"{scale:.3g}"), zero_point)


def stored_range(dtype: DType) -> tuple[int, int]:
    """The type's range, or as much of it as float32 holds exactly."""
    bounds = np.iinfo(dtype)
    return max(bounds.min, -(1 << 20)), min(bounds.max, 1 << 20)


def fill(
    random: np.random.Generator,
    shape: Shape,
    dtype: DType,
    quantization: Quantization | None,
    values: Values,
    pattern: str,
) -> Array:
    size = math.prod(shape)
    flat: Any
    if quantization is not None:
        flat = _quantized(random, size, dtype, quantization, values, pattern)
    elif dtype.kind == "b":
        flat = random.random(size) < 0.5
    elif dtype.kind in "iu":
        flat = _integers(random, size, dtype, values, pattern)
    else:
        flat = _floats(random, size, dtype, values, pattern)
        if dtype.kind == "c":
            flat = flat + 1j * _floats(random, size, dtype, values, pattern)
    array = np.array(flat, dtype).reshape(shape)
    if pattern == "pruned":
        zeros = quantization.quantize(np.zeros(shape), dtype) if quantization else 0
        is_kept = random.random(shape) < 0.3
        is_kept[1::3] = False
        array = np.where(is_kept, array, zeros).astype(dtype)
    return array


def _floats(
    random: np.random.Generator, size: int, dtype: DType, values: Values, pattern: str
) -> Array:
    # Four digits are short to print, and more than float16 holds.
    decimals = 3 - math.floor(math.log10(max(-values.low, values.high)))
    flat = random.uniform(values.low, values.high, size).round(decimals)
    if pattern == "ties":
        flat = random.choice(_ON_THE_EDGE, size)
    elif pattern == "high":
        flat = (values.high - (values.high - flat) / 4).round(decimals)
    elif pattern == "wide":
        flat = (np.sign(flat) * 10 ** random.uniform(-3, 2, size)).round(5)
    elif pattern == "extreme":  # no subnormals, which hardware may flush to zero
        reach = -math.log10(np.finfo(dtype).smallest_normal) - 1
        flat = np.copysign(1 + np.abs(flat) % 1, flat) * 10 ** random.uniform(-reach, reach, size)
    if values.exact and pattern not in ("ties", "extreme"):
        flat = np.round(flat * 8) / 8
    if values.is_domain:
        flat = flat.clip(values.low, values.high)
    if values.nonzero:
        flat = np.where(np.abs(flat) < 0.125, 0.75, flat)
    if pattern in ("infinite", "nan"):
        specials = (np.inf, -np.inf, np.nan)[: 3 if pattern == "nan" else 2]
        flat = np.where(random.random(size) < 0.2, random.choice(specials, size), flat)
    return flat


def _integers(
    random: np.random.Generator, size: int, dtype: DType, values: Values, pattern: str
) -> Array:
    bounds = np.iinfo(dtype)
    low, high = max(values.whole[0], bounds.min), min(values.whole[1], bounds.max)
    if pattern == "ties":
        low, high = max(low, -1), min(high, 2)
    elif pattern == "high":
        low = high - (high - low) // 4
    flat = random.integers(low, high, size, dtype, endpoint=True)
    if pattern == "bounds":
        edges = np.array([bounds.min, bounds.min + 1, bounds.max - 1, bounds.max], dtype)
        flat = np.where(random.random(size) < 0.7, random.choice(edges, size), flat)
    return np.where(flat == 0, dtype.type(3), flat) if values.nonzero else flat


def _quantized(
    random: np.random.Generator,
    size: int,
    dtype: DType,
    quantization: Quantization,
    values: Values,
    pattern: str,
) -> Array:
    least, most = stored_range(dtype)
    scale, zero_point = float(quantization.scales[0]), int(quantization.zero_points[0])
    if values.is_domain:
        least = max(least, math.ceil(values.low / scale) + zero_point)
        most = min(most, math.floor(values.high / scale) + zero_point)
    if pattern == "high":
        least = most - (most - least) // 4
    if pattern == "ties":
        flat = (zero_point + random.integers(-3, 4, size)).clip(least, most)
    elif pattern == "bounds":
        flat = random.choice([least, most], size)
    else:
        flat = random.integers(least, most, size, endpoint=True)
    if values.nonzero:
        flat = np.where(flat == zero_point, least if zero_point == most else most, flat)
    return flat
