"""Timing calls, alone or against each other."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence


def time_calls(call: Callable[[], object], *, least: int, seconds: float = 0) -> list[float]:
    """The seconds that each call took: `least` calls, and more until `seconds` have passed."""
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while True:
        start = time.perf_counter()
        call()
        end = time.perf_counter()
        times.append(end - start)
        if len(times) >= least and end >= deadline:
            return times


def time_in_turns(
    calls: Sequence[Callable[[], object]],
    *,
    least: int,
    seconds: float,
    rounds: int = 5,
    pause: float = 0.02,
) -> list[list[float]]:
    """Time each in alternating blocks, so that a machine that drifts moves them all alike.

    The `pause` before a block lets the threads of the one before stop spinning.
    """
    times: list[list[float]] = [[] for _ in calls]
    rounds = min(least, rounds) if len(calls) > 1 else 1
    for round_index in range(rounds):
        count = len(range(round_index, least, rounds))
        for call, own in zip(calls, times, strict=True):
            if rounds > 1:
                time.sleep(pause)
            own += time_calls(call, least=count, seconds=seconds / rounds)
    return times
