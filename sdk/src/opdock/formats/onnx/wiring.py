"""From calls to a source graph: each call gets its lowering."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from opdock.errors import UnsupportedError, locating
from opdock.formats.builder import Builder
from opdock.formats.lower import lower_graph
from opdock.formats.onnx import control
from opdock.formats.onnx.calls import Body, Call, Definition
from opdock.formats.onnx.foreign import ForeignOperators
from opdock.formats.onnx.lowering import bind, is_lowered
from opdock.formats.onnx.order import in_running_order
from opdock.formats.onnx.passes import PASSES
from opdock.formats.source import Lowering, SourceGraph, SourceNode
from opdock.ir import Operand
from opdock.records import dataclass

_RENUMBERED = {
    "AffineGrid",
    "Attention",
    "CenterCropPad",
    "LinearAttention",
    "LogCumSumExp",
    "Unpack",
}
_RENUMBERED_IF_OPEN = {"CausalConvWithState", "FlexAttention", "GroupedMatMul", "Pack"}


class Wiring:
    """Wires the graphs of one model, noting the operators that it does not know."""

    def __init__(self) -> None:
        self.foreign = ForeignOperators()

    def graph(
        self, body: Body, outer: Mapping[str, Operand], captured: Sequence[str] = ()
    ) -> SourceGraph:
        """`outer` holds the constants around `body`. The `captured` follow its own inputs."""
        visible = {name: outer[name] for name in body.captured if name in outer}
        body = in_running_order(replace(body, constants={**visible, **body.constants}))
        for run_pass in PASSES:
            body = run_pass(body)
        nodes = []
        for call in body.calls:
            with locating(call):
                nodes += self._nodes(call, body)
        return SourceGraph((*body.inputs, *captured), tuple(nodes), body.outputs, body.constants)

    def _nodes(self, call: Call, body: Body) -> list[SourceNode]:
        if call.lowering or call.full_op not in control.TRANSLATIONS:
            return [control.source_node(call, self._lowering(call, body))]
        wanted = (name for inner in call.bodies for name in inner.captured)
        captured = [name for name in dict.fromkeys(wanted) if name not in body.constants]
        translate = control.TRANSLATIONS[call.op]
        return translate(call, captured, lambda inner: self.graph(inner, body.constants, captured))

    def _lowering(self, call: Call, body: Body) -> Lowering:
        if call.lowering:
            return call.lowering
        if is_lowered(call):
            try:
                return bind(call)
            except UnsupportedError:
                if call.definition is None:
                    raise
        if call.definition:
            return _Defined(call, call.definition)
        return self.foreign.lowering(call, body)


@dataclass(frozen=True)
class _Defined:
    """Lowers a call as the function body by which ONNX defines it."""

    call: Call
    definition: Definition

    def __call__(self, builder: Builder, inputs: Sequence[Any]) -> list[Operand | None]:
        if self._is_renumbered(inputs):
            builder.renumber()
        wiring = Wiring()
        graph = wiring.graph(self.definition(inputs), {})
        wiring.foreign.require_standard_ones_known()
        results = iter(lower_graph(graph, builder, [*filter(None, inputs)], is_function=True))
        return [next(results) if name else None for name in self.call.outputs]

    def _is_renumbered(self, inputs: Sequence[Operand | None]) -> bool:
        """Whether the body becomes other nodes than it did in 0.1.0."""
        is_open = any(x.is_open for x in filter(None, inputs))
        return self.call.op in _RENUMBERED or (is_open and self.call.op in _RENUMBERED_IF_OPEN)
