"""What is known of a polynomial whatever its symbols are. It settles comparisons without a guard.

Intervals alone cannot tell that `min(n, 5) - n` is never positive. So an atom that stands alone in
its term is also replaced by each expression that bounds it, here by `n`, and the best bound counts.
"""

from __future__ import annotations

from collections.abc import Iterator

from opdock.ir.sizes.polynomial import (
    Applied,
    Atom,
    Monomial,
    Polynomial,
    Symbol,
    Turn,
    constant,
    plus,
    remembered,
    times,
    variable,
)

_MOST_REPLACEMENTS = 3
_MOST_TERMS = 6


@remembered
def lower_bound(p: Polynomial) -> int:
    if _has_only_intervals(p):
        return sum([_term_bounds(*term)[0] for term in p.terms.items()])
    return -upper_bound(times(p, constant(-1)))


@remembered
def upper_bound(p: Polynomial, replacements: int = _MOST_REPLACEMENTS) -> int:
    best = sum([_term_bounds(*term)[1] for term in p.terms.items()])
    if not replacements or len(p.terms) > _MOST_TERMS:
        return best
    for monomial, coefficient in p.terms.items():
        for ceiling in _ceilings(monomial[0], coefficient) if len(monomial) == 1 else ():
            rest = plus(p, variable(monomial[0]), -coefficient)
            best = min(best, upper_bound(plus(rest, ceiling), replacements - 1))
    if (scale := _cancelling_divisor(p)) > 1:
        best = min(best, upper_bound(times(p, constant(scale)), replacements) // scale)
    return best


def _cancelling_divisor(p: Polynomial) -> int:
    """A factor by which a quotient that stands beside its own symbols becomes its dividend.

    With it, `n // 2 - n` is bounded by way of `2 * (n // 2) - 2 * n`.
    """
    lone = {term[0]: coefficient for term, coefficient in p.terms.items() if len(term) == 1}
    for atom, coefficient in lone.items() if len(lone) > 1 else ():
        if isinstance(atom, Applied) and atom.function == "floor_div":
            divisor = atom.arguments[1]
            has_kin = any(other is not atom and other.symbols == atom.symbols for other in lone)
            if has_kin and divisor.is_constant and coefficient % divisor.offset:
                return divisor.offset
    return 1


def _has_only_intervals(p: Polynomial) -> bool:
    return all(len(term) != 1 or type(term[0]) is Symbol for term in p.terms)


def _term_bounds(monomial: Monomial, coefficient: int) -> tuple[int, int]:
    low = high = coefficient
    for atom in monomial:
        ends = low * atom.low, low * atom.high, high * atom.low, high * atom.high
        low, high = min(ends), max(ends)
    return low, high


def _ceilings(atom: Atom, coefficient: int) -> Iterator[Polynomial]:
    """Expressions that `coefficient * atom` never exceeds."""
    if isinstance(atom, Turn) and coefficient > 0:
        yield plus(constant(-coefficient), atom.below, coefficient)
    if not isinstance(atom, Applied):
        return
    if atom.function == ("min" if coefficient > 0 else "max"):
        for argument in atom.arguments:
            yield times(argument, constant(coefficient))
    elif atom.function == "floor_div" and atom.arguments[1].is_constant:
        dividend, divisor = atom.arguments[0], atom.arguments[1].offset
        multiple, remainder = divmod(coefficient, divisor)
        if not remainder:
            most_dropped = divisor - 1 if coefficient < 0 else 0
            yield plus(constant(-multiple * most_dropped), dividend, multiple)
