"""What one call of the command measures, and how it takes a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median

import click

import opdock
from benchmarks.runtimes import Run
from benchmarks.subjects import Subject, subject_of
from opdock.runtime.timing import time_in_turns

_ROUNDS = 8
PAUSE_SECONDS = 0.03


@dataclass(frozen=True)
class Workload:
    models: Sequence[str]
    threads: Sequence[int]
    seconds: float
    """How long each side of a comparison runs."""

    @cached_property
    def subjects(self) -> list[Subject]:
        subjects = list(self._usable_subjects())
        if not subjects:
            raise opdock.ModelError("none of the models can be measured")
        return subjects

    def times(self, *runs: Run, threads: int = 1) -> list[list[float]]:
        """The seconds of each call. They take turns, so ratios hold on a machine that drifts."""
        pause = PAUSE_SECONDS if threads > 1 else 0
        return time_in_turns(runs, least=_ROUNDS, seconds=self.seconds, rounds=_ROUNDS, pause=pause)

    def medians(self, *runs: Run, threads: int = 1) -> list[float]:
        return list(map(median, self.times(*runs, threads=threads)))

    def _usable_subjects(self) -> Iterator[Subject]:
        for argument in self.models:
            try:
                yield subject_of(argument)
            except opdock.OpdockError as error:
                click.echo(f"left out: {error}", err=True)
