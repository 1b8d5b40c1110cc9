"""What is known of sizes that may be open.

A size that is open is an expression, and to compare it is to tie the plan to the answer. These
functions ask only what holds for every value, so they serve for shortcuts that may be left out.
"""

from collections.abc import Iterable, Sequence


def is_fixed(size: int) -> bool:
    return isinstance(size, int)


def always_equal(a: int, b: int) -> bool:
    difference = a - b
    return is_fixed(difference) and difference == 0


def always_same_shape(a: Sequence[int], b: Sequence[int]) -> bool:
    return len(a) == len(b) and all(map(always_equal, a, b))


def is_unpadded(pads: Iterable[Sequence[int]]) -> bool:
    return all(always_equal(size, 0) for pair in pads for size in pair)


def at_rank(shape: Sequence[int], rank: int) -> tuple[int, ...]:
    """The shape with axes of size one before it, as broadcasting adds them."""
    return (1,) * (rank - len(shape)) + tuple(shape)
