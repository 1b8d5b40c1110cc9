"""What is known of sizes that may be open.

A size that is open is an expression, and to compare it is to tie the plan to the answer. These
functions ask only what holds for every value, so they serve for shortcuts that may be left out.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import chain, repeat

from opdock.sizes import same


def is_fixed(size: int) -> bool:
    return isinstance(size, int)


def is_unpadded(pads: Iterable[Sequence[int]]) -> bool:
    return all(map(same, chain(*pads), repeat(0)))


def at_rank(shape: Sequence[int], rank: int) -> tuple[int, ...]:
    """The shape with axes of size one before it, as broadcasting adds them."""
    return (1,) * (rank - len(shape)) + tuple(shape)
