"""From a model's source graph and the types of its inputs to its graph."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import field, replace
from typing import TYPE_CHECKING

import numpy as np

from opdock.errors import ModelError
from opdock.formats.builder import Builder, BuildSetup, ValueNotKnownError
from opdock.formats.lower import lower_graph
from opdock.formats.source import SourceGraph
from opdock.ir import Array, Graph, Operand
from opdock.ir.constants import moved_to_a_mapping
from opdock.ir.sizes import Recording, Values, recording, resuming
from opdock.records import changed, dataclass

if TYPE_CHECKING:
    from opdock.formats.example_run import ExampleRun, RunGraph


@dataclass(frozen=True, eq=False)
class Example:
    """Values for the inputs, by which lowering decides what depends on values."""

    arrays: Sequence[Array]
    run_graph: RunGraph
    contrary: int | None = None
    """The number of a branch that is to go the other way than it does for these values."""
    supposed: Mapping[str, int] = field(default_factory=dict)
    """What some sizes that are read from values are to be instead, by their symbols' names."""


@dataclass(frozen=True)
class Lowered:
    graph: Graph
    pending: str | None
    """With no example to run, the graph stops short at the first node that needs a value."""
    _example: ExampleRun | None
    _recording: Recording
    _outputs: Sequence[Operand]

    @property
    def sizes(self) -> Values:
        """What each symbol outside a loop is in the example."""
        return self._recording.examples

    def forget_values(self) -> bool:
        """Free the example's tensors, unless another run of it could differ. Says if it has."""
        if self._example is None or not _is_repeatable(self.graph):
            return False
        self._example.forget()
        return True

    def example_outputs(self) -> list[Array]:
        """Those of the very run that the graph was made for, if it decides anything."""
        assert self._example is not None
        with resuming(self._recording):
            return [array.copy() for array in self._example.values(self._outputs)]


def lower(
    source: SourceGraph,
    inputs: Sequence[Operand],
    setup: BuildSetup,
    sizes: Values,
    example: Example | None = None,
) -> Lowered:
    """`sizes` are the values of the inputs' symbols by which it decides."""
    if source.likely_lowering is not None:
        likely = replace(source, lowering=source.likely_lowering, likely_lowering=None)
        with suppress(ModelError):
            return lower(likely, inputs, setup, sizes, example)
    by_name: dict[str, Array] = {}
    builder = Builder(setup)
    if example is not None:
        builder = Builder(replace(setup, run_graph=example.run_graph), lambda x: by_name[x.name])
        # Most loads have neither, and start sooner without importing the example's run.
        if example.contrary is not None or example.supposed:
            builder.example.contrary, builder.example.supposed = example.contrary, example.supposed
    pending = None
    with recording(sizes) as decided, np.errstate(all="ignore"):  # constants may overflow too
        own = tuple(map(builder.operand, inputs))
        by_name.update(zip((x.name for x in own), example.arrays if example else (), strict=False))
        try:
            outputs = lower_graph(source, builder, own)
        except ValueNotKnownError as unknown:
            pending = unknown.place
            read = {x.name for node in builder.nodes for x in node.variable_inputs}
            written = (y for node in builder.nodes if not node.of_sizes for y in node.outputs)
            outputs = [y for y in written if y.name not in read]
        graph = builder.finish(own, outputs)
    graph = changed(_with_mapped_constants(graph), guards=decided.guards)
    # The example holds every node as it was first written, with the constants that were folded.
    decides = any(node.attrs.decides for node in graph.nodes)
    return Lowered(graph, pending, builder.example if decides else None, decided, outputs)


def _is_repeatable(graph: Graph) -> bool:
    return all(
        all(map(_is_repeatable, x.attrs.subgraphs)) if x.attrs.subgraphs else x.attrs.is_repeatable
        for x in graph.nodes
    )


def _with_mapped_constants(graph: Graph) -> Graph:
    moved = moved_to_a_mapping(x for node in graph.nodes for x in node.inputs if x)
    if not moved:
        return graph
    nodes = (node.with_inputs(lambda x: moved.get(x, x)) for node in graph.nodes)
    return replace(graph, nodes=tuple(nodes))
