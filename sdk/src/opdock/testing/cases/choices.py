"""Named choices. A case is a function of them, so lowering them shrinks it and keeps it valid."""

import random
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import numpy as np

from opdock.ir import Array

Chooser: TypeAlias = Callable[[str, int], int]
"""From a choice's name and its number of options to the position of one. The first is simplest."""

REAL_SIZE = "real size"
"""The choice between the usual small sizes, which come first, and those of real models."""

_SHARE_OF_SMALL = 0.95


@dataclass(frozen=True)
class Recipe:
    """All that decides one case."""

    seed: int
    picks: Mapping[str, int] = field(default_factory=dict)
    period: int | None = None
    """If set, each tensor's values repeat after so many, which makes it short to print."""

    def picking(self, name: str, position: int) -> "Recipe":
        return replace(self, picks={**self.picks, name: position})


def repeating(array: Array, period: int | None) -> Array:
    """`array` filled with its first few values, as `Recipe.period` asks."""
    return np.resize(array.reshape(-1)[:period], array.shape) if period and array.size else array


def simplest(name: str, count: int) -> int:
    return 0


class Dealer:
    """Deals each choice from a shuffled deck, so no option comes twice before all have come.

    Real sizes cost far more, so a dealer gives them either always or never.
    """

    def __init__(self, seed: str, *, real_sizes: bool = False) -> None:
        self._real_sizes = real_sizes
        self._random = random.Random(seed)
        self._decks: dict[tuple[str, int], list[int]] = {}

    def __call__(self, name: str, count: int) -> int:
        if name == REAL_SIZE and count > 1:
            return 1 + self._deal(name, count - 1) if self._real_sizes else 0
        return self._deal(name, count)

    def _deal(self, name: str, count: int) -> int:
        deck = self._decks.setdefault((name, count), [])
        if not deck:
            deck += self._random.sample(range(count), count)
        return deck.pop()


def mostly_simple(seed: int) -> Chooser:
    """Leaves a share of the choices at their simplest, to find what a choosy backend takes."""
    generator = random.Random(seed)
    share = generator.choice((0.9, 0.7, 0.5, 0.2))

    def choose(name: str, count: int) -> int:
        keeps_simple = generator.random() < (_SHARE_OF_SMALL if name == REAL_SIZE else share)
        return 0 if keeps_simple else generator.randrange(count)

    return choose
