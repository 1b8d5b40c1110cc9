"""Writing a model's lowered graphs as a compiled file."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from opdock import ops
from opdock.formats.compiled import schema
from opdock.formats.compiled.container import framed
from opdock.formats.compiled.encoder import Encoder
from opdock.formats.source import Signature, SourceGraph, SourceModel
from opdock.ir import Graph, Layout, Node, Operand, Shape
from opdock.ir.sizes import Symbol, Turn, from_expression, same, size_of
from opdock.ops.control import Control
from opdock.ops.sizes import ReadSizes
from opdock.records import changed


class Variants(NamedTuple):
    """What a signature has been lowered to."""

    graphs: Sequence[Graph]
    example_shapes: tuple[Shape, ...] | None
    """A load plans for these at once, so the file should have their blobs."""
    guessed_shapes: tuple[Shape, ...] | None


def compiled_file(
    source: SourceModel,
    variants: Mapping[Signature, Variants],
    package: Mapping[str, Any] | None,
    blobs: Mapping[str, bytes],
) -> Iterator[bytes | memoryview]:
    """The file's pieces. `package` is what the model's `package_settings` gave."""
    writer = _Writer()
    own = list(dict.fromkeys([source.main, *source.signatures.values()]))
    signatures = tuple(writer.signature(signature, variants[signature]) for signature in own)
    first = source.initial_state
    initial = writer.signature(first, variants[first]) if first else None
    model = schema.Model(
        source.format,
        source.fingerprint(),
        "NCHW" if source.layout is Layout.NCHW else "NHWC",
        (),
        (),
        signatures,
        {name: own.index(signature) for name, signature in source.signatures.items()},
        initial,
        source.foreign_ops,
        None if package is None else _package(package),
        {key: np.frombuffer(blob, np.uint8) for key, blob in blobs.items()},
    )
    encoded, formulas = writer.encode(model), writer.encode.formulas
    encoded |= {"symbols": [*map(repr, formulas.symbols)], "formulas": formulas.instructions}
    return framed(encoded, writer.encode.arrays.arrays)


def _package(table: Mapping[str, Any]) -> schema.Package:
    rules = table["placement"]
    backends = tuple(table.get("backends", ()))
    return schema.Package(backends, table.get("threads"), rules["ops"], rules["nodes"])


def _file_operators(graph: SourceGraph) -> Iterator[schema.FileOperator]:
    for node in graph.nodes:
        yield schema.FileOperator(node.op, node.name, node.index)
        for subgraph in node.subgraphs:
            yield from _file_operators(subgraph)


class _Writer:
    def __init__(self) -> None:
        self.encode = Encoder()
        self._entry = self.encode.formulas.entry

    def signature(self, signature: Signature, variants: Variants) -> schema.Signature:
        return schema.Signature(
            signature.inputs,
            signature.outputs,
            tuple(map(self._graph, variants.graphs)),
            tuple(_file_operators(signature.graph)),
            signature.state,
            variants.example_shapes,
            signature.size_names,
            signature.read_metadata(),
            signature.edges,
            variants.guessed_shapes,
        )

    def _graph(self, graph: Graph) -> schema.Graph:
        variables = [*graph.inputs, *(y for node in graph.nodes for y in node.outputs)]
        numbers = {x.name: number for number, x in enumerate(variables)}

        def reference(x: Operand) -> schema.Reference:
            if x.data is None:
                return numbers[x.name]
            return schema.Constant(x.name, x.data, x.quantization)

        guards = self._guards_by_node(graph)
        nodes = tuple(
            changed(
                self._node(node),
                inputs=tuple(x and reference(x) for x in node.inputs),
                guards=tuple(guards[at]),
            )
            for at, node in enumerate(graph.nodes)
        )
        inputs, outputs = tuple(map(self._port, graph.inputs)), tuple(map(reference, graph.outputs))
        return schema.Graph(inputs, tuple(guards[-1]), nodes, outputs)

    def _guards_by_node(self, graph: Graph) -> Mapping[int, list[schema.Guard]]:
        """Each under the node that defines the last of its symbols, or else under -1."""
        defined_at: dict[Symbol, int] = {}
        for at, node in enumerate(graph.nodes):
            defined_at |= dict.fromkeys(getattr(node.attrs, "defines", ()), at)
        guards = defaultdict(list)
        for expression, relation, number in graph.guards:
            at = max(defined_at.get(symbol, -1) for symbol in expression.symbols)
            size = self._entry(from_expression(expression))
            guards[at].append(schema.Guard(size, relation, number))
        return guards

    def _node(self, node: Node[Any]) -> schema.Node:
        attrs = node.attrs
        quantizations = tuple(y.quantization for y in node.outputs)
        has_own_results = isinstance(attrs, Control | ops.Custom)
        return schema.Node(
            type(attrs).__name__,
            node.name,
            None if node.origin == node.name else node.origin,
            node.index,
            self._attrs(attrs),
            quantizations=quantizations if any(quantizations) and not has_own_results else (),
            results=tuple(map(self._port, node.outputs)) if has_own_results else (),
            subgraphs=tuple(map(self._graph, attrs.subgraphs)),
        )

    def _attrs(self, attrs: Any) -> Any:
        match attrs:
            case ops.If():
                return None
            case ops.While(turn=Turn() as turn):
                most = from_expression(turn.below)
                is_unbounded = attrs.turns is None and same(most, attrs.limits.loop_iterations + 1)
                return schema.WhileAttrs(
                    attrs.carried,
                    self._entry(size_of(turn)),
                    None if is_unbounded else self._entry(most),
                    attrs.turns is not None,
                )
            case ReadSizes():
                return schema.ReadSizesAttrs(tuple(self._entry(size_of(x)) for x in attrs.defines))
            case ops.Custom():
                options = self.encode.untyped(attrs.options)
                return schema.CustomAttrs(attrs.name, options, attrs.raw_options, attrs.refusal)
        return attrs

    def _port(self, x: Operand) -> schema.Port:
        return schema.Port(tuple(map(self._entry, x.shape)), x.dtype, x.quantization)
