"""What the symbols of a compiled file stand for, while one of its graphs is lowered."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from opdock.errors import ModelError
from opdock.formats.compiled import schema
from opdock.ir.sizes import Size, Symbol, broadcast_size, greatest, is_positive, least, size_of
from opdock.ir.sizes.size import expression, shown
from opdock.ops.checks import require

_FUNCTIONS: Mapping[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "mul": operator.mul,
    "min": least,
    "max": greatest,
    "floor_div": lambda a, b: a // b if isinstance(b, Size) or b else 0,
    "broadcast": broadcast_size,
    "is_positive": lambda a, _: is_positive(a),
}
_RELATIONS: Mapping[str, Callable[[int, int], Any]] = {
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
_MOST_BITS = 8192


class UnfitError(ModelError):
    """A graph was compiled for other sizes or values. The message is the condition that fails."""


class Scope:
    """A symbol stands for a size of the run, which may be open in its turn."""

    def __init__(self, model: schema.Model, sizes: Mapping[int, int] | None = None) -> None:
        self._model = model
        self._sizes = dict(sizes or {})

    def inner(self) -> Scope:
        return Scope(self._model, self._sizes)

    def size(self, entry: schema.Entry) -> int:
        """Raises `KeyError` if it needs a symbol that has no value."""
        sizes, pending = self._sizes, [entry]
        while pending:
            at = pending[-1]
            if at in sizes:
                pending.pop()
                continue
            name, a, b = self._model.formulas[at]
            if name == "number":
                sizes[at] = a
            elif name == "symbol":
                raise KeyError(f"the size {self._model.symbols[a]!r} is used before it is known")
            elif a in sizes and b in sizes:
                sizes[at] = size = _FUNCTIONS[name](sizes[a], sizes[b])
                numbers = size.expression.terms.values() if isinstance(size, Size) else [size]
                largest = max(map(abs, numbers))
                require(largest.bit_length() <= _MOST_BITS, "a size is too large")
            else:
                require(0 <= a < at and 0 <= b < at, "a size depends on a later one")
                pending += a, b
        return sizes[entry]

    def learn(self, entries: Sequence[schema.Entry], sizes: Iterable[int]) -> None:
        """Give each symbol among `entries` its size, unless it has one."""
        for entry, size in zip(entries, sizes, strict=True):
            if self._model.formulas[entry][0] == "symbol":
                self._sizes.setdefault(entry, size)

    def check(self, guards: Iterable[schema.Guard]) -> None:
        for guard in guards:
            size, relation, number = guard.size, guard.relation, guard.number
            if not _RELATIONS[relation](self.size(size), number):
                condition = self.shown(size)
                if condition.startswith("-") and relation == ">=":
                    raise UnfitError(f"{self.shown(size, -1)} <= {-number}")
                raise UnfitError(f"{condition} {relation} {number}")

    def shown(self, entry: schema.Entry, sign: int = 1) -> str:
        """The formula, in the names of its symbols."""
        named = {
            at: size_of(Symbol(self._model.symbols[a]))
            for at, (name, a, _) in enumerate(self._model.formulas)
            if name == "symbol"
        }
        return shown(expression(sign * Scope(self._model, named).size(entry)))
