"""Finding room in an arena for blocks that come and go.

Blocks are placed one at a time, each in the lowest gap that is free for all of its life. To find
that gap without looking at every step or every other block, the steps are the leaves of a segment
tree. Its nodes stand for periods, and a lifetime is made of a logarithmic number of them. Each
period keeps the memory that is taken *throughout* it and the memory that is taken *sometime* in it.
Either is a short list of spans: where one would grow long, its narrowest gap is given up. So a
block costs a logarithmic time, however fragmented the arena is.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import TypeAlias

_MOST_SPANS = 24

_Spans: TypeAlias = list[int]
"""The start and the end of each span in turn, in rising order."""


def pack_into_gaps(
    sizes: Sequence[int], lifetimes: Sequence[tuple[int, int]], steps: Sequence[int]
) -> tuple[list[int], int]:
    """The offsets and the arena's size. `steps` are those at which a block begins, in order."""
    lives = [range(bisect_left(steps, a), bisect_right(steps, b)) for a, b in lifetimes]
    tree = _Tree(len(steps))
    peaks = tree.peak_loads(sizes, lives)

    # Neither order is always the better: the largest blocks first, or the fullest steps first.
    by_size = sorted(range(len(sizes)), key=lambda block: -sizes[block])
    best = tree.pack(by_size, sizes, lives)
    if best[1] > max(peaks, default=0):
        by_load = sorted(by_size, key=lambda block: -peaks[block])
        best = min(best, tree.pack(by_load, sizes, lives), key=lambda packing: packing[1])
    return best


class _Tree:
    """Period 1 is all the steps, and the halves of period `n` are `2 * n` and `2 * n + 1`."""

    def __init__(self, step_count: int) -> None:
        self._first_leaf = 1 << step_count.bit_length()

    def peak_loads(self, sizes: Sequence[int], lives: Sequence[range]) -> list[int]:
        """For each block, the most bytes that are in use at once during its life."""
        changes = [0] * self._first_leaf
        for size, life in zip(sizes, lives, strict=True):
            changes[life.start] += size
            changes[life.stop] -= size
        peaks = [0] * self._first_leaf + list(accumulate(changes))
        for period in reversed(range(1, self._first_leaf)):
            peaks[period] = max(peaks[2 * period], peaks[2 * period + 1])
        return [max((peaks[part] for part in self._parts(life)), default=0) for life in lives]

    def pack(
        self, order: Iterable[int], sizes: Sequence[int], lives: Sequence[range]
    ) -> tuple[list[int], int]:
        offsets, total = [0] * len(sizes), 0
        throughout: dict[int, _Spans] = defaultdict(list)
        sometime: dict[int, _Spans] = defaultdict(list)
        # No lifetime has a part that is longer than itself, so longer periods need no record.
        levels = max(map(len, lives), default=0).bit_length()
        for block in filter(sizes.__getitem__, order):
            parts = self._parts(lives[block])
            around = self._around_the_ends(lives[block], levels)
            taken = [sometime[period] for period in parts]
            taken += [throughout[period] for period in around if period in throughout]
            start = _lowest_gap(taken, sizes[block])
            end = start + sizes[block]
            for period in parts:
                _take(throughout[period], start, end)
            for period in around.union(parts):
                _take(sometime[period], start, end)
            offsets[block], total = start, max(total, end)
        return offsets, total

    def _parts(self, life: range) -> list[int]:
        """The fewest periods that make up `life`."""
        parts, left, right = [], self._first_leaf + life.start, self._first_leaf + life.stop
        while left < right:
            if left % 2:
                parts.append(left)
            if right % 2:
                parts.append(right - 1)
            left, right = (left + 1) // 2, right // 2
        return parts

    def _around_the_ends(self, life: range, levels: int) -> set[int]:
        """The periods that hold the first or the last step, as do all that hold a part."""
        leaves = self._first_leaf + life.start, self._first_leaf + life.stop - 1
        return {leaf >> level for leaf in leaves for level in range(levels)}


def _lowest_gap(taken: Iterable[_Spans], size: int) -> int:
    offset = 0
    pairs = (pair for spans in taken for pair in zip(spans[::2], spans[1::2], strict=True))
    for start, end in sorted(pairs):
        if start - offset >= size:
            break
        offset = max(offset, end)
    return offset


def _take(spans: _Spans, start: int, end: int) -> None:
    # An odd position lies within a span, which the new one then joins.
    left, right = bisect_left(spans, start), bisect_right(spans, end)
    spans[left:right] = [start] * (left % 2 == 0) + [end] * (right % 2 == 0)
    if len(spans) > 2 * _MOST_SPANS:
        ends = range(1, len(spans) - 1, 2)
        narrowest = min(ends, key=lambda position: spans[position + 1] - spans[position])
        del spans[narrowest : narrowest + 2]
