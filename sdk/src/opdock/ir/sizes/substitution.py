"""The open sizes within larger values: shapes, spans, and an operator's attributes."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Sequence
from functools import cache
from types import NoneType
from typing import Any, Self

from opdock.ir.sizes.guards import Evaluator, Values, current_recording
from opdock.ir.sizes.polynomial import Atom, Polynomial, Symbol
from opdock.ir.sizes.size import Size, symbol_of
from opdock.ir.sizes.spans import Span, span

_PLAIN = frozenset([int, float, bool, str, type, NoneType])


class Evaluation(Evaluator):
    """Puts plain integers in the place of open sizes, for given values of the symbols."""

    def __init__(self, values: Values, known: dict[Atom | Polynomial, int] | None = None) -> None:
        super().__init__(values, known)
        self.made: dict[object, Any] = {}
        """What has been made with these values, so that one operand becomes one other."""

    @classmethod
    def of_example(cls) -> Self:
        """What is done with it takes no guard, so it must be done again for each shape."""
        example = current_recording().evaluator
        return cls(example.values, example.known)

    def size(self, size: int) -> int:
        """One that has a symbol with no value stays as it is."""
        if type(size) is not Size:
            return size
        value = self.known.get(size.expression)
        if value is None and size.expression.symbols <= self.values.keys():
            return self.value(size.expression)
        return size if value is None else value

    def __call__(self, value: Any) -> Any:
        """For a size, a span, or tuples of them. It gives `value` itself if nothing is open."""
        if isinstance(value, Size):
            return self.size(value)
        if isinstance(value, Span):
            return span(self.size(value.start), self.size(value.count), value.step)
        if type(value) is not tuple:
            return value
        items = tuple(map(self, value))
        return value if all(map(operator.is_, items, value)) else items


def learn(values: dict[Symbol, int], shape: Sequence[int], actual: Sequence[int]) -> None:
    """Add the value of each symbol that stands alone in `shape`, unless it has one."""
    for size, value in zip(shape, actual, strict=True):
        if symbol := symbol_of(size):
            values.setdefault(symbol, value)


def symbols_in(*values: object) -> frozenset[Symbol]:
    """Those of sizes, spans, and tuples of them."""
    found: frozenset[Symbol] = frozenset()
    for value in values:
        if type(value) is Size:
            found |= value.expression.symbols
        elif type(value) is Span:
            found |= symbols_in(value.start, value.count)
        elif isinstance(value, tuple) and not _PLAIN.issuperset(map(type, value)):
            found |= symbols_in(*value)
    return found


def structure(value: Any) -> Any:
    """A dictionary key for a value that may hold open sizes. Hashing it records no guard."""
    kind: Any = type(value)
    if kind is Size:
        return value.expression
    if kind is Span:
        return Span, structure((value.start, value.count, value.step))
    if isinstance(value, tuple):
        if _PLAIN.issuperset(map(type, value)):  # as most are
            return value
    elif (names := _compared_fields(kind)) is not None:
        value = kind, *map(value.__getattribute__, names)
    else:
        return value
    return tuple([item if type(item) in _PLAIN else structure(item) for item in value])


@cache
def _compared_fields(kind: Any) -> list[str] | None:
    """`None` unless it is a record that compares by its fields."""
    if not dataclasses.is_dataclass(kind) or kind.__eq__ is object.__eq__:
        return None
    return [field.name for field in dataclasses.fields(kind) if field.compare]
