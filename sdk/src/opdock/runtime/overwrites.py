"""Changing a few rows of a large piece of state without copying the rest.

A cache of fixed size is a variable, or a carried input, into which each run scatters some rows. The
scatter is defined to copy, and the copy can take longer than the rest of the run. The state belongs
to its stream, however, so if nothing else reads the old value, the core writes the rows in place
between two sections. It keeps the rows that were there, and puts them back if the run fails.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from opdock import ops
from opdock.ir import Array, Graph, Node, Uses
from opdock.ir.sizes import GuardError
from opdock.ops.indexing import Overwrite
from opdock.runtime.dispatch import Dispatcher
from opdock.runtime.routine import Routine, Run, Sizes

Carried: TypeAlias = tuple[tuple[int, int], ...]
"""The position of each input that is state, and that of the output which it comes from."""


def run_in_place(
    dispatcher: Dispatcher, arrays: Sequence[Array], large: Carried
) -> list[Array] | None:
    """The outputs, or `None` if no graph that scatters into `large` serves these inputs."""
    key = Overwrite, large
    for pattern, routine in dispatcher.routines:
        adapted: _Overwriting | None = routine.adapted.get(key)
        if adapted is None:
            adapted = routine.adapted.setdefault(key, _Overwriting(routine, large))
        if adapted.sources:
            with suppress(GuardError):
                results = adapted.run(arrays, pattern.sizes_of(arrays))
                dispatcher.note_latest(adapted.routine)
                return results
    return None


class _Overwriting:
    def __init__(self, routine: Routine, carried: Carried) -> None:
        graph, scatters = routine.graph, set[Node[Any]]()
        uses, targets = Uses(graph.nodes, ()), [target for _, target in carried]
        self.sources: dict[int, int] = {}
        """For each output that is an input, overwritten, the position of that input."""
        for source, target in carried:
            # One array that has become two inputs must stay as it is for the other.
            chain = _scatters(graph, uses, source, target) if targets.count(target) == 1 else None
            if chain is not None:
                scatters.update(chain)
                self.sources[target] = source
        nodes = tuple(
            replace(node, attrs=Overwrite(from_end=node.attrs.from_end))
            if node in scatters
            else node
            for node in graph.nodes
        )
        outputs = tuple(y for at, y in enumerate(graph.outputs) if at not in self.sources)
        self._output_count = len(graph.outputs)
        self.routine = Routine(replace(graph, nodes=nodes, outputs=outputs), routine.planning)

    def run(self, arrays: Sequence[Array], sizes: Sizes) -> list[Array]:
        replaced: list[tuple[Array, tuple[Array, ...], Array]] = []

        def overwrite(attrs: Overwrite, x: Array, indices: Array, updates: Array) -> Array:
            ends = np.array(x.shape[: indices.shape[-1]])
            if np.any((indices >= ends) | (indices < (-ends if attrs.from_end else 0))):
                raise GuardError  # the usual graph's kernel has the message
            index = tuple(np.moveaxis(indices, -1, 0))
            replaced.append((x, index, x[index].copy()))
            x[index] = updates
            return x

        run = Run(self.routine.planning.compiler.limits, overwrite=overwrite)
        try:
            results = iter(self.routine.run(arrays, sizes, run))
        except BaseException:
            for x, index, rows in reversed(replaced):
                x[index] = rows
            raise
        return [
            arrays[self.sources[at]] if at in self.sources else next(results)
            for at in range(self._output_count)
        ]


def _scatters(graph: Graph, uses: Uses, source: int, target: int) -> list[Node[Any]] | None:
    """Those that lead from an input to an output, if nothing else needs the values before them.

    There are none where the run leaves the state as it is, which needs no copy either.
    """
    chain, y = [], graph.outputs[target]
    while (node := uses.writer(y)) and type(node.attrs) is ops.ScatterNd:
        y, indices, _ = node.inputs
        is_private = uses.count(y) == 1 and all(y.name != other.name for other in graph.outputs)
        has_rows = type(indices.shape[-1]) is int and indices.shape[-1] > 0
        if not (is_private and has_rows and node.attrs.combine == "replace"):
            return None
        chain.append(node)
    return chain if y.name == graph.inputs[source].name else None
