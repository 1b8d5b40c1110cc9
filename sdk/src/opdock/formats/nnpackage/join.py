"""Several connected models as one, so that they are planned and run together.

The names of each model's tensors, nodes and variables get its position as a prefix: `1/conv`.
"""

import graphlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import count

from opdock import ops
from opdock.errors import ModelError, UnsupportedError
from opdock.formats.builder import Builder
from opdock.formats.metadata import Metadata, TensorMetadata
from opdock.formats.nnpackage.connections import Connections, Port
from opdock.formats.source import Signature, SourceGraph, SourceModel, SourceNode
from opdock.ir import Operand, TensorSpec, UniqueNames
from opdock.ops.checks import require


def join(models: Sequence[SourceModel], connections: Connections) -> SourceModel:
    if any(model.main.edges for model in models):  # each has codes of its own
        raise UnsupportedError("connecting models that have strings is not supported")
    parts = [_prefixed(model.main, position) for position, model in enumerate(models)]
    _check_ports(parts, connections)
    inputs = _by_name(connections.inputs, lambda x: parts[x.model].inputs[x.position])
    outputs = _by_name(connections.outputs, lambda y: parts[y.model].outputs[y.position])
    graph = _merged(
        [part.graph for part in parts],
        [parts[x.model].graph.inputs[x.position] for x in connections.inputs]
        + [name for part in parts for name in part.graph.inputs[len(part.inputs) :]],
        _nodes(parts, connections),
        [parts[y.model].graph.outputs[y.position] for y in connections.outputs]
        + [name for part in parts for name in part.graph.outputs[len(part.outputs) :]],
    )
    main = Signature(
        graph,
        tuple(replace(parts[x.model].inputs[x.position], name=k) for k, x in inputs.items()),
        tuple(replace(parts[y.model].outputs[y.position], name=k) for k, y in outputs.items()),
        tuple(variable for part in parts for variable in part.state),
        tuple((parts[x.model].example_shapes or ())[x.position] for x in connections.inputs),
        partial(_metadata, parts, inputs, outputs),
    )
    return replace(
        models[0],
        main=main,
        signatures={},
        initial_state=_initial_state(models),
        foreign_ops={op: reason for model in models for op, reason in model.foreign_ops.items()},
        contents=tuple(content for model in models for content in model.contents),
    )


def _prefixed(signature: Signature, position: int) -> Signature:
    """Its inputs and outputs keep the names that a caller knows."""

    def own(name: str) -> str:
        return f"{position}/{name}"

    def each(names: Iterable[str | None]) -> tuple[str | None, ...]:
        return tuple(None if name is None else own(name) for name in names)

    graph = signature.graph
    renamed = SourceGraph(
        tuple(map(own, graph.inputs)),
        tuple(
            replace(node, name=own(node.name), inputs=each(node.inputs), outputs=each(node.outputs))
            for node in graph.nodes
        ),
        tuple(map(own, graph.outputs)),
        {own(name): constant.renamed(own(name)) for name, constant in graph.constants.items()},
        {own(name): quantization for name, quantization in graph.quantization.items()},
    )
    return replace(signature, graph=renamed, state=tuple(map(own, signature.state)))


def _check_ports(parts: Sequence[Signature], connections: Connections) -> None:
    fed = {*connections.inputs, *connections.sources}
    for x in fed:
        require(x.position < len(parts[x.model].inputs), f"there is no input {x}")
    for y in (*connections.outputs, *connections.sources.values()):
        require(y.position < len(parts[y.model].outputs), f"there is no output {y}")
    for model, part in enumerate(parts):
        for position, spec in enumerate(part.inputs):
            x = Port(model, position)
            require(x in fed, f"nothing feeds the input {x}, {spec.name!r}")


def _by_name(ports: Sequence[Port], spec_of: Callable[[Port], TensorSpec]) -> dict[str, Port]:
    names = UniqueNames()
    return {names.claim(spec_of(port).name): port for port in ports}


