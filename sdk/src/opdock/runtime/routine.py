"""A graph as the runtime holds it: its guards, and its sections with their schedules."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from opdock import ops
from opdock.compiler.guard_check import GuardCheck
from opdock.compiler.pipeline import Compiler
from opdock.compiler.schedule import Outline, Planned, Schedule
from opdock.compiler.tasks import DeclinedError
from opdock.ir import Array, Graph, Limits, Node
from opdock.ir.sizes import Evaluation, Guard, GuardError, Symbol, learn, symbols_in
from opdock.records import cached_property, dataclass
from opdock.runtime.frame import Frame
from opdock.runtime.locks import ForkSafeLock

if TYPE_CHECKING:
    from opdock.compiler.sections import Piece
    from opdock.runtime.control import ControlFlow
    from opdock.runtime.observer import Observer

Sizes = dict[Symbol, int]


@dataclass(frozen=True)
class Planning:
    """How the graphs of a model are planned."""

    compiler: Compiler
    lock: ForkSafeLock
    fuses: bool = True
    offers_control: bool = True


@dataclass(frozen=True, eq=False)
class Run:
    """What all the routines of one run share."""

    limits: Limits
    observer: Observer | None = None
    overwrite: Callable[..., Array] | None = None
    """Does an `Overwrite`, given its attributes and its inputs."""

    @cached_property
    def control(self) -> ControlFlow:
        from opdock.runtime.control import ControlFlow  # most models have no use for it

        return ControlFlow(self.limits)


class Routine:
    def __init__(self, graph: Graph, planning: Planning) -> None:
        self.graph = graph
        self.planning = planning
        self.adapted: dict[Hashable, Any] = {}
        """What streams have made of this routine, which lasts as long as it does."""
        pieces: Sequence[Piece] = [graph]
        if any(node.attrs.decides or node.of_sizes or node.attrs.subgraphs for node in graph.nodes):
            from opdock.compiler.sections import cut

            pieces = cut(graph, at_control=not planning.offers_control)
        self._pieces = [Section(x, planning) if isinstance(x, Graph) else x for x in pieces]
        self._first_guards, *self._guards_after = _guards_by_time(graph, pieces)
        self._last_reads = _last_reads(pieces)

    @property
    def sole_section(self) -> Section | None:
        first = self._pieces[0]
        return first if isinstance(first, Section) and len(self._pieces) == 1 else None

    def run(self, arrays: Sequence[Array], sizes: Sizes, run: Run) -> list[Array]:
        """Adds to `sizes` what the run tells. Raises `GuardError` if they are not this graph's."""
        self._first_guards.check(sizes)
        if section := self.sole_section:
            return section.run(arrays, sizes, run)
        from opdock.runtime.passing import do_in_passing

        tensors = {x.name: array for x, array in zip(self.graph.inputs, arrays, strict=True)}
        results: list[Array] = []
        for piece, guards, done in zip(
            self._pieces, self._guards_after, self._last_reads, strict=True
        ):
            ports = piece.graph if isinstance(piece, Section) else piece
            given = [tensors[x.name] if x.data is None else x.data for x in ports.inputs]
            results = (
                piece.run(given, sizes, run)
                if isinstance(piece, Section)
                else do_in_passing(piece, given, sizes, run.overwrite)
            )
            tensors.update(zip((y.name for y in ports.outputs), results, strict=True))
            for name in done:
                del tensors[name]
            guards.check(sizes)
        return results

    def free_arenas(self) -> None:
        for piece in self._pieces:
            if isinstance(piece, Section):
                piece.idle_frames.clear()

    def plan_ahead(self, sizes: Sizes) -> None:
        """Make the schedules that need no value. Raises `GuardError` as `run` does."""
        self._first_guards.check(sizes)
        for piece in self._pieces:
            if not isinstance(piece, Section):
                return
            piece.planned_for(sizes)
            if any(node.attrs.decides for node in piece.graph.nodes):
                return

    def latest(self) -> Iterator[Planned | Node[Any]]:
        """What ran last, in order, and each node past which no run has gone."""
        previous: Node[Any] | None = None
        for piece in self._pieces:
            if not isinstance(piece, Section):
                previous = piece
            elif piece.latest is None:
                yield previous or piece.graph.nodes[0]
                return
            else:
                yield from piece.latest_with_inner()
                previous = piece.graph.nodes[-1] if piece.graph.nodes else previous


