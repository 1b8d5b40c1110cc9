"""What a model holds, counted without placing it on a backend."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from opdock.backend.registry import Registry
from opdock.cli.labels import Labels
from opdock.compiler.backends import Backends
from opdock.compiler.fold import fold
from opdock.compiler.lower import lower
from opdock.errors import OpdockError
from opdock.formats.builder import BuildSetup
from opdock.formats.metadata import TensorMetadata
from opdock.formats.source import Signature, SourceGraph, SourceModel
from opdock.ir import Limits, Operand, Shape, TensorSpec
from opdock.ops.cost import multiply_adds
from opdock.settings import Settings


def contents_of(
    source: SourceModel, signature: Signature, shapes: Sequence[Shape], limits: Limits
) -> dict[str, Any]:
    """What `opdock inspect --json` prints."""
    graphs = list(_nested(signature.graph))
    operators = Counter(node.op for graph in graphs for node in graph.nodes)
    weights = _weight_bytes(graphs)
    work, gap = _multiply_adds(source, signature, shapes, limits)
    metadata = signature.read_metadata()
    return {
        "format": source.format,
        "signatures": list(source.signatures),
        "inputs": [_tensor_record(spec, metadata.inputs) for spec in signature.caller_inputs],
        "outputs": [_tensor_record(spec, metadata.outputs) for spec in signature.caller_outputs],
        "state": list(signature.state),
        "operators": dict(operators.most_common()),
        "foreign_operators": dict(source.foreign_ops),
        "weight_bytes": weights.total(),
        "weight_bytes_by_type": dict(weights.most_common()),
        "multiply_adds": work,
        "multiply_adds_shapes": list(shapes),
        "multiply_adds_incomplete": gap,
    }


def _nested(graph: SourceGraph) -> Iterator[SourceGraph]:
    yield graph
    for node in graph.nodes:
        for subgraph in node.subgraphs:
            yield from _nested(subgraph)


def _tensor_record(spec: TensorSpec, metadata: Mapping[str, TensorMetadata]) -> dict[str, Any]:
    quantization = spec.quantization and {
        "scales": spec.quantization.scales.tolist(),
        "zero_points": spec.quantization.zero_points.tolist(),
        "axis": spec.quantization.axis,
    }
    stated = metadata.get(spec.name, TensorMetadata())
    labels = stated.axis_labels or stated.value_labels
    return {
        "name": spec.name,
        "dtype": str(spec.dtype),
        "shape": spec.shape,
        "quantization": quantization,
        "metadata": {
            "mean": stated.mean,
            "std": stated.std,
            "sample_rate": stated.sample_rate,
            "channels": stated.channels,
            "labels": Labels(labels).names if labels else None,
        },
    }


def _weight_bytes(graphs: Sequence[SourceGraph]) -> Counter[str]:
    """By type. Tensors that share their memory count once."""
    distinct = {
        (constant.data.ctypes.data, constant.nbytes): constant
        for graph in graphs
        for constant in graph.constants.values()
        if constant.data is not None
    }
    sizes: Counter[str] = Counter()
    for constant in distinct.values():
        sizes[constant.type_name] += constant.nbytes
    return sizes


def _multiply_adds(
    source: SourceModel, signature: Signature, shapes: Sequence[Shape], limits: Limits
) -> tuple[int | None, str | None]:
    """The count, and why it falls short if it does."""
    graph = signature.graph
    operands = [
        Operand(name, shape, spec.dtype, spec.quantization)
        for name, spec, shape in zip(graph.inputs, signature.inputs, shapes, strict=False)
    ]
    setup = _setup(source, limits)
    try:
        if signature.state and (initial := source.initial_state):
            values = lower(initial.graph, (), setup, {}).graph.outputs
            state = {spec.name: x for spec, x in zip(initial.outputs, values, strict=True)}
            names = zip(graph.inputs[len(operands) :], signature.state, strict=True)
            operands += [state[variable].result().renamed(name) for name, variable in names]
        lowered = lower(graph, operands, setup, {})
    except OpdockError as error:
        return None, str(error)
    work, end = 0, lowered.pending
    for node in lowered.graph.nodes:
        if node.attrs.subgraphs or node.attrs.decides:
            end = str(node)
            break
        work += multiply_adds(node)
    return work, end and f"from {end} on, the work depends on values"


def _setup(source: SourceModel, limits: Limits) -> BuildSetup:
    """Where the reference backend is there and works, it computes the shapes that a graph does."""
    setup, registry = BuildSetup(source.layout, limits), Registry()
    try:
        reference = registry.require_reference("folding")
        backends = Backends(Settings(backends=(reference.id,), threads=1), registry)
    except OpdockError:
        return setup
    return replace(setup, fold=partial(fold, backends, setup.constants))
