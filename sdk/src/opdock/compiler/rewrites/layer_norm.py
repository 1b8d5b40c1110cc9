"""(x - mean) / sqrt(mean((x - mean)²) + epsilon) along an axis becomes LayerNorm.

Without the means that are taken off, and along the last axis, it becomes RmsNorm.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from opdock import ops
from opdock.compiler.rewrites.editor import Editor, rewriting
from opdock.compiler.rewrites.patterns import (
    as_line,
    is_modest,
    is_one_tensor,
    is_plain_float,
    number,
    other_factor,
)
from opdock.ir import Axes, Layout, Node, Operand, inverse
from opdock.ir.sizes import same

_Centring = tuple[str, Axes]
"""The name of a tensor that has its mean taken off, and the axes of that mean."""

_LEAST_EPSILON = 1e-13
"""With less, the factor that Keras gives an input might overflow it."""


@rewriting(ops.Div, ops.Mul)
def recognise_layer_norm(graph: Editor, node: Node[Any]) -> Operand | None:
    if not is_plain_float(node):
        return None
    for centred, radicand, gain in _quotients_by_roots(graph, node):
        difference = graph.producer(centred, ops.Sub)
        centring = difference and _centring(graph, difference)
        averaged, epsilon = _before_epsilon(graph, radicand)
        if difference and centring and centring == _variance_of(graph, averaged):
            x = difference.inputs[0]
            if epsilon >= 0 and same(x.shape, node.outputs[0].shape):
                return _times(graph, _normalized(graph, node, x, centring[1], epsilon), gain)
    return None


@rewriting(ops.Add)
def recognise_expanded_layer_norm(graph: Editor, node: Node[Any]) -> Operand | None:
    """x * k + (shift - mean * k), where k = gain / sqrt(variance + epsilon), as Keras writes it."""
    for scaled, offset in (node.inputs, node.inputs[::-1]) if is_plain_float(node) else ():
        product = graph.private_producer(scaled, ops.Mul)
        for x, radicand, gain in _quotients_by_roots(graph, product) if product else ():
            averaged, epsilon = _before_epsilon(graph, radicand)
            k = product and other_factor(product, x)
            mean, shift = _offset(graph, offset, k) if k else (None, None)
            if not mean or _variance_of(graph, averaged) != (x.name, mean.attrs.axes):
                continue
            is_sound = epsilon >= _LEAST_EPSILON and is_one_tensor(mean.inputs[0], x)
            is_tame = shift is None or (shift.data is not None and is_modest(shift.data))
            if is_sound and is_tame and same(x.shape, node.outputs[0].shape):
                y = _times(graph, _normalized(graph, node, x, mean.attrs.axes, epsilon), gain)
                return graph.add(ops.Add(), y, shift) if y and shift else y
    return None


def _times(graph: Editor, y: Operand | None, gain: Operand | None) -> Operand | None:
    return graph.add(ops.Mul(), y, gain) if y and gain else y


def _split_off_constant(
    graph: Editor, y: Operand, kind: type[ops.Add | ops.Mul]
) -> tuple[Operand, Operand | None]:
    """The variable and the constant of which `y` is the sum or the product, or else `y` alone."""
    node = graph.producer(y, kind)
    a, b = node.inputs if node else (y, y)
    return (a, b) if b.data is not None else (b, a) if a.data is not None else (y, None)


def _offset(graph: Editor, y: Operand, k: Operand) -> tuple[Node[Any] | None, Operand | None]:
    """The Mean and the shift, if `y` is shift - mean * k, or -mean * k + shift."""
    if difference := graph.producer(y, ops.Sub):
        shift, term = difference.inputs
    else:
        term, shift = _split_off_constant(graph, y, ops.Add)
    product = graph.producer(term, ops.Mul)
    factor = product and other_factor(product, k)
    if factor and not difference:
        negation = graph.producer(factor, ops.Neg)
        factor = negation and negation.inputs[0]
    return graph.producer(factor, ops.Mean) if factor else None, shift


@rewriting(ops.Div, ops.Mul)
def recognise_rms_norm(graph: Editor, node: Node[Any]) -> Operand | None:
    if not is_plain_float(node):
        return None
    for x, radicand, gain in _quotients_by_roots(graph, node):
        averaged, epsilon = _before_epsilon(graph, _before_reshape(graph, radicand))
        mean = _averaging(graph, _before_reshape(graph, averaged))
        root = mean and _before_square(graph, mean.inputs[0])
        is_own = mean and root and is_one_tensor(root, x) and mean.attrs.axes == (x.rank - 1,)
        fits = same(radicand.shape, (*x.shape[:-1], 1)) and same(x.shape, node.outputs[0].shape)
        if is_own and epsilon >= 0 and fits:
            return _times(graph, graph.copy(node, x, attrs=ops.RmsNorm(epsilon)), gain)
    return None


def _before_reshape(graph: Editor, y: Operand) -> Operand:
    reshape = graph.producer(y, ops.Reshape)
    return reshape.inputs[0] if reshape else y


def _averaging(graph: Editor, y: Operand) -> Node[Any] | None:
    """The Mean that gives `y`, or a Sum that is then divided by the size of the last axis."""
    scaling = graph.producer(y, ops.Mul, ops.Div)
    line = scaling and as_line(scaling)
    if not line:
        return graph.producer(y, ops.Mean)
    total = graph.producer(_before_reshape(graph, line.x), ops.Sum)
    count = total.inputs[0].shape[-1] if total else None
    is_mean = isinstance(count, int) and math.isclose(line.slope * count, 1, rel_tol=2**-23)
    return total if is_mean else None


def _before_epsilon(graph: Editor, y: Operand) -> tuple[Operand, float]:
    addition = graph.producer(y, ops.Add)
    x, _, epsilon = (addition and as_line(addition)) or (y, 1.0, 0.0)
    return x, epsilon


def _before_square(graph: Editor, y: Operand) -> Operand | None:
    square = graph.producer(y, ops.Mul, ops.Pow)
    if square is None:
        return None
    a, b = square.inputs
    is_square = is_one_tensor(a, b) if isinstance(square.attrs, ops.Mul) else number(b) == 2
    return a if is_square else None


def _normalized(
    graph: Editor, node: Node[Any], x: Operand, axes: Axes, epsilon: float
) -> Operand | None:
    if axes == (x.rank - 1,):
        return graph.copy(node, x, attrs=ops.LayerNorm(epsilon))
    if x.rank == 4 and axes == (graph.layout.index("C"),):
        there = graph.layout.axes_to(Layout.NHWC)  # the transpositions vanish on a backend in NHWC
        y = graph.add(ops.LayerNorm(epsilon), graph.transpose(x, there))
        return graph.copy(node, y, attrs=ops.Transpose(inverse(there)))
    return None


def _quotients_by_roots(
    graph: Editor, node: Node[Any]
) -> Iterator[tuple[Operand, Operand, Operand | None]]:
    """The ways to read `node` as a / sqrt(b), each with any modest constant that multiplies it."""
    a, b = node.inputs
    if isinstance(node.attrs, ops.Div):
        if root := graph.producer(b, ops.Sqrt):
            yield a, root.inputs[0], None
        return
    for dividend, factor in (a, b), (b, a):
        inverse_root, gain = _split_off_constant(graph, factor, ops.Mul)
        root = _inverted_root(graph, inverse_root)
        if root and (gain is None or (gain.data is not None and is_modest(gain.data))):
            yield dividend, root.inputs[0], gain


def _inverted_root(graph: Editor, y: Operand) -> Node[Any] | None:
    quotient = graph.producer(y, ops.Div)
    if quotient and number(quotient.inputs[0]) == 1:
        return graph.producer(quotient.inputs[1], ops.Sqrt)
    return graph.producer(y, ops.Rsqrt)


def _variance_of(graph: Editor, y: Operand) -> _Centring | None:
    """What `y` is the variance of. It may have the squared mean of the deviations taken off."""
    correction = graph.uses.writer(y)
    if correction and correction.attrs in (ops.Sub(), ops.Sub(ops.Activation(0))):
        y, square = correction.inputs
        root = _before_square(graph, square)
        mean = root and graph.producer(root, ops.Mean)
        deviations = mean and graph.producer(mean.inputs[0], ops.Sub)
        centring = deviations and _centring(graph, deviations)
        is_zero = mean and centring and centring[1] == mean.attrs.axes  # but for its rounding
        return centring if is_zero and centring == _mean_square_of(graph, y) else None
    return _mean_square_of(graph, y)


def _mean_square_of(graph: Editor, y: Operand) -> _Centring | None:
    mean = graph.producer(y, ops.Mean)
    if mean is None:
        return None
    if root := _before_square(graph, mean.inputs[0]):
        difference = graph.producer(root, ops.Sub)
    else:
        difference = graph.producer(mean.inputs[0], ops.SquaredDifference)
    centring = difference and _centring(graph, difference)
    return centring if centring and centring[1] == mean.attrs.axes else None


def _centring(graph: Editor, difference: Node[Any]) -> _Centring | None:
    x, subtracted = difference.inputs
    mean = graph.producer(subtracted, ops.Mean)
    return (x.name, mean.attrs.axes) if mean and is_one_tensor(mean.inputs[0], x) else None
