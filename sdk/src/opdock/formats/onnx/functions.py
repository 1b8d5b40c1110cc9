"""A model's own functions, which are inlined at each call."""

from collections.abc import Iterable
from typing import TypeAlias

from opdock.formats.onnx.messages import FunctionProto, NodeProto
from opdock.formats.onnx.tensors import text
from opdock.ir import Limits

_Key: TypeAlias = tuple[str, str, str]


def domain_of(name: str) -> str:
    return "" if name == "ai.onnx" else text(name)


class Functions:
    def __init__(self, functions: Iterable[FunctionProto], limits: Limits) -> None:
        self._by_key = {(domain_of(f.domain), f.name, f.overload): f for f in functions}
        self._limits = limits
        self._sizes: dict[_Key, int] = {}

    def called_by(self, node: NodeProto) -> FunctionProto | None:
        return self._by_key.get(_key(node)) if self._by_key else None

    def inlined_size(self, nodes: Iterable[NodeProto], depth: int = 0) -> int:
        """How many nodes these will be, found without inlining: calls can double at each level."""
        self._limits.check("nesting", depth, "the depth of subgraphs and functions")
        size = 0
        for node in nodes:
            if (function := self.called_by(node)) and _key(node) not in self._sizes:
                self._sizes[_key(node)] = self.inlined_size(function.node, depth + 1)
            graphs = (attribute.g for attribute in node.attribute if attribute.HasField("g"))
            size += 1 + self._sizes.get(_key(node), 0)
            size += sum(self.inlined_size(graph.node, depth + 1) for graph in graphs)
        return size


def _key(node: NodeProto) -> _Key:
    return domain_of(node.domain), node.op_type, node.overload
