"""Sizes that follow from the turn of a loop, and the number of its turns."""

from __future__ import annotations

from opdock.ir.sizes.functions import floor_div
from opdock.ir.sizes.polynomial import Applied, Symbol, Turn, constant, plus, variable
from opdock.ir.sizes.size import bounds, expression, from_expression, least
from opdock.ir.sizes.substitution import symbols_in


def turn_below(turns: int, limit: int) -> Turn:
    """A symbol for the turn of a loop that has no more than `turns`, nor than `limit`."""
    turn = Turn("turn", 0, min(bounds(turns)[1], limit) - 1)
    turn.below = expression(turns)
    return turn


def follows_turn(*values: object) -> bool:
    """Whether any of these sizes changes with the turn of a loop."""
    return any(isinstance(symbol, Turn) for symbol in symbols_in(*values))


def turns_while(condition: int, turn: Symbol) -> int | None:
    """The first turn at which a product of tests like `step * turn < limit` is 0.

    It is `None` for any other condition, and 0 or less if even the first turn fails.
    """
    terms = list(expression(condition).terms.items())
    if len(terms) != 1 or terms[0][1] != 1:
        return None
    counts = []
    for test in terms[0][0]:
        if not isinstance(test, Applied) or test.function != "is_positive":
            return None
        step = -test.arguments[0].terms.get((turn,), 0)
        limit = plus(test.arguments[0], variable(turn), step)
        if step <= 0 or turn in limit.symbols:
            return None
        counts.append(from_expression(floor_div(plus(limit, constant(step - 1)), constant(step))))
    return least(*counts) if counts else None
