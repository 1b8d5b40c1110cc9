"""x times a gate that is a function of x becomes Gelu or HardSwish.

Exporters order and group the factors in many ways, so the match is on coefficients, not on shapes
of the graph: x * (a * f(p(x)) + b), for a polynomial p and an f that is erf, tanh or a clamp.
The numbers in p must all be positive and modest, so that no terms cancel or overflow on the way.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce
from itertools import zip_longest
from typing import Any

import numpy as np

from opdock import ops
from opdock.compiler.rewrites.editor import Editor, clamps, rewriting
from opdock.compiler.rewrites.patterns import (
    is_modest_factor,
    is_one_tensor,
    is_plain_float,
    line_to,
    number,
)
from opdock.ir import Node, Operand, Operator
from opdock.ir.sizes import same

_DEEPEST = 6
_TANH_GAIN = math.sqrt(2 / math.pi)

_Polynomial = list[float]
"""Coefficients, lowest power first."""


@rewriting(ops.Mul, ops.Div)
def recognise_gated_activation(graph: Editor, node: Node[Any]) -> Operand | None:
    if not is_plain_float(node):
        return None
    gain, factors = _factors(graph, node, _DEEPEST)
    if len(factors) != 2:
        return None
    for x, gate in factors, factors[::-1]:
        attrs = _activation(graph, x, gate, gain)
        if attrs and same(x.shape, node.outputs[0].shape):
            return graph.copy(node, x, attrs=attrs)
    return None


def _coefficient(x: Operand) -> float | None:
    value = number(x)
    return value if value is not None and value > 0 and is_modest_factor(value) else None


def _factors(graph: Editor, node: Node[Any], depth: int) -> tuple[float, list[Operand]]:
    """A product, as one number and the other operands."""
    gain, factors, parts = 1.0, [], node.inputs
    if isinstance(node.attrs, ops.Div):
        if not (divisor := _coefficient(parts[1])):
            return 1.0, [node.outputs[0]]
        gain, parts = 1 / divisor, parts[:1]
    for part in parts:
        if value := _coefficient(part):
            gain *= value
        elif depth and (product := graph.private_producer(part, ops.Mul, ops.Div)):
            inner_gain, inner_factors = _factors(graph, product, depth - 1)
            gain *= inner_gain
            factors += inner_factors
        else:
            factors.append(part)
    return (gain, factors) if is_modest_factor(gain) else (1.0, [node.outputs[0]])


def _activation(graph: Editor, x: Operand, gate: Operand, gain: float) -> Operator | None:
    squashed, slope, intercept = line_to(graph, gate)
    offset, scale = gain * intercept, gain * slope
    node = graph.uses.writer(squashed)
    if node is None:
        return None
    if isinstance(node.attrs, ops.Erf | ops.Tanh):
        inner = _polynomial(graph, node.inputs[0], x, _DEEPEST) or []
        is_tanh = isinstance(node.attrs, ops.Tanh)
        wanted = [0, _TANH_GAIN, 0, 0.044715 * _TANH_GAIN] if is_tanh else [0, math.sqrt(0.5)]
        return ops.Gelu(is_tanh) if _near([offset, scale, *inner], [0.5, 0.5, *wanted]) else None
    if isinstance(node.attrs, ops.Clip):
        bounds = node.attrs.low, node.attrs.high
        inner = _polynomial(graph, node.inputs[0], x, _DEEPEST) or []
    elif isinstance(node.attrs, ops.Add) and clamps(node):
        bounds = node.attrs.activation
        inner = _combination(graph, node, x, _DEEPEST) or []
    else:
        return None
    scaled = [scale * value for value in (*bounds, *inner)]
    return ops.HardSwish() if _near([offset, *scaled], [0, 0, 1, 1 / 2, 1 / 6]) else None


def _polynomial(graph: Editor, y: Operand, x: Operand, depth: int) -> _Polynomial | None:
    """`y` as a polynomial in `x`."""
    if is_one_tensor(y, x):
        return [0.0, 1.0]
    if value := _coefficient(y):
        return [value]
    node = graph.producer(y, ops.Add, ops.Mul, ops.Div, ops.Pow)
    return _combination(graph, node, x, depth - 1) if node and depth else None


def _combination(graph: Editor, node: Node[Any], x: Operand, depth: int) -> _Polynomial | None:
    """The same for a node's result, before any fused activation."""
    a = _polynomial(graph, node.inputs[0], x, depth)
    b = a and _polynomial(graph, node.inputs[1], x, depth)
    if not a or not b:
        return None
    match node.attrs, b:
        case ops.Add(), _:
            result = [p + q for p, q in zip_longest(a, b, fillvalue=0.0)]
        case ops.Mul(), _:
            result = np.convolve(a, b).tolist()
        case ops.Div(), [divisor]:
            result = [value / divisor for value in a]
        case ops.Pow(), [2 | 3 as exponent]:
            result = reduce(np.convolve, [a] * int(exponent), np.ones(1)).tolist()
        case _:
            return None
    is_usable = len(result) <= 4 and all(map(is_modest_factor, filter(None, result)))
    return result if is_usable else None


def _near(found: Sequence[float], wanted: Sequence[float]) -> bool:
    """Equal but for the rounding of the file's constants."""
    pairs = zip(found, wanted, strict=False)
    return len(found) == len(wanted) and all(math.isclose(a, b, rel_tol=1e-5) for a, b in pairs)
