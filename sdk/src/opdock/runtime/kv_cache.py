"""Running a decoder on the KV caches of a stream. `compiler/kv_cache.py` explains the scheme."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np

from opdock.backend.contract import HOST_CONTEXT
from opdock.compiler.kv_cache import POSITIONS, CacheStore, with_cache_stores
from opdock.formats.source import Signature
from opdock.ir import Array
from opdock.ops.control import GuardError
from opdock.runtime.control import ControlFlow
from opdock.runtime.dispatch import Dispatcher
from opdock.runtime.inputs import checked_inputs
from opdock.runtime.overwrites import Carried, run_in_place
from opdock.runtime.routine import Routine, Run, Sizes
from opdock.runtime.state import LEAST_OVERWRITTEN_BYTES

Stores: TypeAlias = dict[tuple[int, ...], Array]
"""A stream's memory for its caches, by the positions of the inputs that are views of it."""

_LEAST_SPARE_POSITIONS = 64


class KvCaches:
    """Those of one stream, from its second run on."""

    def __init__(self, signature: Signature, sources: Mapping[str, str]) -> None:
        """`sources` has the name of the output that each carried input comes from."""
        specs = list(enumerate(signature.inputs))
        self._specs = signature.inputs
        self._sources = [(at, sources[spec.name]) for at, spec in specs if spec.name in sources]
        self._free = {at: spec for at, spec in specs if spec.name not in sources}
        self._usual = self._carried([spec.name for spec in signature.outputs])
        self._stores: Stores = {}

    def _carried(self, outputs: Sequence[str]) -> Carried:
        return tuple((position, outputs.index(name)) for position, name in self._sources)

    def run(
        self, dispatcher: Dispatcher, given: Sequence[Any], tensors: Sequence[str] | None
    ) -> list[Array] | None:
        """As `LoadedModel.run`, or `None` if no graph that has a cache serves these inputs."""
        carried = self._usual if tensors is None else self._carried(tensors)
        held, self._stores = self._stores, {}
        for pattern, routine in dispatcher.routines:
            caching: _CachingRoutine | None = routine.adapted.get(carried)
            if caching is None:
                caching = routine.adapted.setdefault(carried, _CachingRoutine(routine, carried))
            if not caching.stores:
                continue
            arrays = list(given)
            checked = checked_inputs([*self._free.values()], [given[at] for at in self._free])
            for position, array in zip(self._free, checked, strict=True):
                arrays[position] = array
            with suppress(GuardError):
                results, self._stores = caching.run(arrays, held, pattern.sizes_of(arrays))
                return results
        if all(given[position].nbytes < LEAST_OVERWRITTEN_BYTES for position, _ in carried):
            return None
        return run_in_place(dispatcher, checked_inputs(self._specs, given), carried)


class _CachingRoutine:
    """Takes and gives what the graph does, but the caches are views of the stream's stores."""

    def __init__(self, routine: Routine, carried: Carried) -> None:
        graph, planning = routine.graph, routine.planning
        changed, self.stores = with_cache_stores(graph, carried)
        self._routine = Routine(changed, planning)
        sources = {position for store in self.stores for position in store.inputs}
        targets = {position for store in self.stores for position in store.outputs}
        self._inputs = [at for at in range(len(graph.inputs)) if at not in sources]
        self._outputs = [at for at in range(len(graph.outputs)) if at not in targets]

    def run(
        self, arrays: Sequence[Array], held: Stores, sizes: Sizes
    ) -> tuple[list[Array], Stores]:
        """The results, and the stores behind them. What `arrays` view is never written to."""
        given = [np.asarray(arrays[position], order="C") for position in self._inputs]
        for store in self.stores:
            given.append(_with_room(store, arrays, held.get(store.inputs), 0))
            sizes[store.capacity] = given[-1].shape[POSITIONS]
        run = Run(ControlFlow(self._routine.planning.compiler.limits))
        results = self._routine.run(given, sizes, run)

        outputs, stores, count = (
            dict(zip(self._outputs, results, strict=False)),
            {},
            len(self.stores),
        )
        for store, memory, new in zip(self.stores, given[-count:], results[-count:], strict=True):
            batch, heads, past, channels = arrays[store.inputs[0]].shape
            total = past + new.shape[POSITIONS]
            memory = stores[store.inputs] = _with_room(store, arrays, memory, total - past)
            memory[:, :, past:total] = new
            caches = memory[:, :, :total].reshape(len(store.inputs), batch, heads, total, channels)
            outputs.update(zip(store.outputs, caches, strict=True))
        return [outputs[position] for position in range(len(outputs))], stores


def _with_room(
    store: CacheStore, arrays: Sequence[Array], memory: Array | None, more: int
) -> Array:
    """`memory` if it has room for `more` positions, and else a larger one with the same caches."""
    first = arrays[store.inputs[0]]
    batch, heads, past, channels = first.shape
    if memory is not None and memory.shape[POSITIONS] >= past + more:
        return memory
    # Growing by half each time keeps the copying linear in the final length.
    capacity = past + more + max(past // 2, _LEAST_SPARE_POSITIONS)
    shape = len(store.inputs) * batch, heads, capacity, channels
    memory = np.ndarray(
        shape, first.dtype, HOST_CONTEXT.allocate(math.prod(shape) * first.itemsize)
    )
    for slot, position in enumerate(store.inputs):
        memory[slot * batch : (slot + 1) * batch, :, :past] = arrays[position]
    return memory
