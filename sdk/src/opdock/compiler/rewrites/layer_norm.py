"""(x - mean) / sqrt(mean((x - mean)²) + epsilon) along an axis becomes LayerNorm.

Without the means that are taken off, and along the last axis, it becomes RmsNorm.
"""

import math
from typing import Any

from opdock import ops
from opdock.compiler.rewrites.editor import Editor, rewriting
from opdock.compiler.rewrites.patterns import as_line, is_one_tensor, is_plain_float, number
from opdock.ir import Axes, Layout, Node, Operand, inverse
from opdock.ir.sizes import same

_Centring = tuple[str, Axes]
"""The name of a tensor that has its mean taken off, and the axes of that mean."""


@rewriting(ops.Div, ops.Mul)
def recognise_layer_norm(graph: Editor, node: Node[Any]) -> Operand | None:
    if not is_plain_float(node):
        return None
    for centred, radicand in _quotients_by_roots(graph, node):
        difference = graph.producer(centred, ops.Sub)
        centring = difference and _centring(graph, difference)
        averaged, epsilon = _before_epsilon(graph, radicand)
        if difference and centring and centring == _variance_of(graph, averaged):
            x = difference.inputs[0]
            if epsilon >= 0 and same(x.shape, node.outputs[0].shape):
                return _normalized(graph, node, x, centring[1], epsilon)
    return None


@rewriting(ops.Div, ops.Mul)
def recognise_rms_norm(graph: Editor, node: Node[Any]) -> Operand | None:
    if not is_plain_float(node):
        return None
    for x, radicand in _quotients_by_roots(graph, node):
        averaged, epsilon = _before_epsilon(graph, _before_reshape(graph, radicand))
        mean = _averaging(graph, _before_reshape(graph, averaged))
        root = mean and _before_square(graph, mean.inputs[0])
        is_own = mean and root and is_one_tensor(root, x) and mean.attrs.axes == (x.rank - 1,)
        if is_own and epsilon >= 0 and same(radicand.shape, (*x.shape[:-1], 1)):
            return graph.copy(node, x, attrs=ops.RmsNorm(epsilon))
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


def _quotients_by_roots(graph: Editor, node: Node[Any]) -> list[tuple[Operand, Operand]]:
    """The ways to read `node` as a / sqrt(b)."""
    a, b = node.inputs
    if isinstance(node.attrs, ops.Div):
        roots = [(a, graph.producer(b, ops.Sqrt))]
    else:
        roots = [(a, _inverted_root(graph, b)), (b, _inverted_root(graph, a))]
    return [(dividend, root.inputs[0]) for dividend, root in roots if root]


def _inverted_root(graph: Editor, y: Operand) -> Node[Any] | None:
    quotient = graph.producer(y, ops.Div)
    if quotient and number(quotient.inputs[0]) == 1:
        return graph.producer(quotient.inputs[1], ops.Sqrt)
    return graph.producer(y, ops.Rsqrt)


def _variance_of(graph: Editor, y: Operand) -> _Centring | None:
    """What `y` is the variance of."""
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
