"""Checking the same guards for shape after shape."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from opdock.ir.sizes import Evaluation, Formulas, Guard, Values, from_expression, size_of
from opdock.ir.sizes.functions import VALUES
from opdock.records import cached_property

_FUNCTIONS: dict[str, Callable[[int, int], Any]] = {
    **{str(name): function for name, function in VALUES.items()},
    "add": operator.add,
    "mul": operator.mul,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}


class GuardCheck:
    """Tells whether sizes pass some guards. Once a shape has, it compiles them into a flat list.

    A decoder checks its guards for every token, just after its weights have swept the processor's
    caches. To walk the expressions then would wait for memory at each of their parts.
    """

    def __init__(self, guards: Sequence[Guard] = ()) -> None:
        self._guards = guards
        self._symbols = list({x for guard in guards for x in guard.expression.symbols})
        self._passed: list[int] | None = None

    def __iter__(self) -> Iterator[Guard]:
        return iter(self._guards)

    def passes(self, sizes: Values) -> bool:
        values = [*map(sizes.__getitem__, self._symbols)]
        if values == self._passed:
            return True
        holds = self._follow(values) if self._passed else Evaluation(sizes).passes(self._guards)
        if holds:
            self._passed = values
        return holds

    def _follow(self, values: list[int]) -> bool:
        numbers, instructions = self._program
        table = values + numbers
        for function, a, b in instructions:
            table.append(function(table[a], table[b]))
        return all(table[-len(self._guards) :])

    @cached_property
    def _program(self) -> tuple[list[int], list[tuple[Callable[[int, int], Any], int, int]]]:
        """The numbers and the instructions for a table that starts with the symbols' values.

        The numbers come next, and each instruction appends a function of two earlier entries. The
        last ones are the guards' tests.
        """
        formulas = Formulas([*map(size_of, self._symbols)])
        tests = [
            (x.relation, formulas.entry(from_expression(x.expression)), formulas.entry(x.number))
            for x in self._guards
        ]
        listed = [*formulas.instructions, *tests]
        kinds = {"symbol": 0, "number": 1}
        order = sorted(range(len(listed)), key=lambda at: kinds.get(listed[at][0], 2))
        places = {entry: place for place, entry in enumerate(order)}
        numbers = [a for name, a, _ in listed if name == "number"]
        steps = [(name, a, b) for name, a, b in listed if name not in kinds]
        return numbers, [(_FUNCTIONS[name], places[a], places[b]) for name, a, b in steps]
