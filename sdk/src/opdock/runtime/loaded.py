"""One signature of a loaded model, as opdock's own tools see it. `Model` is its public face."""

from __future__ import annotations

import copy
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from opdock.backend.registry import Registry
from opdock.compiler.backends import why_unusable
from opdock.compiler.pipeline import Compiler
from opdock.compiler.place import UnplacedError
from opdock.compiler.step import Step
from opdock.errors import InputError, ModelError, OpdockError, located, unknown_name
from opdock.formats.detect import read_model
from opdock.formats.file import ModelFile
from opdock.formats.source import Signature, SourceGraph, SourceModel
from opdock.garbage import rare_collections
from opdock.ir import Array, Shape, TensorSpec
from opdock.log import log
from opdock.mapped import release_contents
from opdock.runtime.default_shapes import default_shapes, is_open, stated_shapes
from opdock.runtime.dispatch import Dispatcher
from opdock.runtime.inputs import checked_inputs
from opdock.runtime.locks import ForkSafeLock
from opdock.runtime.routine import Planning, Routine
from opdock.runtime.state import State, is_worth_overwriting
from opdock.settings import Settings

if TYPE_CHECKING:
    from opdock.runtime.observer import Observer
    from opdock.runtime.plan import Plan


class LoadedModel:
    """The signatures of one file share its compiler, its plans and its state."""

    def __init__(self, file: ModelFile, source: SourceModel, settings: Settings) -> None:
        registry = Registry()
        if source.package_settings is not None and not settings.is_final:
            obstacle = cache(partial(why_unusable, settings, registry))
            settings = settings.over_package(source.package_settings(obstacle))
        self.file = file
        self.source = source
        self.settings = settings
        self.signature = source.main
        self.signature_name: str | None = None
        self.compiler = Compiler(source, settings, registry, source.blobs)
        self.state = State()
        self._planning = Planning(self.compiler, ForkSafeLock())
        self._dispatchers: dict[Signature, Dispatcher] = {}
        self._special_dispatchers: OrderedDict[Hashable, Dispatcher] = OrderedDict()

    @classmethod
    def open(cls, file: ModelFile, settings: Settings, signature: str | None = None) -> Self:
        with rare_collections(), naming(file):
            loaded = cls(file, read_model(file, settings.limits), settings)
            release_contents(loaded.source.contents)
        loaded.planned()
        backends = ", ".join(loaded.compiler.backends.by_id)
        threads = loaded.settings.thread_count
        log(__name__, "info", "loaded %r on %s, %d thread(s)", file.name, backends, threads)
        return loaded if signature is None else loaded.with_signature(signature).planned()

    def with_signature(self, name: str | None) -> Self:
        other = copy.copy(self)
        other.signature, other.signature_name = self.source.signature(name), name
        return other

    def with_settings(self, settings: Settings) -> Self:
        """The same signature on a compiler of its own, without reading the file again."""
        other = type(self)(self.file, self.source, settings)
        return other.with_signature(self.signature_name).planned()

    def planned(self) -> Self:
        """Plan what can be planned, so that one error lists all that no backend takes."""
        problems = {}
        shapes = stated_shapes(self.signature)
        with naming(self.file):
            try:
                if shapes is not None and self._dispatcher().latest is None:
                    self._plan_for(shapes)
            except UnplacedError as error:
                problems = dict(error.problems)
            except ModelError:
                # Converters write 1 for an open size, which the first window may not fit in.
                if not any(map(is_open, self.signature.inputs)):
                    raise
            plugins = [backend.plugin for backend in self.compiler.backends.by_id.values()]
            for op, reason in self.source.foreign_ops.items():
                if not any(plugin.has_kernel(op) for plugin in plugins):
                    problems.setdefault(op, [reason])
            if problems:
                raise UnplacedError(problems)
        return self

    def run(
        self,
        given: Sequence[Any],
        state: State | None = None,
        tensors: Sequence[str] | None = None,
        observer: Observer | None = None,
        *,
        is_checked: bool = False,
    ) -> list[Array]:
        """Give the outputs, or the named `tensors`. `state` is the model's own by default.

        With `is_checked`, the caller answers for the arrays, whose shapes may then be any.
        """
        signature = self.signature
        is_plain = tensors is None and observer is None
        dispatcher = self._dispatchers.get(signature) if is_plain else None
        dispatcher = dispatcher or self._dispatcher(tensors, observer)
        try:
            if not signature.state:
                if state and state.caches:
                    return state.caches.run(dispatcher, given, tensors)
                if observer is None and (results := dispatcher.run_again(given)):
                    return results
                arrays = given if is_checked else checked_inputs(signature.inputs, given)
                return dispatcher.run(arrays, observer)
            state = state or self.state
            with state.lock.current:
                variables = state.variables or self._start(state)
                is_short = observer is None and not state.large_variables
                if not (is_short and (results := dispatcher.run_again((*given, *variables)))):
                    arrays = given if is_checked else checked_inputs(signature.inputs, given)
                    results = _run_on(dispatcher, arrays, state, observer)
                first = len(results) - len(variables)
                state.variables = results[first:]
            return results[:first]
        except (MemoryError, ModelError) as error:
            raise _named(self.file, error) from error.__cause__

    def caller(self) -> Callable[..., list[Array]]:
        """`run` on the caller's own values, which may be strings and maps."""
        if self.signature.edges is None:
            return self.run
        from opdock.runtime.edges import Host

        return partial(Host(self.signature, self.signature.edges).run, self.file.name, self.run)

    def variables(self) -> list[Array]:
        """The model's own, as the next run of this signature starts from them."""
        with self.state.lock.current:
            return list(self.state.variables or self._start(self.state))

    def _start(self, state: State) -> list[Array]:
        state.variables = first = self.first_values()
        state.large_variables = [at for at, x in enumerate(first) if is_worth_overwriting(x)]
        return first

    def first_values(self) -> list[Array]:
        """Each variable as it is at load."""
        initial = self.source.initial_state
        return [] if initial is None else self._dispatcher_of(initial).run([])

    def default_shapes(self, specs: Sequence[TensorSpec]) -> list[Shape]:
        """A shape for each of `specs`, which are the inputs, perhaps with fewer sizes open."""
        return default_shapes(self.signature, specs, self.source.layout)

    def plan_for(
        self, shapes: Iterable[Shape], tensors: Sequence[str] | None = None
    ) -> list[Shape | None]:
        """Plan for inputs of these shapes without running, and make that the latest plan.

        Gives the shapes of the outputs, or of the named `tensors`, as far as they need no run.
        """
        with naming(self.file):
            return self._plan_for(shapes, tensors)

    def latest_plan(self) -> Plan:
        from opdock.runtime.plan import Plan

        routine = self._latest_routine()
        return Plan.of(routine.latest(), self._dispatcher().pending, self.compiler)

    def latest_steps(self) -> list[Step]:
        from opdock.runtime.plan import latest_steps

        return latest_steps(self._latest_routine().latest())

    def _latest_routine(self) -> Routine:
        dispatcher = self._dispatcher()
        if dispatcher.latest is None:
            # The file's own example, if it has one, failed at load.
            signature = replace(self.signature, example_shapes=None)
            self.plan_for(default_shapes(signature, signature.inputs, self.source.layout))
        assert dispatcher.latest is not None
        return dispatcher.latest

    def close(self) -> None:
        with self._planning.lock.current:
            self._dispatchers.clear()
            self._special_dispatchers.clear()
            self.state.variables = []
            self.compiler.backends.close()

    def require_open(self) -> None:
        if not self.compiler.backends.close.alive:
            raise OpdockError("the model is closed")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _plan_for(
        self, shapes: Iterable[Shape], tensors: Sequence[str] | None = None
    ) -> list[Shape | None]:
        arrays = [_placeholder(*pair) for pair in zip(self.signature.inputs, shapes, strict=True)]
        return self._dispatcher(tensors).plan_for(arrays + self.variables())

    def _dispatcher(
        self, tensors: Sequence[str] | None = None, observer: Observer | None = None
    ) -> Dispatcher:
        signature, planning = self.signature, self._planning
        if tensors is None and observer is None:
            return self._dispatcher_of(signature)
        if observer is not None:
            planning = replace(planning, fuses=observer.fuses, offers_control=False)
        key = (signature, None if tensors is None else tuple(tensors), planning)
        with planning.lock.current:
            self.require_open()
            if key not in self._special_dispatchers:
                graph = signature.graph if tensors is None else _exposing(signature, tensors)
                self._special_dispatchers[key] = Dispatcher(graph, signature, planning)
                if len(self._special_dispatchers) > self.settings.limits.cached_plans:
                    self._special_dispatchers.popitem(last=False)
            self._special_dispatchers.move_to_end(key)
            return self._special_dispatchers[key]

    def _dispatcher_of(self, signature: Signature) -> Dispatcher:
        with self._planning.lock.current:
            self.require_open()
            if signature not in self._dispatchers:
                self._dispatchers[signature] = Dispatcher(
                    signature.graph, signature, self._planning
                )
            return self._dispatchers[signature]