def _nodes(parts: Sequence[Signature], connections: Connections) -> list[SourceNode]:
    """Each model after those that feed it. Indices count on through the manifest's order."""
    indices = count()
    numbered = [
        [x if x.index is None else replace(x, index=next(indices)) for x in part.graph.nodes]
        for part in parts
    ]
    feeders: dict[int, list[int]] = {model: [] for model in range(len(parts))}
    arrivals: list[list[SourceNode]] = [[] for _ in parts]
    for x, y in connections.sources.items():
        feeders[x.model].append(y.model)
        arrivals[x.model].append(_edge(parts[y.model], y, parts[x.model], x))
    try:
        order = list(graphlib.TopologicalSorter(feeders).static_order())
    except graphlib.CycleError as error:
        raise ModelError(f"the models {error.args[1]} are connected in a circle") from error
    return [node for model in order for node in (*arrivals[model], *numbered[model])]


def _edge(giver: Signature, y: Port, taker: Signature, x: Port) -> SourceNode:
    given, taken = giver.outputs[y.position], taker.inputs[x.position]
    is_same_type = (given.dtype, given.quantization) == (taken.dtype, taken.quantization)
    are_real = all(spec.quantization or spec.dtype == "float32" for spec in (given, taken))
    require(
        (is_same_type or are_real) and _could_be_equal(given, taken),
        f"the output {y} is {given}, and cannot feed the input {x}, which is {taken}",
    )
    source, name = giver.graph.outputs[y.position], taker.graph.inputs[x.position]
    return SourceNode(name, "model-connect", (source,), (name,), partial(_converted, taken))


def _could_be_equal(a: TensorSpec, b: TensorSpec) -> bool:
    if a.shape is None or b.shape is None:
        return True
    pairs = zip(a.shape, b.shape, strict=False)
    return len(a.shape) == len(b.shape) and all(None in (x, y) or x == y for x, y in pairs)


def _converted(taken: TensorSpec, builder: Builder, inputs: Sequence[Operand]) -> Operand:
    """As in onert, a value keeps its real meaning where two models store it differently."""
    (value,) = inputs
    if (value.dtype, value.quantization) == (taken.dtype, taken.quantization):
        return value
    if taken.quantization is None:
        return builder.add(ops.Dequantize(), value)
    return builder.add(ops.Quantize(taken.dtype, taken.quantization), value)


def _merged(
    graphs: Sequence[SourceGraph], inputs: list[str], nodes: list[SourceNode], outputs: list[str]
) -> SourceGraph:
    return SourceGraph(
        tuple(inputs),
        tuple(nodes),
        tuple(outputs),
        {name: constant for graph in graphs for name, constant in graph.constants.items()},
        {name: value for graph in graphs for name, value in graph.quantization.items()},
    )


def _initial_state(models: Sequence[SourceModel]) -> Signature | None:
    graphs, specs = [], []
    for position, model in enumerate(models):
        if initial := model.initial_state:
            graphs.append(_prefixed(initial, position).graph)
            specs += [replace(spec, name=f"{position}/{spec.name}") for spec in initial.outputs]
    nodes = [node for graph in graphs for node in graph.nodes]
    outputs = [name for graph in graphs for name in graph.outputs]
    return Signature(_merged(graphs, [], nodes, outputs), (), tuple(specs)) if graphs else None


def _metadata(
    parts: Sequence[Signature], inputs: Mapping[str, Port], outputs: Mapping[str, Port]
) -> Metadata:
    stated, nothing = [part.read_metadata() for part in parts], TensorMetadata()
    return Metadata(
        {
            name: stated[x.model].inputs.get(parts[x.model].inputs[x.position].name, nothing)
            for name, x in inputs.items()
        },
        {
            name: stated[y.model].outputs.get(parts[y.model].outputs[y.position].name, nothing)
            for name, y in outputs.items()
        },
    )
