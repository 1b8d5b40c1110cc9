"""Finding the graph that serves a call, and the way back to the file's when none does."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from opdock.compiler.lower import Example, Lowered
from opdock.formats.source import Signature, SourceGraph
from opdock.ir import Array, Graph, Shape
from opdock.ir.sizes import Evaluation, GuardError
from opdock.runtime.frame import Frame
from opdock.runtime.pattern import Pattern, declared_open
from opdock.runtime.routine import Planning, Routine, Run, Sizes

if TYPE_CHECKING:
    from opdock.formats.example_run import RunGraph
    from opdock.runtime.observer import Observer

Entry = tuple[Pattern, Routine]


class Dispatcher:
    """Holds the routines that one source graph has become, the most recently used first."""

    def __init__(self, source: SourceGraph, signature: Signature, planning: Planning) -> None:
        self.latest: Routine | None = None
        self.pending: str | None = None
        """Where `latest` stops short, if it was made with no values to go by."""
        self.output_count = len(source.outputs)
        self._source = source
        self._signature = signature
        self._planning = planning
        self._limits = planning.compiler.limits
        self._routines: tuple[Entry, ...] = ()
        self._open_axes = declared_open(signature)
        self._short_way: list[Frame] = []

    @property
    def routines(self) -> Sequence[Entry]:
        return self._routines

    def note_latest(self, routine: Routine, pending: str | None = None) -> None:
        """For a routine that has been planned or run some other way than by `run`."""
        self.latest, self.pending, self._short_way = routine, pending, []

    def run_again(self, given: Sequence[Any]) -> list[Array] | None:
        """The results, if the latest run's frame can take these arguments just as they are."""
        frames = self._short_way
        try:
            frame = frames.pop()
        except IndexError:
            return None
        try:
            results = frame.run_again(given)
        except Exception as error:
            raise frame.failure(error) from error
        frames.append(frame)
        return results

    def run(self, arrays: Sequence[Array], observer: Observer | None = None) -> list[Array]:
        if observer is None and (results := self.run_again(arrays)):
            return results
        tried = self._routines
        results = self._run_first_fitting(tried, arrays, observer)
        if results is not None:
            return results
        with self._planning.lock.current:
            newer = [entry for entry in self._routines if entry not in tried]  # another thread's
            results = self._run_first_fitting(newer, arrays, observer)
            if results is not None:
                return results
            lowered, entry = self._lower(arrays, has_values=True)
        has_forgotten = lowered.forget_values()  # which would add to this run's peak
        results = self._run_first_fitting([entry], arrays, observer)
        if results is not None:
            return results
        # A run need not repeat the one that its graph was made for: it may draw random numbers,
        # or fuse other nodes and round otherwise.
        if has_forgotten:
            with self._planning.lock.current:
                lowered, _ = self._lower(arrays, has_values=True)
        return lowered.example_outputs()

    def plan_for(self, arrays: Sequence[Array]) -> list[Shape | None]:
        """Plan for arrays like these as far as that needs no value, and make that the latest.

        Gives each output's shape, where that needs no value either.
        """
        with self._planning.lock.current:
            for pattern, routine in self._routines:
                with suppress(GuardError):
                    routine.plan_ahead(pattern.sizes_of(arrays))
                    self.note_latest(routine)
                    return _shapes(routine.graph, pattern.sizes_of(arrays))
            lowered, (pattern, routine) = self._lower(arrays, has_values=False)
            routine.plan_ahead(pattern.sizes_of(arrays))
            self.note_latest(routine, lowered.pending)
            if lowered.pending:
                return [None] * self.output_count
            return _shapes(routine.graph, pattern.sizes_of(arrays))

    def _run_first_fitting(
        self,
        entries: Sequence[Entry],
        arrays: Sequence[Array],
        observer: Observer | None,
    ) -> list[Array] | None:
        for entry in entries:
            pattern, routine = entry
            try:
                run = Run(self._limits, observer)
                results = routine.run(arrays, pattern.sizes_of(arrays), run)
            except GuardError:
                continue
            if routine is not self.latest:
                self._keep(entry)
            section = routine.sole_section
            self._short_way = section.idle_frames if section else []
            return results
        return None

    def _keep(self, entry: Entry) -> None:
        with self._planning.lock.current:
            others = [other for other in self._routines if other is not entry]
            self._routines = (entry, *others[: self._limits.cached_plans - 1])
            self.latest, self.pending = entry[1], None

    def _lower(self, arrays: Sequence[Array], *, has_values: bool) -> tuple[Lowered, Entry]:
        # A size is open if the file says so, or once it has had two values.
        for earlier, _ in self._routines[:1]:
            self._open_axes |= earlier.differing_axes(arrays)
        pattern = Pattern(self._source, self._signature, arrays, self._open_axes)
        lowered = self._planning.compiler.lower(
            self._source,
            pattern.inputs,
            pattern.sizes_of(arrays),
            Example(arrays, example_runner(self._planning)) if has_values else None,
        )
        entry = pattern, Routine(lowered.graph, self._planning)
        if lowered.pending is None:
            self._routines = (entry, *self._routines[: self._limits.cached_plans - 1])
        return lowered, entry


def _shapes(graph: Graph, sizes: Sizes) -> list[Shape | None]:
    evaluation = Evaluation(sizes)
    outputs = (y.at(evaluation) for y in graph.outputs)
    return [None if y.is_open else y.shape for y in outputs]


def example_runner(planning: Planning) -> RunGraph:
    """While it lasts, the real routine finds the weights that its routines have packed."""
    planning, routines = replace(planning, fuses=True, offers_control=True), list[Routine]()

    def run(graph: Graph, given: Sequence[Array], sizes: Sizes) -> list[Array]:
        routines.append(Routine(graph, planning))
        results = routines[-1].run(given, sizes, Run(planning.compiler.limits))
        routines[-1].free_arenas()
        return results

    return run
