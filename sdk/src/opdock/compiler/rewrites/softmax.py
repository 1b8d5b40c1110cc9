"""Softmax and LogSoftmax along one axis, written out in parts.

The parts must begin by subtracting the maximum, as the operators do. Without that, large scores
overflow and small ones vanish, which gives other results.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from opdock import ops
from opdock.compiler.rewrites.editor import Editor, clamps, rewriting
from opdock.compiler.rewrites.patterns import is_one_tensor, is_plain_float
from opdock.ir import Node, Operand

_LARGEST_HALF = 65504


@rewriting(ops.Div)
def recognise_softmax(graph: Editor, node: Node[Any]) -> Operand | None:
    """exp(d) / sum(exp(d)), for d = x - max(x). Not in float16, where each rounding shows."""
    powers, divisor = node.inputs
    exp, total = graph.producer(powers, ops.Exp), graph.producer(divisor, ops.Sum)
    if not (exp and total and is_one_tensor(total.inputs[0], powers) and is_plain_float(node)):
        return None
    x = _before_shift(graph, exp.inputs[0], total)
    return x and graph.copy(node, x, attrs=ops.Softmax(*total.attrs.axes))


@rewriting(ops.Sub)
def recognise_log_softmax(graph: Editor, node: Node[Any]) -> Operand | None:
    """d - log(sum(exp(d))), whose own kernel keeps the digits near zero."""
    shifted, subtracted = node.inputs
    log = graph.producer(subtracted, ops.Log)
    total = log and graph.producer(log.inputs[0], ops.Sum)
    exp = total and graph.producer(total.inputs[0], ops.Exp)
    if not (total and exp and is_one_tensor(exp.inputs[0], shifted)) or clamps(node):
        return None
    x = _before_shift(graph, shifted, total)
    if x is None or x.dtype.kind != "f":
        return None
    (axis,) = total.attrs.axes
    may_overflow = x.dtype == np.float16 and x.shape[axis] > _LARGEST_HALF
    return None if may_overflow else graph.copy(node, x, attrs=ops.LogSoftmax(axis))


def _before_shift(graph: Editor, y: Operand, total: Node[Any]) -> Operand | None:
    """`x`, if `y` is x - max(x) along the one axis that `total` sums."""
    difference = graph.producer(y, ops.Sub)
    top = difference and graph.producer(difference.inputs[1], ops.ReduceMax)
    if not (difference and top and top.attrs.axes == total.attrs.axes):
        return None
    x: Operand = difference.inputs[0]
    return x if len(top.attrs.axes) == 1 and is_one_tensor(x, top.inputs[0]) else None
