"""What a graph computes twice is computed once, and what changes nothing not at all."""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import Any

from opdock import ops
from opdock.compiler.rewrites.editor import Editor, Replacement, Rewrite, clamps, rewriting
from opdock.compiler.rewrites.patterns import as_line
from opdock.ir import Node, Operand, Operator
from opdock.ir.uses import computation


@rewriting(ops.Add, ops.Sub, ops.Mul, ops.Div)
def drop_neutral_arithmetic(graph: Editor, node: Node[Any]) -> Operand | None:
    """x * 1, x / 1 and x - 0. Not x + 0, which turns -0 into 0, and so 1 / x into +inf."""
    line = None if clamps(node) else as_line(node)
    if line is None or line.slope != 1 or line.intercept != 0:
        return None
    is_shift = isinstance(node.attrs, ops.Add | ops.Sub)
    return None if is_shift and math.copysign(1, line.intercept) > 0 else line.x


def sharing_repeated_work(*kinds: type[Operator]) -> Rewrite:
    """A rewrite for one sweep. It remembers the nodes that it sees, so it comes last.

    To describe a computation in full is costly. So that is done only once a second node of the same
    operator reads the same variables.
    """
    undescribed: dict[Hashable, Node[Any] | None] = {}
    firsts: dict[Hashable, Node[Any]] = {}

    @rewriting(*kinds)
    def share(graph: Editor, node: Node[Any]) -> Replacement:
        if not node.attrs.is_repeatable:
            return None
        sketch = type(node.attrs), *[x.name for x in node.variable_inputs]
        earlier = undescribed.setdefault(sketch, node)
        if earlier is node:
            return None
        if earlier is not None:
            firsts[computation(earlier)], undescribed[sketch] = earlier, None
        key = computation(node)
        first = firsts.get(key)
        if first and graph.uses.writer(first.outputs[0]) is first:
            return first.outputs
        firsts[key] = node
        return None

    return share
