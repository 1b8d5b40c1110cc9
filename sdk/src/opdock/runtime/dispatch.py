"""Finding the graph that serves a call, and the way back to the file's when none does."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from opdock.compiler.lower import Lowered
from opdock.formats.source import Signature, SourceGraph
from opdock.ir import Array, Graph, Operand, Shape
from opdock.ir.sizes import Evaluation, Symbol, size_of, symbol_of
from opdock.ops.control import GuardError
from opdock.runtime.control import ControlFlow
from opdock.runtime.frame import Frame
from opdock.runtime.observer import Observer
from opdock.runtime.routine import Planning, Routine, Run, Sizes


class Dispatcher:
    """Holds the routines that one source graph has become, the most recently used first."""

    def __init__(self, source: SourceGraph, signature: Signature, planning: Planning) -> None:
        self.latest: Routine | None = None
        self.pending: str | None = None
        """Where `latest` stops short, if it was made with no values to go by."""
        self._source = source
        self._signature = signature
        self._planning = planning
        self._limits = planning.compiler.limits
        self._routines: tuple[tuple[_Pattern, Routine], ...] = ()
        self._open_axes = _declared_open(signature)
        self._short_way: list[Frame] = []

    @property
    def routines(self) -> "Sequence[tuple[_Pattern, Routine]]":
        return self._routines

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
        results = self._run_first_fitting([entry], arrays, observer)
        # A run that draws random numbers need not repeat the one that its graph was made for.
        return lowered.example_outputs() if results is None else results

    def plan_for(self, arrays: Sequence[Array]) -> list[Shape | None]:
        """Plan for arrays like these as far as that needs no value, and make that the latest.

        Gives each output's shape, where that needs no value either.
        """
        with self._planning.lock.current:
            for pattern, routine in self._routines:
                with suppress(GuardError):
                    routine.plan_ahead(pattern.sizes_of(arrays))
                    self.latest, self.pending, self._short_way = routine, None, []
                    return _shapes(routine.graph, pattern.sizes_of(arrays))
            lowered, (pattern, routine) = self._lower(arrays, has_values=False)
            routine.plan_ahead(pattern.sizes_of(arrays))
            self.latest, self.pending, self._short_way = routine, lowered.pending, []
            if lowered.pending:
                return [None] * len(self._source.outputs)
            return _shapes(routine.graph, pattern.sizes_of(arrays))

    def _run_first_fitting(
        self,
        entries: "Sequence[tuple[_Pattern, Routine]]",
        arrays: Sequence[Array],
        observer: Observer | None,
    ) -> list[Array] | None:
        for entry in entries:
            pattern, routine = entry
            try:
                run = Run(ControlFlow(self._limits), observer)
                results = routine.run(arrays, pattern.sizes_of(arrays), run)
            except GuardError:
                continue
            if routine is not self.latest:
                self._keep(entry)
            section = routine.sole_section
            self._short_way = section.idle_frames if section else []
            return results
        return None

    def _keep(self, entry: "tuple[_Pattern, Routine]") -> None:
        with self._planning.lock.current:
            others = [other for other in self._routines if other is not entry]
            self._routines = (entry, *others[: self._limits.cached_plans - 1])
            self.latest, self.pending = entry[1], None

    def _lower(
        self, arrays: Sequence[Array], *, has_values: bool
    ) -> "tuple[Lowered, tuple[_Pattern, Routine]]":
        inputs, sizes = self._open_inputs(arrays)
        planning, examples = self._planning, dict[Graph, Routine]()

        def run_example(graph: Graph, given: Sequence[Array], known: Sizes) -> list[Array]:
            # Held meanwhile, so that the real routine finds the weights that these have packed.
            examples[graph] = Routine(graph, replace(planning, fuses=True, offers_control=True))
            return examples[graph].run(given, known, Run(ControlFlow(self._limits)))

        with np.errstate(all="ignore"):  # constants may overflow, as any result may
            values = arrays if has_values else None
            lowered = planning.compiler.lower(self._source, inputs, sizes, values, run_example)
        entry = _Pattern(inputs), Routine(lowered.graph, planning)
        if lowered.pending is None:
            self._routines = (entry, *self._routines[: self._limits.cached_plans - 1])
        return lowered, entry

    def _open_inputs(self, arrays: Sequence[Array]) -> tuple[list[Operand], Sizes]:
        """A size is open if the file says so, or once it has had two values."""
        for pattern, _ in self._routines[:1]:
            self._open_axes |= pattern.differing_axes(arrays)
        specs, names = self._signature.inputs, self._signature.size_names
        symbols: dict[tuple[str, int], Symbol] = {}
        inputs = []
        for position, (name, array) in enumerate(zip(self._source.inputs, arrays, strict=True)):
            shape = list(array.shape)
            has_open_rank = position < len(specs) and specs[position].shape is None
            for axis, size in enumerate(array.shape):
                if has_open_rank or (position, axis) in self._open_axes:
                    label = names.get((position, axis), f"{name}.{axis}")
                    shape[axis] = size_of(symbols.setdefault((label, size), Symbol(label)))
            quantization = self._source.quantization.get(name)
            inputs.append(Operand(name, tuple(shape), array.dtype, quantization))
        return inputs, {symbol: size for (_, size), symbol in symbols.items()}


def _shapes(graph: Graph, sizes: Sizes) -> list[Shape | None]:
    evaluation = Evaluation(sizes)
    outputs = (y.at(evaluation) for y in graph.outputs)
    return [None if y.is_open else y.shape for y in outputs]


def _declared_open(signature: Signature) -> set[tuple[int, int]]:
    return {
        (position, axis)
        for position, spec in enumerate(signature.inputs)
        for axis, size in enumerate(spec.shape or ())
        if size is None
    }


class _Pattern:
    """The inputs that a graph was made for: their types, their fixed sizes and their symbols."""

    def __init__(self, inputs: Sequence[Operand]) -> None:
        self._types = [(x.dtype, x.rank) for x in inputs]
        self._places = [(at, axis) for at, x in enumerate(inputs) for axis in range(x.rank)]
        self._sizes = [symbol_of(size) or size for x in inputs for size in x.shape]
        self._first_places = {
            size: self._sizes.index(size) for size in self._sizes if isinstance(size, Symbol)
        }

    def sizes_of(self, arrays: Sequence[Array]) -> Sizes:
        """The symbols' values. Raises `GuardError` for arrays that do not fit."""
        if [(array.dtype, array.ndim) for array in arrays] != self._types:
            raise GuardError
        actual = [size for array in arrays for size in array.shape]
        sizes = {symbol: actual[place] for symbol, place in self._first_places.items()}
        if [*map(sizes.get, self._sizes, self._sizes)] != actual:  # type: ignore[arg-type]
            raise GuardError
        return sizes

    def differing_axes(self, arrays: Sequence[Array]) -> set[tuple[int, int]]:
        return {
            (at, axis)
            for (at, axis), size in zip(self._places, self._sizes, strict=True)
            if arrays[at].ndim == self._types[at][1] and arrays[at].shape[axis] != size
        }
