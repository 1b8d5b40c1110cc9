"""Running a decoder on the KV caches of a stream. `compiler/kv_cache.py` explains the scheme."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from opdock.backend.contract import HOST_CONTEXT
from opdock.compiler.kv_cache import POSITIONS, with_cache_stores
from opdock.formats.source import Signature
from opdock.ir import Array
from opdock.ir.sizes import GuardError
from opdock.runtime.dispatch import Dispatcher
from opdock.runtime.inputs import checked_inputs
from opdock.runtime.overwrites import Carried, run_in_place
from opdock.runtime.pattern import Pattern
from opdock.runtime.routine import Routine, Run
from opdock.runtime.state import is_worth_overwriting

_LEAST_SPARE_POSITIONS = 64


class KvCaches:
    """Those of one stream, from its second run on."""

    def __init__(self, signature: Signature, sources: Mapping[str, str]) -> None:
        """`sources` has the name of the output that each carried input comes from."""
        specs = list(enumerate(signature.inputs))
        self._specs = signature.inputs
        self._sources = [(at, sources[spec.name]) for at, spec in specs if spec.name in sources]
        self._free = [at for at, spec in specs if spec.name not in sources]
        self._free_specs = [self._specs[at] for at in self._free]
        self._usual = self._carried([spec.name for spec in signature.outputs])

    def _carried(self, outputs: Sequence[str]) -> Carried:
        return tuple((position, outputs.index(name)) for position, name in self._sources)

    def run(
        self, dispatcher: Dispatcher, given: Sequence[Any], tensors: Sequence[str] | None
    ) -> list[Any]:
        """As `LoadedModel.run`, but a carried cache comes back as a `_Stored` for the next run."""
        carried = self._usual if tensors is None else self._carried(tensors)
        for pattern, routine in dispatcher.routines:
            caching: _CachingRoutine | None = routine.adapted.get(carried)
            if caching is None:
                caching = _CachingRoutine(pattern, routine, carried)
                caching = routine.adapted.setdefault(carried, caching)
            if caching.stores:
                try:
                    results = caching.run(self._with_free_checked(given))
                except GuardError:
                    continue
                dispatcher.note_latest(caching.routine)
                return results

        arrays = _as_arrays(given, range(len(given)))
        if large := tuple(pair for pair in carried if is_worth_overwriting(arrays[pair[0]])):
            arrays = checked_inputs(self._specs, arrays)
            return run_in_place(dispatcher, arrays, large) or dispatcher.run(arrays)
        return dispatcher.run_again(arrays) or dispatcher.run(checked_inputs(self._specs, arrays))

    def _with_free_checked(self, given: Sequence[Any]) -> list[Any]:
        values = list(given)
        checked = checked_inputs(self._free_specs, [given[at] for at in self._free])
        for position, array in zip(self._free, checked, strict=True):
            values[position] = array
        return values


class _Store(NamedTuple):
    """The memory of some caches, and how many of its positions they fill."""

    memory: Array
    length: int

    def cache(self, slot: int, slots: int) -> Array:
        batch = len(self.memory) // slots
        return self.memory[slot * batch : (slot + 1) * batch, :, : self.length]

    def with_room(self, more: int) -> _Store:
        if self.memory.shape[POSITIONS] >= self.length + more:
            return self
        return _new_store([self.memory[:, :, : self.length]], more)


def _new_store(parts: Sequence[Array], more: int) -> _Store:
    batch, heads, length, channels = parts[0].shape
    # Growing by half each time keeps the copying linear in the final length.
    capacity = length + more + max(length // 2, _LEAST_SPARE_POSITIONS)
    shape = len(parts) * batch, heads, capacity, channels
    aligned = HOST_CONTEXT.allocate(math.prod(shape) * parts[0].itemsize)
    memory: Array = np.ndarray(shape, parts[0].dtype, aligned)
    for slot, part in enumerate(parts):
        memory[slot * batch : (slot + 1) * batch, :, :length] = part
    return _Store(memory, length)


class _Stored(NamedTuple):
    """What a stream carries in place of each cache's array.

    All the caches of a run share one, so the Python work of a token does not grow with the layers.
    A later run writes only beyond the positions that these fill, so a failed one changes nothing.
    """

    origin: _CachingRoutine
    stores: Sequence[_Store]

    def cache(self, position: int) -> Array:
        """The value of the input at `position`."""
        index, slot = self.origin.places[position]
        return self.stores[index].cache(slot, len(self.origin.stores[index].inputs))


def _as_arrays(values: Sequence[Any], positions: Iterable[int]) -> list[Array]:
    return [values[at].cache(at) if type(values[at]) is _Stored else values[at] for at in positions]


class _CachingRoutine:
    """Takes and gives what the graph does, but keeps the caches in stores."""

    def __init__(self, pattern: Pattern, routine: Routine, carried: Carried) -> None:
        graph = routine.graph
        changed, self.stores = with_cache_stores(graph, carried)
        self.routine = Routine(changed, routine.planning)
        targets = {
            target: (index, slot)
            for index, store in enumerate(self.stores)
            for slot, target in enumerate(store.outputs)
        }
        self.places = {source: targets[target] for source, target in carried if target in targets}
        """For each input that comes from a cache, its store and its slot there."""
        sources = {position for store in self.stores for position in store.inputs}
        self._inputs = [at for at in range(len(graph.inputs)) if at not in sources]
        self._outputs = [at for at in range(len(graph.outputs)) if at not in targets]
        self._output_count = len(graph.outputs)
        self._whole_pattern = pattern
        self._pattern = pattern.part([*self._inputs, *(store.inputs[0] for store in self.stores)])

    def run(self, values: Sequence[Any]) -> list[Any]:
        """Raises `GuardError` for values that are not this graph's."""
        stored = values[self.stores[0].inputs[0]]
        is_own = type(stored) is _Stored and stored.origin is self
        held = stored.stores if is_own else self._stores_of(values)
        given = [np.asarray(x, order="C") for x in _as_arrays(values, self._inputs)]
        firsts = [x.cache(0, len(own.inputs)) for x, own in zip(held, self.stores, strict=True)]
        sizes = self._pattern.sizes_of(given + firsts)
        for store, (memory, _) in zip(self.stores, held, strict=True):
            given.append(memory)
            sizes[store.capacity] = memory.shape[POSITIONS]
        run = Run(self.routine.planning.compiler.limits)
        results = self.routine.run(given, sizes, run)

        after = []
        for before, new in zip(held, results[len(self._outputs) :], strict=True):
            memory, past = before.with_room(new.shape[POSITIONS])
            after.append(_Store(memory, past + new.shape[POSITIONS]))
            memory[:, :, past : after[-1].length] = new
        outputs: list[Any] = [_Stored(self, after)] * self._output_count
        for position, result in zip(self._outputs, results, strict=False):
            outputs[position] = result
        return outputs

    def _stores_of(self, values: Sequence[Any]) -> list[_Store]:
        """For caches that are arrays, or that another graph has stored."""
        arrays = _as_arrays(values, range(len(values)))
        self._whole_pattern.sizes_of(arrays)
        known: dict[tuple[int, ...], _Store] = {}
        if stored := next((x for x in values if type(x) is _Stored), None):
            known = {x.inputs: y for x, y in zip(stored.origin.stores, stored.stores, strict=True)}
        return [
            known.get(store.inputs) or _new_store([arrays[at] for at in store.inputs], 0)
            for store in self.stores
        ]
