"""Streams: series of runs that each have their own state."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

from opdock.errors import ConfigError, InputError, OpdockError, unknown_name
from opdock.ir import Array, TensorSpec
from opdock.runtime.inputs import by_name
from opdock.runtime.loaded import LoadedModel
from opdock.runtime.state import State


class _Selection(NamedTuple):
    """What a run is asked for, and which of its results go where."""

    tensors: list[str] | None
    carried: list[int]
    wanted: dict[str, int]


class Stream:
    """Made by `Model.stream`. It shares the model's weights and plans, and its runs take turns."""

    def __init__(self, loaded: LoadedModel, carry: Mapping[str, str]) -> None:
        signature = self._signature = loaded.signature
        self._run: Callable[..., list[Array]] | None = loaded.caller()
        self._state = State()
        inputs = signature.caller_inputs
        self._sources = carried_from(carry, signature.caller_outputs, inputs)
        self._free = [spec for spec in inputs if spec.name not in self._sources]
        order = [*(spec.name for spec in self._free), *self._sources]
        self._order = [order.index(spec.name) for spec in inputs]
        """For each input, its place among the free ones and then the carried ones."""
        names, sources = [spec.name for spec in signature.outputs], set(self._sources.values())
        self._usual = self._selection(None, names, [x for x in names if x not in sources])
        self._carried: list[Any] = []

    def run(self, *inputs: Any, outputs: Iterable[str] | None = None) -> dict[str, Array]:
        """As `Model.run`. A carried input is given in the first run after a reset, and no other."""
        with self._state.lock.current:
            if self._run is None:
                raise OpdockError("the stream is closed")
            selection = self._usual
            if outputs is not None:
                wanted = [outputs] if isinstance(outputs, str) else list(outputs)
                names = [*self._sources.values(), *wanted]
                selection = self._selection(names, names, wanted)
            results = self._run(self._with_carried(inputs), self._state, selection.tensors)
            self._carried = [*map(results.__getitem__, selection.carried)]
            if self._carried and self._state.caches is None:
                from opdock.runtime.kv_cache import KvCaches

                self._state.caches = KvCaches(self._signature, self._sources)
        return {name: results[position] for name, position in selection.wanted.items()}

    def reset(self) -> None:
        """Put the state back to what it was at load, and forget what is carried."""
        with self._state.lock.current:
            self._state.reset()
            self._carried = []

    def close(self) -> None:
        """Release the state. The model stays open."""
        with self._state.lock.current:
            self.reset()
            self._run = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _selection(
        self, tensors: list[str] | None, names: Sequence[str], wanted: Sequence[str]
    ) -> _Selection:
        # A tensor that is both carried and asked for is there twice, so none is shared.
        first = {name: at for at, name in reversed([*enumerate(names)])}
        last = {name: at for at, name in enumerate(names)}
        carried = [first[source] for source in self._sources.values()]
        return _Selection(tensors, carried, {name: last[name] for name in wanted})

    def _with_carried(self, given: Sequence[Any]) -> Sequence[Any]:
        if not self._carried:
            return given
        free = self._free
        if len(given) == 1 and isinstance(given[0], Mapping):
            if again := [name for name in given[0] if name in self._sources]:
                raise InputError(f"the stream carries the input {again[0]!r}; reset() to give it")
            given = by_name(free, given[0])
        elif len(given) != len(free):
            expected = ", ".join(repr(spec.name) for spec in free)
            raise InputError(f"the stream takes {len(free)} input(s), not {len(given)}: {expected}")
        return [*map([*given, *self._carried].__getitem__, self._order)]


def carried_from(
    carry: Mapping[str, str], outputs: Sequence[TensorSpec], inputs: Sequence[TensorSpec]
) -> dict[str, str]:
    """For each carried input, the name of the output that it comes from."""
    is_text = isinstance(carry, Mapping) and all(type(x) is str for x in (*carry, *carry.values()))
    if not is_text:
        raise ConfigError(f"carry maps the names of outputs to those of inputs, unlike {carry!r}")
    by_input, sources = {spec.name: spec for spec in inputs}, dict[str, str]()
    for pattern, target in carry.items():
        pieces, target_pieces = pattern.split("*"), target.split("*")
        if len(pieces) != len(target_pieces):
            raise ConfigError(f"carry: {pattern!r} and {target!r} differ in their number of *")
        expression = re.compile("(.*)".join(map(re.escape, pieces)), re.DOTALL)
        matches = [(y, found) for y in outputs if (found := expression.fullmatch(y.name))]
        if not matches:
            raise ConfigError(
                f"carry: {unknown_name('output', pattern, (y.name for y in outputs))}"
            )
        for y, found in matches:
            name = "".join(map(str.__add__, target_pieces, (*found.groups(), "")))
            if name not in by_input:
                raise ConfigError(f"carry: {unknown_name('input', name, by_input)}")
            if y.dtype != by_input[name].dtype:
                raise ConfigError(f"carry: {y.name!r} is {y}, and {name!r} is {by_input[name]}")
            if sources.setdefault(name, y.name) != y.name:
                raise ConfigError(f"carry: {sources[name]!r} and {y.name!r} both lead to {name!r}")
    return sources
