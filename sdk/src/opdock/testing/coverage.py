"""How much of some models a backend takes, and what it should learn next.

The backend is only asked: it prepares, compiles and runs nothing. A model runs once on the other
backends, which shows the shapes inside its branches and loops. A loop's body counts once.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from opdock.backend.kernel import Kernel
from opdock.backend.registry import Registry
from opdock.compiler.partition import partition
from opdock.compiler.pipeline import Compiler
from opdock.compiler.step import PlacedGraph, Step
from opdock.formats.detect import read_model
from opdock.formats.file import ModelFile
from opdock.ir import Array, Graph, Node
from opdock.ops.cost import multiply_adds
from opdock.runtime.loaded import LoadedModel, naming
from opdock.settings import DEFAULT_BACKENDS, Settings
from opdock.testing.diff.trace import trace


@dataclass
class Missing:
    """What a backend would gain if it no longer refused `op` for this reason."""

    op: str
    reason: str
    models: int = 0
    nodes: int = 0
    multiply_adds: int = 0
    partitions_merged: int = 0


@dataclass
class Coverage:
    """Of one model."""

    nodes: int = 0
    nodes_taken: int = 0
    multiply_adds: int = 0
    multiply_adds_taken: int = 0
    partitions: int = 0
    missing: list[Missing] = field(default_factory=list)


def measure(
    file: ModelFile,
    backend_id: str,
    settings: Settings,
    inputs_for: Callable[[LoadedModel], Sequence[Array]],
) -> Coverage:
    """The backend is put in front of those in `settings`, whose rules do not apply."""
    registry = Registry()
    listed = settings.backends or [x for x in DEFAULT_BACKENDS if x in registry.installed]
    others = [*(x for x in listed if x != backend_id), registry.require_reference("coverage").id]
    plain = Settings(tuple(others), settings.threads, is_final=True)
    plain = replace(plain, backend_options=settings.backend_options, limits=settings.limits)
    with naming(file):
        source = read_model(file, settings.limits)
    asked = Compiler(source, replace(plain, backends=(backend_id, *others)), registry, offline=True)
    coverage = Coverage()
    try:
        with LoadedModel(file, source, plain) as model:
            model.compiler.heeded = asked.backends
            visits, _ = trace(model, inputs_for(model))
        for visit in visits:
            _count(coverage, asked, visit.planned.graph)
    finally:
        asked.backends.close()
    coverage.missing = [replace(x, models=1) for x in ranked(coverage.missing)]
    return coverage


def ranked(missing: Iterable[Missing]) -> list[Missing]:
    """One for each operator and reason, the most valuable first."""
    totals: dict[tuple[str, str], Missing] = {}
    for one in missing:
        total = totals.setdefault((one.op, one.reason), Missing(one.op, one.reason))
        total.models += one.models
        total.nodes += one.nodes
        total.multiply_adds += one.multiply_adds
        total.partitions_merged += one.partitions_merged
    return sorted(
        totals.values(), key=lambda x: (-x.multiply_adds, -x.partitions_merged, -x.nodes, x.op)
    )


def _count(coverage: Coverage, compiler: Compiler, graph: Graph) -> None:
    backend = compiler.backends.preferred[0]
    placed, partitions = compiler.partitions(graph, {})
    firsts = (part.steps[0] for part in partitions)
    coverage.partitions += sum(x.backend is backend and not x.crosses_memory for x in firsts)

    # A node has no step if it is a Transpose that a permute has cancelled.
    steps = {step.node.name: step for step in placed.steps}
    costs = {x: multiply_adds(x) for x in graph.nodes if x.name in steps and not x.of_sizes}
    refused: dict[tuple[str, str], list[Node[Any]]] = defaultdict(list)
    for node, cost in costs.items():
        coverage.nodes += 1
        coverage.multiply_adds += cost
        if steps[node.name].backend is backend:
            coverage.nodes_taken += 1
            coverage.multiply_adds_taken += cost
        else:
            reason = steps[node.name].refusals.get(backend.id, f"no {node.op} kernel")
            refused[node.op, reason].append(node)

    elsewhere = {x for x in graph.nodes if x.name in steps and steps[x.name].backend is not backend}
    now = _partition_count(compiler, graph, elsewhere)
    for (op, reason), nodes in refused.items():
        merged = max(now - _partition_count(compiler, graph, elsewhere.difference(nodes)), 0)
        work = sum(map(costs.__getitem__, nodes))
        coverage.missing.append(Missing(op, reason, 0, len(nodes), work, merged))


def _partition_count(compiler: Compiler, graph: Graph, elsewhere: Collection[Node[Any]]) -> int:
    """The first backend's partitions, if it took all the other nodes and kept them whole."""
    own, other = compiler.backends.preferred[0], compiler.backends.core
    steps = tuple(Step(node, other if node in elsewhere else own, Kernel) for node in graph.nodes)
    parts = partition(PlacedGraph(graph.inputs, steps, graph.outputs, graph.layout), fuse=True)
    return sum(part.steps[0].backend is own for part in parts)
