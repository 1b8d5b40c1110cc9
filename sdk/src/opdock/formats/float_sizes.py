"""Sizes that a model computes in floating point, such as `ceil((n - 7) / 2 + 1)`.

They are followed as exact fractions, and so become expressions too. Guards keep the numerators
small enough that float32 gives the same whole number in the end:

- A fraction whose denominator is a power of two is exact in float32.
- Any other is rounded. But it is either whole, and then exact, or further from a whole number than
  two roundings can move it. So it may have one whole number added, and must then be made whole.

The functions here raise `ArithmeticError` for anything else, which leaves the size to the run.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from opdock import ops
from opdock.formats.size_tensors import can_hold_sizes, fits, size_array
from opdock.ir import Array, Node, Operand
from opdock.ir.sizes import Size, bounds, greatest, is_positive, least
from opdock.ir.sizes.turns import follows_turn
from opdock.ops.activation import NO_ACTIVATION

_LARGEST_NUMERATOR = 2**22
_LARGEST_DENOMINATOR = 2**12
_DEEPEST = 32


class _Fraction(NamedTuple):
    numerator: int
    denominator: int = 1
    roundings: int = 0

    @property
    def floor(self) -> int:
        return self.numerator // self.denominator

    @property
    def ceiling(self) -> int:
        return -(-self.numerator // self.denominator)

    @property
    def truncated(self) -> int:
        return self.floor + is_positive(-self.numerator) * (self.ceiling - self.floor)


def _sum(a: _Fraction, b: _Fraction) -> _Fraction:
    roundings = a.roundings + b.roundings
    if roundings and (roundings > 1 or min(a.denominator, b.denominator) > 1):
        raise ArithmeticError
    first, second, common = _over_one_denominator(a, b)
    return _Fraction(first + second, common, 2 * roundings)


def _extreme(pick: Callable[[int, int], int], a: _Fraction, b: _Fraction) -> _Fraction:
    if a.roundings or b.roundings:
        raise ArithmeticError
    first, second, common = _over_one_denominator(a, b)
    return _Fraction(pick(first, second), common)


def _over_one_denominator(a: _Fraction, b: _Fraction) -> tuple[int, int, int]:
    common = math.lcm(a.denominator, b.denominator)
    first, second = (_small(x.numerator * (common // x.denominator)) for x in (a, b))
    return first, second, common


def _clipped(clip: ops.Clip, a: _Fraction) -> _Fraction:
    a = a if clip.low == -math.inf else _extreme(greatest, a, _of_number(clip.low))
    return a if clip.high == math.inf else _extreme(least, a, _of_number(clip.high))


def _product(a: _Fraction, b: _Fraction) -> _Fraction:
    if a.roundings or b.roundings:
        raise ArithmeticError
    return _Fraction(a.numerator * b.numerator, a.denominator * b.denominator)


def _quotient(a: _Fraction, b: _Fraction) -> _Fraction:
    if isinstance(b.numerator, Size) or b.numerator <= 0:
        raise ArithmeticError
    exact = _product(a, _Fraction(b.denominator, b.numerator, b.roundings))
    return exact._replace(roundings=int(exact.denominator.bit_count() > 1))


_FUNCTIONS: dict[str, Callable[..., _Fraction]] = {
    "Add": _sum,
    "Sub": lambda a, b: _sum(a, b._replace(numerator=-b.numerator)),
    "Mul": _product,
    "Div": _quotient,
    "Neg": lambda a: a._replace(numerator=-a.numerator),
    "Maximum": partial(_extreme, greatest),
    "Minimum": partial(_extreme, least),
    "Relu": lambda a: _extreme(greatest, a, _Fraction(0)),
    "Floor": lambda a: _Fraction(a.floor),
    "Ceil": lambda a: _Fraction(a.ceiling),
}


def sizes_from_floats(
    cast: Node[ops.Cast],
    writer: Callable[[Operand], Node[Any] | None],
    known_sizes: Callable[[Operand], Array | None],
) -> Array | None:
    """What a Cast from floats to integers gives, if those floats follow from sizes."""

    known: dict[str, list[_Fraction]] = {}

    def fractions(x: Operand, depth: int) -> list[_Fraction]:
        """One for each element, in C order."""
        if x.name not in known:
            known[x.name] = follow(x, depth)
        return known[x.name]

    def follow(x: Operand, depth: int) -> list[_Fraction]:
        if x.dtype.kind != "f" and (sizes := known_sizes(x)) is not None:
            return [_Fraction(_small(size)) for size in sizes.flat]
        if x.dtype not in (np.float32, np.float64) or not can_hold_sizes(x.result(dtype=np.int64)):
            raise ArithmeticError
        if x.data is not None:
            return [*map(_of_number, x.data.flat)]
        node = writer(x)
        if node is None or not node.of_sizes or depth == _DEEPEST:
            raise ArithmeticError
        if isinstance(node.attrs, ops.Reshape) or _keeps_its_value(node):
            return fractions(node.inputs[0], depth + 1)
        if isinstance(node.attrs, ops.Concat | ops.Slice) and not node.attrs.symbols:
            return _moved(node, [fractions(operand, depth + 1) for operand in node.inputs])
        function = _FUNCTIONS.get(node.op)
        if isinstance(node.attrs, ops.Clip):
            function = partial(_clipped, node.attrs)
        if function is None or getattr(node.attrs, "activation", NO_ACTIVATION) != NO_ACTIVATION:
            raise ArithmeticError
        columns = []
        for operand in node.inputs:
            own = fractions(operand, depth + 1)
            places = np.broadcast_to(np.arange(operand.size).reshape(operand.shape), x.shape)
            columns.append([own[at] for at in places.flat])
        return [*map(_checked, map(function, *columns))]

    (y,) = cast.outputs
    try:
        whole = [fraction.truncated for fraction in fractions(cast.inputs[0], 0)]
    except (ArithmeticError, ValueError):  # the second is a constant's NaN
        return None
    return size_array(whole, y.shape) if all(fits(size, y.dtype) for size in whole) else None


def _moved(node: Node[Any], inputs: list[list[_Fraction]]) -> list[_Fraction]:
    """What a Concat or a Slice gives."""
    pool: list[_Fraction] = []
    places = []
    for x, own in zip(node.inputs, inputs, strict=True):
        places.append(len(pool) + np.arange(x.size).reshape(x.shape))
        pool += own
    is_concat = isinstance(node.attrs, ops.Concat)
    taken = np.concatenate(places, node.attrs.axis) if is_concat else places[0][node.attrs.slices]
    return [pool[at] for at in taken.flat]


def _of_number(value: float) -> _Fraction:
    return _checked(_Fraction(*float(value).as_integer_ratio()))


def _keeps_its_value(node: Node[Any]) -> bool:
    """Narrowing a float would be one more rounding."""
    (x, *_), (y, *_) = node.inputs, node.outputs
    is_widening = x.dtype.kind != "f" or x.dtype.itemsize <= y.dtype.itemsize
    return isinstance(node.attrs, ops.Cast) and is_widening


def _checked(fraction: _Fraction) -> _Fraction:
    if fraction.denominator > _LARGEST_DENOMINATOR:
        raise ArithmeticError
    _small(fraction.numerator)
    return fraction


def _small(size: int) -> int:
    low, high = bounds(size)
    is_sure = max(-low, high) <= _LARGEST_NUMERATOR
    # A guard on a loop's turn would have to be checked at every turn.
    if is_sure or (not follows_turn(size) and -_LARGEST_NUMERATOR <= size <= _LARGEST_NUMERATOR):
        return size
    raise ArithmeticError
