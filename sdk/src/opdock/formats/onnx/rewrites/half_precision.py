"""A network with float16 weights computes in float32, which is what processors are fast at."""

from dataclasses import replace
from typing import Any

import numpy as np

from opdock import ops
from opdock.formats.builder import Builder
from opdock.formats.writer import Writer
from opdock.ir import DType, Graph, Node, Operand
from opdock.ops.catalog import LAYERS

_HALF, _SINGLE = np.dtype(np.float16), np.dtype(np.float32)


def widen_half_precision(graph: Graph, builder: Builder) -> Graph:
    if not any(map(_has_half_weights, graph.nodes)):
        return graph
    nodes: list[Node[Any]] = []
    versions: dict[tuple[str, DType], Operand] = {}

    def wide(x: Operand) -> Operand:
        return as_type(x, _SINGLE) if x.dtype == _HALF else x

    def as_type(x: Operand, dtype: DType) -> Operand:
        if (x.name, dtype) not in versions:
            source = versions.get((x.name, _SINGLE), x)
            with builder.collecting(nodes):
                versions[x.name, dtype] = Writer(builder).cast(source, dtype)
        return versions[x.name, dtype]

    def narrow(x: Operand) -> Operand:
        return as_type(x, _HALF) if x.dtype == _HALF else x

    def widened(y: Operand) -> Operand:
        if y.dtype != _HALF:
            return y
        versions[y.name, _SINGLE] = replace(y, dtype=_SINGLE)
        return versions[y.name, _SINGLE]

    for node in graph.nodes:
        builder.begin(node.origin, node.index)
        if isinstance(node.attrs, ops.Bitcast | ops.Custom):
            node = node.with_inputs(narrow)
        else:
            node = replace(node.with_inputs(wide), outputs=tuple(map(widened, node.outputs)))
        if node.attrs == ops.Cast(_HALF):
            node = replace(node, attrs=ops.Cast(_SINGLE))
        nodes.append(node)
    outputs = tuple(map(narrow, graph.outputs))
    idle = (n for n in nodes if n.attrs == ops.Cast(_SINGLE) and n.inputs[0].dtype == _SINGLE)
    substitutes = {node.outputs[0].name: node.inputs[0] for node in idle}
    return replace(graph, outputs=outputs).rebuilt(nodes, substitutes)


def _has_half_weights(node: Node[Any]) -> bool:
    weights = node.inputs[1] if isinstance(node.attrs, LAYERS) else None
    return weights is not None and weights.dtype == _HALF and weights.data is not None