class Section:
    """A stretch of a graph whose sizes are all known when it starts."""

    def __init__(self, graph: Graph, planning: Planning) -> None:
        self.graph = graph
        self.latest: Planned | None = None
        self.idle_frames: list[Frame] = []
        self._planning = planning
        self._controls = [node for node in graph.nodes if node.attrs.subgraphs]
        self._symbols: list[Symbol] | None = None
        self._outlines: list[Outline] = []
        self._planned: OrderedDict[tuple[int, ...], Planned] = OrderedDict()
        self._inner: dict[Graph, Routine] = {}

    def run(self, arrays: Sequence[Array], sizes: Sizes, run: Run) -> list[Array]:
        planned = self.planned_for(sizes)
        call, planned.first_call = planned.first_call, None
        if call and run.observer is None:
            frame = self._idle_frame()
            results = frame.run_unscheduled(call, arrays)
            self.idle_frames.append(frame)
            return results
        if run.observer is None or self._controls:
            return self._run(planned.schedule, sizes, run, arrays)
        return run.observer.section(
            planned, arrays, partial(self._run, planned.schedule, sizes, run)
        )

    def planned_for(self, sizes: Sizes) -> Planned:
        if self._symbols is None:
            used = symbols_in(*[x.shape for x in self.graph.inputs])  # most often these are all
            self._symbols = list(
                sizes if used >= sizes.keys() else self.graph.symbols() & sizes.keys()
            )
        own = {symbol: sizes[symbol] for symbol in self._symbols}
        latest = self.latest
        if latest is not None and latest.sizes == own:
            return latest
        key, limits = tuple(own.values()), self._planning.compiler.limits
        with self._planning.lock.current:
            planned = self._planned.pop(key, None) or self._plan(own)
            self.latest = self._planned[key] = planned
            if len(self._planned) > limits.cached_plans:
                self._planned.popitem(last=False)
        return planned

    def latest_with_inner(self) -> Iterator[Planned | Node[Any]]:
        assert self.latest is not None
        yield self.latest
        for task in self.latest.schedule.tasks:
            if task.is_in_core:
                node = task.placed[0].node
                visited = [
                    self._inner[graph] for graph in node.attrs.subgraphs if graph in self._inner
                ]
                for routine in visited:
                    yield from routine.latest()
                if not visited:
                    yield node

    def _plan(self, sizes: Sizes) -> Planned:
        planning, compiler = self._planning, self._planning.compiler
        evaluation = Evaluation(sizes)
        for outline in self._outlines:
            if call := outline.sole_call(evaluation):
                later = partial(_schedule_of_sole_task, outline, sizes, planning.lock)
                return Planned(self.graph, sizes, later, call)
            with suppress(DeclinedError):
                if schedule := outline.at(evaluation):
                    return Planned.scheduled(self.graph, sizes, schedule)
        outline, schedule = compiler.outline(
            self.graph, sizes, fuse=planning.fuses, offers_control=planning.offers_control
        )
        self._outlines = [outline, *self._outlines[: compiler.limits.cached_plans - 1]]
        return Planned.scheduled(self.graph, sizes, schedule)

    def _idle_frame(self) -> Frame:
        try:
            return self.idle_frames.pop()
        except IndexError:
            return Frame()

    def _run(
        self, schedule: Schedule, sizes: Sizes, run: Run, arrays: Sequence[Array]
    ) -> list[Array]:
        frame = self._idle_frame()
        if frame.schedule is not schedule:
            frame.bind(schedule)
        run_control = partial(self._run_control, sizes, run) if self._controls else None
        results = frame.run(arrays, run.observer, run_control)
        self.idle_frames.append(frame)
        if self._controls and self._controls[0].attrs.decides:
            for y, array in zip(self.graph.outputs, results, strict=True):
                learn(sizes, y.shape, array.shape)
        return results

    def _run_control(
        self, sizes: Sizes, run: Run, node: Node[Any], arguments: Sequence[Array]
    ) -> list[Array]:
        def call(graph: Graph, arrays: Sequence[Array], inside: Sizes) -> list[Array]:
            if graph not in self._inner:
                # A loop that a backend ran inside this one would count its turns apart.
                offers_control = self._planning.offers_control and isinstance(node.attrs, ops.If)
                planning = replace(self._planning, offers_control=offers_control)
                self._inner.setdefault(graph, Routine(graph, planning))
            return self._inner[graph].run(arrays, inside, run)

        return run.control.run(node, arguments, sizes, call)


def _schedule_of_sole_task(outline: Outline, sizes: Sizes, lock: ForkSafeLock) -> Schedule:
    with lock.current:
        return outline.at_checked_sizes(Evaluation(sizes))


class _Guards(GuardCheck):
    def check(self, sizes: Sizes) -> None:
        if not self.passes(sizes):
            raise GuardError


def _guards_by_time(graph: Graph, pieces: Sequence[Piece]) -> list[_Guards]:
    """Those to check at the start, and after each piece: each once its symbols have values."""
    defined_at: dict[Symbol, int] = {}
    for time, piece in enumerate(pieces, start=1):
        for node in piece.nodes[:1] if isinstance(piece, Graph) else [piece]:
            defined_at |= dict.fromkeys(getattr(node.attrs, "defines", ()), time)
    due: list[list[Guard]] = [[] for _ in range(len(pieces) + 1)]
    for guard in graph.guards:
        due[max(defined_at.get(symbol, 0) for symbol in guard.expression.symbols)].append(guard)
    return list(map(_Guards, due))


def _last_reads(pieces: Sequence[Piece]) -> list[set[str]]:
    later: set[str] = set()
    by_piece = []
    for piece in reversed(pieces):
        by_piece.append({x.name for x in piece.inputs if x.data is None} - later)
        later |= by_piece[-1]
    return by_piece[::-1]
