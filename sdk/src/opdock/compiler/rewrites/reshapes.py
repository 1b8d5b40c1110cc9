"""Reshapes in a row become one, or none."""

from __future__ import annotations

from typing import Any

from opdock import ops
from opdock.compiler.rewrites.editor import Editor, rewriting
from opdock.ir import Node, Operand
from opdock.ir.sizes import same


@rewriting(ops.Reshape)
def merge_reshapes(graph: Editor, node: Node[Any]) -> Operand | None:
    earlier = graph.producer(node.inputs[0], ops.Reshape)
    if earlier is None:
        return None
    x: Operand = earlier.inputs[0]
    return x if same(x.shape, node.outputs[0].shape) else graph.copy(node, x)
