"""Small shapes of a graph that several rewrites look for, and the constants that they accept."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from opdock import ops
from opdock.compiler.rewrites.editor import Editor, clamps
from opdock.ir import Array, Node, Operand
from opdock.ir.sizes import same

LONGEST_CHAIN = 8
"""How many nodes a rewrite looks back through, which keeps a sweep linear."""

MODEST = 2.0**16
"""Rewrites that regroup arithmetic take only constants of this magnitude or less.

Regrouping changes the values on the way to a result. With modest constants, those stay within a
few such factors of the inputs, so only an input near the end of float32's range can overflow in
one grouping and not in the other, as it can with the order of any sum.
"""


class Line(NamedTuple):
    """slope * x + intercept"""

    x: Operand
    slope: float = 1.0
    intercept: float = 0.0

    @property
    def is_modest(self) -> bool:
        return is_modest_factor(self.slope) and abs(self.intercept) <= MODEST


def is_modest_factor(value: float) -> bool:
    """Whether both `value` and its reciprocal are modest. Zero is not: it makes NaN of infinity."""
    return 1 / MODEST <= abs(value) <= MODEST


def is_modest(values: Array) -> bool:
    """Whether every value is, which NaN is not."""
    return bool(values.min(initial=0) >= -MODEST and values.max(initial=0) <= MODEST)


def is_wide_float(x: Operand) -> bool:
    """float16 is left alone: its range is so small that each step's overflow shows in a result."""
    return x.dtype.kind == "f" and x.dtype.itemsize > 2


def is_plain_float(node: Node[Any]) -> bool:
    """Whether a node gives wide floats and has no fused activation."""
    return is_wide_float(node.outputs[0]) and not clamps(node)


def is_one_tensor(a: Operand, b: Operand) -> bool:
    return a.name == b.name


def other_factor(product: Node[Any], x: Operand) -> Operand | None:
    a, b = product.inputs
    return b if is_one_tensor(a, x) else a if is_one_tensor(b, x) else None


def number(x: Operand) -> float | None:
    """The value of a constant that is one floating-point number."""
    if x.data is None or x.size != 1 or x.dtype.kind != "f":
        return None
    return float(x.data.item())


def as_line(node: Node[Any]) -> Line | None:
    """An Add, Sub, Mul or Div with a single number."""
    a, b = node.inputs
    is_first = number(b) is not None
    x, value = (a, number(b)) if is_first else (b, number(a))
    if value is None or not same(x.shape, node.outputs[0].shape):
        return None
    match node.attrs:
        case ops.Add():
            return Line(x, 1.0, value)
        case ops.Sub():
            return Line(x, 1.0, -value) if is_first else Line(x, -1.0, value)
        case ops.Mul():
            return Line(x, value)
    return Line(x, 1 / value) if is_first and value else None


def line_to(graph: Editor, y: Operand) -> Line:
    """`y` as a function of what comes before the modest arithmetic that only leads to it."""
    line = Line(y)
    for _ in range(LONGEST_CHAIN):
        node = graph.private_producer(line.x, ops.Add, ops.Sub, ops.Mul, ops.Div)
        step = as_line(node) if node else None
        if step is None or not step.is_modest:
            break
        longer = Line(step.x, line.slope * step.slope, line.slope * step.intercept + line.intercept)
        if not longer.is_modest:
            break
        line = longer
    return line


def connected(seeds: Iterable[str], links: Iterable[tuple[str, str]]) -> set[str]:
    """The names that can be reached from `seeds`, along links in either direction."""
    return set().union(*regions(seeds, links))


def regions(seeds: Iterable[str], links: Iterable[tuple[str, str]]) -> Iterator[set[str]]:
    """The same, as one set for each group of names that can reach each other."""
    neighbours: dict[str, list[str]] = defaultdict(list)
    for a, b in links:
        neighbours[a].append(b)
        neighbours[b].append(a)
    seen: set[str] = set()
    for seed in seeds:
        found, pending = set(), [] if seed in seen else [seed]
        while pending:
            name = pending.pop()
            found.add(name)
            pending += neighbours.pop(name, ())
        if found:
            seen |= found
            yield found
