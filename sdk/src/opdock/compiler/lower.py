"""From a model's source graph and the types of its inputs to its graph."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from opdock.formats.builder import Builder, BuildSetup
from opdock.formats.example_run import ExampleRun, ValueNotKnownError
from opdock.formats.lower import lower_graph
from opdock.formats.source import SourceGraph
from opdock.ir import Array, Graph, Operand
from opdock.ir.sizes import Recording, Values, recording, resuming


@dataclass(frozen=True)
class Lowered:
    graph: Graph
    pending: str | None
    """With no example to run, the graph stops short at the first node that needs a value."""
    _example: ExampleRun
    _recording: Recording
    _outputs: Sequence[Operand]

    def example_outputs(self) -> list[Array]:
        """Those of the very run that the graph was made for."""
        with resuming(self._recording):
            return [array.copy() for array in self._example.values(self._outputs)]


def lower(
    source: SourceGraph,
    inputs: Sequence[Operand],
    setup: BuildSetup,
    sizes: Values,
    arrays: Sequence[Array] | None = None,
) -> Lowered:
    """`sizes` and `arrays` are the example: the inputs' open sizes, and their values."""
    by_name: dict[str, Array] = {}
    builder = Builder(setup, None if arrays is None else lambda x: by_name[x.name])
    pending = None
    with recording(sizes) as decided:
        own = tuple(map(builder.operand, inputs))
        by_name.update(zip((x.name for x in own), arrays or (), strict=False))
        try:
            outputs = lower_graph(source, builder, own)
        except ValueNotKnownError as unknown:
            pending = unknown.place
            read = {x.name for node in builder.nodes for x in node.variable_inputs}
            written = (y for node in builder.nodes if not node.of_sizes for y in node.outputs)
            outputs = [y for y in written if y.name not in read]
        graph = builder.finish(own, outputs)
    return Lowered(
        replace(graph, guards=decided.guards), pending, builder.example, decided, outputs
    )
