"""The functions of sizes that are not polynomials: their values, and their simplest forms."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import reduce

from opdock.ir.sizes.bounds import lower_bound, upper_bound
from opdock.ir.sizes.polynomial import (
    Applied,
    Function,
    Polynomial,
    applied,
    constant,
    exact_quotient,
    minus,
    plus,
    polynomial,
    remembered,
    times,
)

VALUES: Mapping[Function, Callable[[int, int], int]] = {
    "floor_div": lambda a, b: a // b if b else 0,
    "min": min,
    "max": max,
    "broadcast": lambda a, b: b if a == 1 else a,
    "is_positive": lambda a, _: int(a > 0),
}
"""Each takes two integers. More arguments are folded from the left, and a sole one is doubled."""

_MOST_TERMS_OF_A_PRODUCT = 128


def value_of(function: Function, arguments: list[int]) -> int:
    first, *others = arguments
    return reduce(VALUES[function], others or arguments, first)


@remembered
def multiply(a: Polynomial, b: Polynomial) -> Polynomial:
    """Long sums are not multiplied out, or a deep network's sizes would outgrow every limit.

    Each becomes one atom, the `max` of itself alone. Less is then known without a guard.
    """
    if a.symbols and b.symbols and len(a.terms) * len(b.terms) > _MOST_TERMS_OF_A_PRODUCT:
        a, b = (
            applied("max", (p,), lower_bound(p), upper_bound(p)) if len(p.terms) > 1 else p
            for p in (a, b)
        )
    return times(a, b)


@remembered
def floor_div(a: Polynomial, b: Polynomial) -> Polynomial:
    """Where `b` is open, the result may be anything for a `b` of 0."""
    if b.is_constant:
        return _floor_div_by_number(a, b.offset)
    if (quotient := exact_quotient(a, b)) is not None:
        return quotient
    low, high = lower_bound(a), upper_bound(a)
    if low >= 0 and lower_bound(b) >= 0:
        return applied("floor_div", (a, b), 0, high)
    return applied("floor_div", (a, b), min(low, -high), max(high, -low))


def _floor_div_by_number(a: Polynomial, divisor: int) -> Polynomial:
    if math.gcd(*a.terms.values()) % divisor == 0:  # as in most reshapes
        return polynomial({term: coefficient // divisor for term, coefficient in a.terms.items()})
    if divisor < 0:
        return _floor_div_by_number(times(a, constant(-1)), -divisor)
    if a.terms and a.leading and a.terms[a.leading] < 0:  # so that -(-n // 2) is (n + 1) // 2
        rounded_up = _floor_div_by_number(minus(constant(divisor - 1), a), divisor)
        return times(rounded_up, constant(-1))
    # Whole multiples of the divisor come out, and what is left has coefficients below it.
    whole = polynomial({term: coefficient // divisor for term, coefficient in a.terms.items()})
    rest = plus(a, whole, -divisor)
    if rest.is_constant:
        return whole
    common = math.gcd(rest.common_factor, divisor)
    rest = polynomial({term: coefficient // common for term, coefficient in rest.terms.items()})
    divisor //= common

    inner = minus(rest, constant(rest.offset)).atom
    if isinstance(inner, Applied) and inner.function == "floor_div":
        dividend, first = inner.arguments
        if first.is_constant:  # (x // m + c) // n is (x + c * m) // (m * n)
            merged = plus(dividend, first, rest.offset)
            return plus(whole, _floor_div_by_number(merged, first.offset * divisor))
    low, high = lower_bound(rest) // divisor, upper_bound(rest) // divisor
    if low == high:
        return plus(whole, constant(low))
    return plus(whole, applied("floor_div", (rest, constant(divisor)), low, high))


@remembered
def extreme(function: Function, a: Polynomial, b: Polynomial) -> Polynomial:
    """The `min` or the `max`, without the arguments that are known never to be it."""

    def beats(winner: Polynomial, loser: Polynomial) -> bool:
        lesser, greater = (winner, loser) if function == "min" else (loser, winner)
        return upper_bound(minus(lesser, greater)) <= 0

    if beats(a, b) or beats(b, a):
        return a if beats(a, b) else b
    kept: list[Polynomial] = []
    for candidate in (*_operands(function, a), *_operands(function, b)):
        if not any(beats(other, candidate) for other in kept):
            kept = [*(other for other in kept if not beats(candidate, other)), candidate]
    if len(kept) == 1:
        return kept[0]
    pick = min if function == "min" else max
    return applied(function, kept, pick(map(lower_bound, kept)), pick(map(upper_bound, kept)))


@remembered
def broadcast(a: Polynomial, b: Polynomial) -> Polynomial:
    """What two sizes broadcast to, provided that they do."""
    sizes = {*_operands("broadcast", a), *_operands("broadcast", b)} - {constant(1)}
    fixed = [size for size in sizes if size.is_constant]
    if fixed or len(sizes) < 2:
        return next(iter(fixed or sizes), a)
    return applied("broadcast", sizes, min(map(lower_bound, sizes)), max(map(upper_bound, sizes)))


@remembered
def is_positive(a: Polynomial) -> Polynomial:
    """1 where `a` is above 0, and else 0."""
    low, high = lower_bound(a), upper_bound(a)
    if low > 0 or high <= 0:
        return constant(int(low > 0))
    if low >= 0 and high <= 1:
        return a
    if not a.offset:
        a = polynomial({term: factor // a.common_factor for term, factor in a.terms.items()})
    return applied("is_positive", (a,), 0, 1)


def _operands(function: Function, p: Polynomial) -> tuple[Polynomial, ...]:
    """The arguments of `p` if it is a call of `function`, and else `p` itself."""
    atom = p.atom
    return atom.arguments if isinstance(atom, Applied) and atom.function == function else (p,)
