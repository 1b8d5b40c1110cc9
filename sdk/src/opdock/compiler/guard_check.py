"""Checking the same guards for shape after shape."""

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
    """From the second shape on, it follows a flat list of instructions.

    A decoder checks its guards for every token, whose weights have emptied the caches by then.
    Walking the expressions would wait for memory at each of their parts.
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
        """A table starts with the symbols and the numbers. The last instructions are the guards."""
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
