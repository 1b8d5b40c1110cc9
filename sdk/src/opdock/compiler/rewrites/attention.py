"""What exporters put around the matrix products of attention."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from opdock import ops
from opdock.compiler.rewrites.editor import Editor, rewriting
from opdock.compiler.rewrites.patterns import is_modest_factor, is_wide_float, line_to
from opdock.ir import Node, Operand


@rewriting(ops.Softmax)
def fold_temperature(graph: Editor, node: Node[Any]) -> Operand | None:
    """Factors on the scores, or on the queries and keys that they come from, go into beta."""
    if not is_wide_float(node.outputs[0]):
        return None
    scores, factor = unscaled(graph, node.inputs[0])
    if product := graph.private_producer(scores, ops.BatchMatMul):
        (a, a_factor), (b, b_factor) = (unscaled(graph, x) for x in product.inputs)
        if (a, b) != product.inputs:
            scores, factor = graph.copy(product, a, b), factor * a_factor * b_factor
    beta = node.attrs.beta * factor
    if scores is node.inputs[0] or not is_modest_factor(beta):
        return None
    return graph.copy(node, scores, attrs=replace(node.attrs, beta=beta))


def unscaled(graph: Editor, y: Operand) -> tuple[Operand, float]:
    """What `y` is a positive multiple of, and the factor."""
    x, slope, intercept = line_to(graph, y)
    return (x, slope) if slope > 0 and not intercept else (y, 1.0)


@rewriting(ops.BatchMatMul)
def absorb_transposition(graph: Editor, node: Node[Any]) -> Operand | None:
    """The product transposes its second operand, so that a Transpose copies whole rows at most."""
    a, b = node.inputs
    transpose = graph.private_producer(b, ops.Transpose)
    if transpose is None or b.dtype.kind != "f" or transpose.attrs.axes[-2] != b.rank - 1:
        return None
    *batch, rows, columns = transpose.attrs.axes
    b, axes = transpose.inputs[0], (*batch, columns, rows)
    if axes != tuple(range(b.rank)):
        b = graph.copy(transpose, b, attrs=ops.Transpose(axes))
    return graph.copy(node, a, b, attrs=replace(node.attrs, transpose_b=not node.attrs.transpose_b))
