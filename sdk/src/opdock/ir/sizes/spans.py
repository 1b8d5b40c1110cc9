"""Ranges whose ends may be open sizes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, cast

from opdock.ir.sizes.size import Size, greatest, is_positive, least, same


class Span:
    """`count` indices, `step` apart from `start` on. Used as a sequence, it fixes its sizes."""

    __slots__ = ("count", "start", "step")

    def __init__(self, start: int, count: int, step: int) -> None:
        self.start, self.count, self.step = start, count, step

    @property
    def stop(self) -> int:
        return self.start + self.count * self.step

    def _fixed(self) -> range:
        return range(self.start, self.stop, self.step)

    def __len__(self) -> int:
        return int(self.count)

    def __bool__(self) -> bool:
        return bool(self.count)

    def __getitem__(self, index: Any) -> Any:
        return self._fixed()[index]

    def __iter__(self) -> Iterator[int]:
        return iter(self._fixed())

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, range | Span) or self.count != length(cast(range, other)):
            return False
        return (self.start, self.step) == (other.start, other.step) or self._fixed() == other[:]

    def __hash__(self) -> int:
        return hash(self._fixed())

    def __repr__(self) -> str:
        return f"range({self.start}, {self.stop}, {self.step})"


def span(start: int, count: int, step: int = 1) -> range:
    """The range of `count` indices. A fixed one has the one form that kernels see."""
    step = int(step)
    if isinstance(start, Size) or isinstance(count, Size):
        return cast(range, Span(start, count, step))
    if count <= 1:
        return range(start, start + 1) if count == 1 else range(0)
    return range(start, start + (count - 1) * step + (1 if step > 0 else -1), step)


def length(taken: range) -> int:
    """`len`, with no guard."""
    if isinstance(taken, Span):
        return taken.count
    return max(-((taken.start - taken.stop) // taken.step), 0)


def is_whole(taken: range, size: int) -> bool:
    """Whether a range is known to be all of an axis, in order, at every shape."""
    is_in_order = same(size, 0) or (same(taken.start, 0) and (taken.step == 1 or same(size, 1)))
    return is_in_order and same(length(taken), size)


def sliced(size: int, start: int | None = None, stop: int | None = None, step: int = 1) -> range:
    """`range(size)[start:stop:step]`, with no guard but on the step."""
    step = int(step)
    first, last = (0, size) if step > 0 else (-1, size - 1)

    def position(index: int | None, default: int) -> int:
        if index is None:
            return default
        return least(greatest(index + size * is_positive(-index), first), last)

    begin = position(start, first if step > 0 else last)
    end = position(stop, last if step > 0 else first)
    return span(begin, greatest(-((begin - end) // step), 0), step)
