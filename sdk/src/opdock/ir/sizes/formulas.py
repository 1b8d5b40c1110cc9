"""Sizes as a list of instructions, for code that evaluates them outside Python."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial, reduce
from operator import index
from typing import Any

from opdock.ir.sizes.guards import in_order
from opdock.ir.sizes.polynomial import Polynomial, Symbol
from opdock.ir.sizes.size import Size, size_of


class Formulas:
    """A table of integers in which each entry follows from earlier ones.

    An instruction is `(name, a, b)`. `symbol` is the value of `symbols[a]`, and `number` is `a`
    itself. The others take the entries at `a` and `b`: `add`, `mul`, `min`, `max`, `floor_div`
    (0 where `b` is), `broadcast` (`b` if `a` is 1, else `a`) and `is_positive` (of `a`; 1 or 0).
    """

    def __init__(self, symbols: Sequence[int] = ()) -> None:
        self.symbols: list[int] = []
        """Sizes that are single symbols: those given, and then any others as they are met."""
        self.instructions: list[tuple[str, int, int]] = []
        self._entries: dict[object, int] = {}
        for symbol in symbols:
            self.entry(symbol)

    def entry(self, size: int) -> int:
        """Where in the table a size is, be it open or fixed."""
        key: Any = size.expression if type(size) is Size else index(size)
        if key not in self._entries:
            is_fixed = type(key) is int
            self._entries[key] = self._emit("number", key, 0) if is_fixed else self._open(key)
        return self._entries[key]

    def product(self, sizes: Iterable[int]) -> int:
        """The `entry` of a product, such as a tensor's bytes, which is not multiplied out."""
        number, factors = 1, []
        for size in sizes:
            if type(size) is int:
                number *= size
            else:
                factors.append(self.entry(size))
        whole = self.entry(number)
        return self._fold("mul", [*factors, whole]) if factors and number else whole

    def _open(self, p: Polynomial) -> int:
        for atom in in_order([p], self._entries):
            first, *others = arguments = [self._sum(argument) for argument in atom.arguments]
            self._entries[atom] = self._fold(atom.function, [first, *(others or arguments)])
        return self._sum(p)

    def _sum(self, p: Polynomial) -> int:
        products = []
        for term, coefficient in p.terms.items():
            for atom in term:
                if isinstance(atom, Symbol) and atom not in self._entries:
                    self._entries[atom] = self._emit("symbol", len(self.symbols), 0)
                    self.symbols.append(size_of(atom))
            factors = [self._entries[atom] for atom in term]
            if coefficient != 1 or not factors:
                factors.append(self._emit("number", coefficient, 0))
            products.append(self._fold("mul", factors))
        return self._fold("add", products or [self._emit("number", 0, 0)])

    def _fold(self, name: str, entries: Sequence[int]) -> int:
        return reduce(partial(self._emit, name), entries)

    def _emit(self, name: str, a: int, b: int) -> int:
        instruction = name, a, b
        if instruction not in self._entries:
            self._entries[instruction] = len(self.instructions)
            self.instructions.append(instruction)
        return self._entries[instruction]
