"""Deciding about an open size: by its bounds if they settle it, and else by an example."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import Literal, NamedTuple, TypeAlias

from opdock.ir.dtypes import Array
from opdock.ir.sizes.bounds import lower_bound, upper_bound
from opdock.ir.sizes.functions import value_of
from opdock.ir.sizes.polynomial import (
    Applied,
    Atom,
    Polynomial,
    Symbol,
    constant,
    plus,
    polynomial,
    remembered,
    times,
)

Values: TypeAlias = Mapping[Symbol, int]


class Guard(NamedTuple):
    """The condition that `expression` stands in `relation` to `number`."""

    expression: Polynomial
    relation: Literal[">=", "==", "!="]
    number: int

    def admits(self, value: int) -> bool:
        """Whether it holds when the expression has this value."""
        if self.relation == ">=":
            return value >= self.number
        return (value == self.number) == (self.relation == "==")


class GuardError(BaseException):
    """A graph is not the model's for these sizes or values. It is no failure: another will be.

    Nor is it an `Exception`, since one that a kernel raises is taken for the backend's failure.
    """


class NoBodyFitsError(GuardError):
    """The same for all the bodies of a loop, in a turn that starts from these values."""

    def __init__(self, turn: int, carried: Sequence[Array]) -> None:
        self.turn = turn
        self.carried = carried


class Evaluator:
    """The values of polynomials, for given values of their symbols."""

    def __init__(self, values: Values, known: dict[Atom | Polynomial, int] | None = None) -> None:
        self.values = values
        self.known: dict[Atom | Polynomial, int] = dict(values.items()) if known is None else known

    def passes(self, guards: Sequence[Guard]) -> bool:
        for atom in _functions_in(tuple(guards)):
            self._apply(atom)
        return all(guard.admits(self._sum(guard.expression)) for guard in guards)

    def value(self, p: Polynomial) -> int:
        if p not in self.known:
            for atom in () if p.is_plain else in_order([p], self.known):
                self._apply(atom)
            self.known[p] = self._sum(p)
        return self.known[p]

    def _apply(self, atom: Applied) -> None:
        self.known[atom] = value_of(atom.function, [*map(self._sum, atom.arguments)])

    def _sum(self, p: Polynomial) -> int:
        known, total = self.known, 0
        for term, product in p.terms.items():
            for atom in term:
                product *= known[atom]
            total += product
        return total


@lru_cache(maxsize=256)
def _functions_in(guards: tuple[Guard, ...]) -> list[Applied]:
    """The same guards are checked for each new shape."""
    return in_order((guard.expression for guard in guards), ())


def in_order(polynomials: Iterable[Polynomial], known: Container[object]) -> list[Applied]:
    """The functions that the polynomials need, each after those in its arguments."""
    needed: set[Applied] = set()
    pending = list(polynomials)
    while pending:
        for term in pending.pop().terms:
            for atom in term:
                if isinstance(atom, Applied) and atom not in needed and atom not in known:
                    needed.add(atom)
                    pending += atom.arguments
    return sorted(needed, key=lambda atom: atom.serial)


class Recording:
    """An example of each symbol, and the guards on what has been decided by them."""

    def __init__(self, examples: Values) -> None:
        self.examples = dict(examples)
        self.evaluator = Evaluator(self.examples)
        self._guards: dict[object, Guard] = {}

    @property
    def guards(self) -> tuple[Guard, ...]:
        return tuple(self._guards.values())

    def define(self, examples: Values) -> None:
        """Give new symbols their examples."""
        self.examples.update(examples)
        self.evaluator.known.update(examples.items())

    def example(self, p: Polynomial) -> int:
        """Its value in the example, with no guard: for messages, and for running the example."""
        return self.evaluator.value(p)

    def record(self, guard: Guard) -> None:
        if guard.relation != ">=":
            self._guards[guard] = guard
        elif guard.number > self._guards.setdefault(guard.expression, guard).number:
            self._guards[guard.expression] = guard

    def ensure(self, guard: Guard) -> bool:
        """Record a guard on this example's symbols from which `guard` follows, if one holds.

        The terms that have other symbols are taken to be as low as they can be.
        """
        p, known = guard.expression, self.examples.keys()
        own = polynomial({x: n for x, n in p.terms.items() if all(a.symbols <= known for a in x)})
        least = guard.number - lower_bound(plus(p, own, -1))
        if guard.relation != ">=" or self.example(own) < least:
            return False
        with resuming(self):
            return is_at_least(own, least)


_current: ContextVar[Recording | None] = ContextVar("recording", default=None)


def recording(examples: Values) -> AbstractContextManager[Recording]:
    """Within this, sizes can be decided about. An outer recording does not get these guards."""
    return resuming(Recording(examples))


@contextmanager
def resuming(made: Recording) -> Iterator[Recording]:
    token = _current.set(made)
    try:
        yield made
    finally:
        _current.reset(token)


@contextmanager
def unrecorded() -> Iterator[None]:
    """For a choice that is right either way, and only better or worse: it needs no guard."""
    found = _current.get() or Recording({})
    kept, found._guards = found._guards, {}
    try:
        yield
    finally:
        found._guards = kept


def current_recording() -> Recording:
    found = _current.get()
    if found is None:
        raise TypeError("an open size has a value only while a plan is made")
    return found


def example_if_any(p: Polynomial) -> int | None:
    found = _current.get()
    return found.example(p) if found and p.symbols <= found.examples.keys() else None


def is_at_least(p: Polynomial, number: int) -> bool:
    """Whether `p >= number`, under a guard unless the bounds of `p` settle it.

    One size is compared with many numbers, so no polynomial is made of their difference.
    """
    if (is_known := lower_bound(p) >= number) or upper_bound(p) < number:
        return is_known
    decided = current_recording()
    if not (holds := decided.example(p) >= number):
        p, number = times(p, constant(-1)), 1 - number
    decided.record(Guard(_primitive(p), ">=", -((p.offset - number) // p.common_factor)))
    return holds


def is_equal(p: Polynomial, number: int) -> bool:
    if p.is_constant:
        return p.offset == number
    if not lower_bound(p) <= number <= upper_bound(p):
        return False
    multiple, remainder = divmod(number - p.offset, p.common_factor)
    if remainder:
        return False
    holds = current_recording().example(p) == number
    current_recording().record(Guard(_primitive(p), "==" if holds else "!=", multiple))
    return holds


def pin(p: Polynomial) -> int:
    """Its value in the example, under the guard that it has that value.

    Bounds are not asked. The example of a loop that has no turns is outside those of its turn.
    """
    value = current_recording().example(p)
    current_recording().record(Guard(_primitive(p), "==", (value - p.offset) // p.common_factor))
    return value


@remembered
def _primitive(p: Polynomial) -> Polynomial:
    """Without its offset and its common factor, so that guards on multiples of a size merge."""
    factor = p.common_factor
    return polynomial({term: n // factor for term, n in p.terms.items() if term})
