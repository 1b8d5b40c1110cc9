"""The canonical form of a size: a polynomial with integer coefficients.

Its variables are atoms: symbols, and the results of functions that a polynomial cannot express,
such as floor division. Equal polynomials are one object, and so are equal atoms, which makes
comparing and hashing them cost nothing however deeply they nest.
"""

from __future__ import annotations

import itertools
import math
import os
from _thread import RLock
from collections.abc import Iterable, Mapping
from functools import lru_cache
from operator import attrgetter
from typing import Literal, TypeAlias
from weakref import WeakValueDictionary

Function: TypeAlias = Literal["floor_div", "min", "max", "broadcast", "is_positive"]

_LARGEST_SIZE = 1 << 48
# A few nodes could otherwise square an expression until it fills the memory.
_MOST_TERMS, _HIGHEST_DEGREE, _MOST_BOUND_BITS = 1024, 64, 8192
_TOO_LARGE = "the expression of a size is too large"
_serials = itertools.count()
_by_serial = attrgetter("serial")
_NO_SYMBOLS: frozenset[Symbol] = frozenset()

remembered = lru_cache(maxsize=4096)
"""A model asks for the same few sums and products thousands of times."""


class Atom:
    """A variable of a polynomial. It lies between `low` and `high`."""

    __slots__ = ("__weakref__", "high", "low", "serial", "symbols")

    def __init__(self, low: int, high: int) -> None:
        self.low, self.high = low, high
        self.serial = next(_serials)
        self.symbols = _NO_SYMBOLS


class Symbol(Atom):
    """An unknown integer: an open size of an input, a loop's turn, or a value from a run."""

    __slots__ = ("example", "name")

    def __init__(self, name: str, low: int = 0, high: int = _LARGEST_SIZE) -> None:
        super().__init__(low, high)
        self.name = name
        self.example = 0
        """If a node defines it, its value during lowering. A loop's body is placed by that."""
        self.symbols = frozenset([self])

    def __repr__(self) -> str:
        return self.name


class Turn(Symbol):
    """Counts the turns of a loop from 0, and stays `below` an expression."""

    __slots__ = ("below",)
    below: Polynomial


class Applied(Atom):
    """A function of polynomials. Make one with `applied`."""

    __slots__ = ("arguments", "function")
    function: Function
    arguments: tuple[Polynomial, ...]


Monomial: TypeAlias = tuple[Atom, ...]
"""A product of atoms, in the order of their serials. The empty one is 1."""


class Polynomial:
    """Make one with `polynomial`, `constant` or `variable`."""

    __slots__ = ("__weakref__", "is_plain", "offset", "serial", "symbols", "terms")

    def __init__(self, terms: Mapping[Monomial, int]) -> None:
        self.terms = terms
        self.offset = terms.get((), 0)
        self.serial = next(_serials)
        self.is_plain = True
        self.symbols: frozenset[Symbol] = _NO_SYMBOLS
        for term in terms:
            for atom in term:
                self.is_plain &= type(atom) is not Applied
                if not atom.symbols <= self.symbols:
                    self.symbols = self.symbols | atom.symbols if self.symbols else atom.symbols

    @property
    def is_constant(self) -> bool:
        return not self.symbols

    @property
    def atom(self) -> Atom | None:
        """The atom that this is, with nothing around it."""
        if len(self.terms) != 1:
            return None
        ((monomial, coefficient),) = self.terms.items()
        return monomial[0] if coefficient == len(monomial) == 1 else None

    @property
    def leading(self) -> Monomial:
        """The term of the highest degree, in an order that multiplication keeps."""
        return max(self.terms, key=lambda term: (len(term), [x.serial for x in reversed(term)]))

    @property
    def common_factor(self) -> int:
        """Of the coefficients, the offset aside."""
        return math.gcd(*[coefficient for term, coefficient in self.terms.items() if term])


_polynomials: WeakValueDictionary[object, Polynomial] = WeakValueDictionary()
_applications: WeakValueDictionary[object, Applied] = WeakValueDictionary()
_interning = RLock()
"""All models share the tables, whose `setdefault` is not atomic."""
if hasattr(os, "register_at_fork"):
    _acquire, _release = _interning.acquire, _interning.release
    os.register_at_fork(before=_acquire, after_in_parent=_release, after_in_child=_release)


def polynomial(terms: Mapping[Monomial, int]) -> Polynomial:
    """The result may hold on to `terms`, which must not change afterwards."""
    if 0 in terms.values():
        terms = {monomial: coefficient for monomial, coefficient in terms.items() if coefficient}
    key = frozenset(terms.items())
    if found := _polynomials.get(key):
        return found
    with _interning:
        return _polynomials.setdefault(key, Polynomial(terms))


@remembered
def constant(value: int) -> Polynomial:
    return polynomial({(): value})


def variable(atom: Atom) -> Polynomial:
    return polynomial({(atom,): 1})


def applied(function: Function, arguments: Iterable[Polynomial], low: int, high: int) -> Polynomial:
    """`function(*arguments)` as it stands, known to lie between `low` and `high`."""
    ordered = tuple(arguments if function == "floor_div" else sorted(arguments, key=_by_serial))
    atom = _applications.get((function, ordered))
    if atom is None:
        if (high - low).bit_length() > _MOST_BOUND_BITS:
            raise OverflowError(_TOO_LARGE)
        atom = Applied(low, high)
        atom.function, atom.arguments = function, ordered
        atom.symbols = atom.symbols.union(*(argument.symbols for argument in ordered))
        with _interning:
            atom = _applications.setdefault((function, ordered), atom)
    return variable(atom)


@remembered
def plus(a: Polynomial, b: Polynomial, factor: int = 1) -> Polynomial:
    """a + factor * b"""
    terms = dict(a.terms)
    for monomial, coefficient in b.terms.items():
        terms[monomial] = terms.get(monomial, 0) + factor * coefficient
    return polynomial(terms)


def minus(a: Polynomial, b: Polynomial) -> Polynomial:
    return plus(a, b, -1)


@remembered
def times(a: Polynomial, b: Polynomial) -> Polynomial:
    if not b.symbols:
        return polynomial({monomial: factor * b.offset for monomial, factor in a.terms.items()})
    terms: dict[Monomial, int] = {}
    for (left, first), (right, second) in itertools.product(a.terms.items(), b.terms.items()):
        monomial = tuple(sorted(left + right, key=_by_serial))
        terms[monomial] = terms.get(monomial, 0) + first * second
        if len(terms) > _MOST_TERMS or len(monomial) > _HIGHEST_DEGREE:
            raise OverflowError(_TOO_LARGE)
    return polynomial(terms)


def exact_quotient(dividend: Polynomial, divisor: Polynomial) -> Polynomial | None:
    """By long division, or `None` if it leaves a remainder. The divisor is not zero."""
    leading = divisor.leading
    quotient: dict[Monomial, int] = {}
    while dividend.terms:
        term = dividend.leading
        rest = _without(term, leading)
        coefficient, remainder = divmod(dividend.terms[term], divisor.terms[leading])
        if rest is None or remainder:
            return None
        quotient[rest] = coefficient
        dividend = minus(dividend, times(divisor, polynomial({rest: coefficient})))
    return polynomial(quotient)


def _without(monomial: Monomial, factors: Monomial) -> Monomial | None:
    rest = list(monomial)
    for atom in factors:
        if atom not in rest:
            return None
        rest.remove(atom)
    return tuple(rest)