def _run_on(
    dispatcher: Dispatcher, inputs: Sequence[Array], state: State, observer: Observer | None
) -> list[Array]:
    """The variables come last, among the inputs and among the outputs."""
    arrays = [*inputs, *state.variables]
    if state.large_variables and state.may_overwrite and observer is None:
        from opdock.runtime.overwrites import run_in_place

        first = dispatcher.output_count - len(state.variables)
        large = tuple((len(inputs) + at, first + at) for at in state.large_variables)
        if results := run_in_place(dispatcher, arrays, large):
            return results
    return dispatcher.run(arrays, observer)


def _named(file: ModelFile, error: MemoryError | ModelError) -> ModelError:
    """`error` as the user sees it: with the file's name in front."""
    if isinstance(error, MemoryError):
        error = ModelError(f"the machine is out of memory. {error}".rstrip())
    return located(file.name, error)


@contextmanager
def naming(file: ModelFile) -> Iterator[None]:
    try:
        yield
    except (MemoryError, ModelError) as error:
        raise _named(file, error) from error.__cause__


def _placeholder(spec: TensorSpec, shape: Shape) -> Array:
    """An array that has a shape and takes no memory."""
    try:
        return np.broadcast_to(np.zeros((), spec.dtype), shape)
    except ValueError as error:
        raise ModelError(f"the input {spec.name!r} cannot have the shape {list(shape)}") from error


def _exposing(signature: Signature, names: Sequence[str]) -> SourceGraph:
    """The signature's graph with other outputs. The variables still follow them."""
    graph = signature.graph
    written = (name for node in graph.nodes for name in node.outputs if name is not None)
    tensors = {name: name for name in (*graph.inputs, *graph.constants, *written)}
    tensors |= {
        spec.name: name for spec, name in zip(signature.outputs, graph.outputs, strict=False)
    }
    for name in names:
        if name not in tensors:
            raise InputError(unknown_name("tensor", name, tensors))
    variables = graph.outputs[len(signature.outputs) :]
    return replace(graph, outputs=(*(tensors[name] for name in names), *variables))
