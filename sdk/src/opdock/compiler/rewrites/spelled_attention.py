"""Attention and rotary positions, as exporters spell them out, become single operators."""

from __future__ import annotations

from dataclasses import replace
from functools import partial, reduce
from typing import Any

from opdock import ops
from opdock.compiler.rewrites.attention import unscaled
from opdock.compiler.rewrites.editor import Editor, rewriting
from opdock.compiler.rewrites.patterns import (
    is_modest_factor,
    is_one_tensor,
    is_plain_float,
    number,
    other_factor,
)
from opdock.ir import Node, Operand, Shape
from opdock.ir.sizes import same
from opdock.records import dataclass

_MOST_MASKS = 3


@dataclass(frozen=True)
class _Scores:
    """How the input of a softmax comes from a product of queries and keys."""

    product: Node[Any]
    scale: float
    soft_cap: float = 0.0
    masks: tuple[Operand, ...] = ()
    """Whatever is added to them, such as a bias for relative positions."""


@dataclass(frozen=True)
class _Filling:
    """A `Select` between the scores and a number, as `masked_fill` and Keras write a mask."""

    condition: Operand
    fill: float
    fills_if_true: bool


@rewriting(ops.BatchMatMul)
def recognise_attention(graph: Editor, node: Node[Any]) -> Operand | None:
    weights, values = node.inputs
    if node.attrs != ops.BatchMatMul() or not is_plain_float(node) or weights.rank not in (3, 4):
        return None
    heads = _before_regrouping(graph, weights)
    softmax, is_guarded = _softmax_before(graph, heads)
    if softmax is None or softmax.attrs.axis != heads.rank - 1:
        return None
    unfilled, filling = _before_filling(graph, softmax)
    scores = _scores(graph, unfilled, softmax.attrs.beta)
    if scores is None or scores.product.attrs.transpose_a:
        return None
    products = scores.product.outputs[0]
    if not (all(_fills(x, products) for x in scores.product.inputs) and _fills(values, weights)):
        return None
    # The fill will stand in the mask, where no other value may be taken for it.
    if filling and (scores.masks or not filling.fill < 0):
        return None
    queries, query_factor = unscaled(graph, scores.product.inputs[0])
    keys, key_factor = _keys(graph, scores.product)
    scale = scores.scale * query_factor * key_factor
    if not is_modest_factor(scale):
        return None
    queries, keys, values = (_regrouped(graph, x, heads) for x in (queries, keys, values))
    shared = [_before_repeat(graph, x) for x in (keys, values)]
    if same(shared[0].shape[-3], shared[1].shape[-3]):
        keys, values = shared
    zeroed_rows: Any = "nan" if is_guarded else "none"
    attrs = ops.Attention(scale=scale, soft_cap=scores.soft_cap, zeroed_rows=zeroed_rows)
    mask = reduce(partial(graph.add, ops.Add()), scores.masks) if scores.masks else None
    if filling:
        attrs, mask = replace(attrs, fill=filling.fill), _as_mask(graph, filling, heads)
    inputs = (x and _at_rank(graph, x, 4) for x in (queries, keys, values, mask))
    return graph.reshape(graph.copy(node, *inputs, attrs=attrs), node.outputs[0].shape)


def _before_regrouping(graph: Editor, y: Operand) -> Operand:
    """The same matrices, before a `Reshape` that has split their batch or joined it."""
    reshape = graph.private_producer(y, ops.Reshape)
    x: Operand = reshape.inputs[0] if reshape else y
    return x if x.rank in (3, 4) and same(x.shape[-2:], y.shape[-2:]) else y


def _regrouped(graph: Editor, x: Operand, like: Operand) -> Operand:
    is_alike = x.rank == like.rank and x.shape[:-2] == like.shape[:-2]
    return x if is_alike else graph.reshape(x, (*like.shape[:-2], *x.shape[-2:]))


def _before_filling(graph: Editor, softmax: Node[Any]) -> tuple[Operand, _Filling | None]:
    (y,) = softmax.inputs
    if (select := graph.private_producer(y, ops.Select)) and softmax.attrs.beta == 1:
        condition, *sides = select.inputs
        for at, x in enumerate(sides):
            if (fill := number(sides[1 - at])) is not None and x.shape == y.shape:
                return x, _Filling(condition, fill, fills_if_true=bool(at))
    return y, None


def _as_mask(graph: Editor, filling: _Filling, scores: Operand) -> Operand:
    sides = graph.constant(filling.fill, scores.dtype), graph.constant(0, scores.dtype)
    return graph.add(ops.Select(), filling.condition, *sides[:: 1 if filling.fills_if_true else -1])


def _softmax_before(graph: Editor, weights: Operand) -> tuple[Node[Any] | None, bool]:
    """The Softmax that only leads to `weights`, and whether its NaNs become zeros on the way."""
    choice = graph.private_producer(weights, ops.Select)
    if choice is None:
        return graph.private_producer(weights, ops.Softmax), False
    condition, replacement, raw = choice.inputs
    is_nan = graph.private_producer(condition, ops.NotEqual)
    if (
        is_nan is None
        or number(replacement) != 0
        or not all(is_one_tensor(x, raw) for x in is_nan.inputs)
    ):
        return None, False
    return graph.producer(raw, ops.Softmax) if graph.uses.count(raw) == 3 else None, True


def _scores(graph: Editor, y: Operand, beta: float, masks: int = _MOST_MASKS) -> _Scores | None:
    if (inner := _before_regrouping(graph, y)) is not y and masks:
        scores = _scores(graph, inner, beta, masks - 1)
        if scores is None or not all(same(x.shape[:-2], inner.shape[:-2]) for x in scores.masks):
            return None
        return replace(scores, masks=tuple(_regrouped(graph, x, y) for x in scores.masks))
    addition = graph.private_producer(y, ops.Add)
    if addition is None or beta != 1 or not masks:
        return _unmasked_scores(graph, y, beta)
    for x, mask in addition.inputs, addition.inputs[::-1]:
        # Worth a guard: exporters often give a mask's sizes names of their own.
        if (scores := _scores(graph, x, 1.0, masks - 1)) and x.shape == y.shape:
            return replace(scores, masks=(*scores.masks, mask))
    return None


def _unmasked_scores(graph: Editor, y: Operand, factor: float) -> _Scores | None:
    x, slope = unscaled(graph, y)
    scale, soft_cap = factor * slope, 0.0
    if (cap := graph.private_producer(x, ops.Tanh)) and scale > 0:
        x, slope = unscaled(graph, cap.inputs[0])
        scale, soft_cap = scale * slope, scale
    product = graph.private_producer(x, ops.BatchMatMul)
    return _Scores(product, scale, soft_cap) if product else None


def _fills(x: Operand, scores: Operand) -> bool:
    """Whether `x` has a matrix for each one of the scores, and is not broadcast."""
    return x.shape[:-2] == scores.shape[:-2]


def _keys(graph: Editor, product: Node[Any]) -> tuple[Operand, float]:
    """The product's second side with a row for each key, and the factor that it was given."""
    keys, factor = unscaled(graph, product.inputs[1])
    if product.attrs.transpose_b:
        return keys, factor
    transpose = graph.producer(keys, ops.Transpose)
    *outer, rows, columns = transpose.attrs.axes if transpose else range(keys.rank)
    return graph.transpose(
        transpose.inputs[0] if transpose else keys, (*outer, columns, rows)
    ), factor


def _before_repeat(graph: Editor, y: Operand) -> Operand:
    """The heads that `y` has several times each, by a Tile between two Reshapes; or else `y`."""
    merge = graph.producer(y, ops.Reshape)
    tile = merge and graph.producer(merge.inputs[0], ops.Tile)
    if tile is None or y.rank != 4 or tile.inputs[0].rank != 5:
        return y
    batch, heads, single, *matrix = tile.inputs[0].shape
    repeats = tile.attrs.repeats[2]
    if not same(single, 1) or not same(tile.attrs.repeats, (1, 1, repeats, 1, 1)):
        return y
    if not repeats or not same(y.shape, (batch, heads * repeats, *matrix)):
        return y
    return graph.reshape(tile.inputs[0], (batch, heads, *matrix))


def _at_rank(graph: Editor, x: Operand, rank: int) -> Operand:
    return graph.reshape(x, (1,) * (rank - x.rank) + x.shape)


@rewriting(ops.Add)
def recognise_rope(graph: Editor, node: Node[Any]) -> Operand | None:
    """x * cosines + Concat(-second half of x, first half) * sines"""
    products = [graph.private_producer(x, ops.Mul) for x in node.inputs]
    if not is_plain_float(node) or products[0] is None or products[1] is None:
        return None
    for straight, crossed in (products[0], products[1]), (products[1], products[0]):
        for turned, sines in crossed.inputs, crossed.inputs[::-1]:
            x = _before_turn(graph, turned)
            cosines = x and other_factor(straight, x)
            if x and cosines and _are_tables(cosines.shape, sines.shape, x.shape):
                tables = (_at_rank(graph, table, x.rank) for table in (cosines, sines))
                return graph.copy(node, x, *tables, attrs=ops.Rope())
    return None


def _are_tables(cosines: Shape, sines: Shape, shape: Shape) -> bool:
    if not 0 < len(cosines) <= len(shape) or not same(cosines, sines):
        return False
    outer = zip(cosines[-2::-1], shape[-2::-1], strict=False)
    broadcasts = all(same(own, size) or same(own, 1) for own, size in outer)
    return broadcasts and same(cosines[-1], shape[-1])


def _before_turn(graph: Editor, y: Operand) -> Operand | None:
    """The `x` of which `y` is the negated second half, and then the first."""
    concat = graph.private_producer(y, ops.Concat)
    if concat is None or len(concat.inputs) != 2 or concat.attrs.axis != y.rank - 1:
        return None
    negation = graph.producer(concat.inputs[0], ops.Neg)
    second = negation and graph.producer(negation.inputs[0], ops.Slice)
    first = graph.producer(concat.inputs[1], ops.Slice)
    if first is None or second is None or not is_one_tensor(first.inputs[0], second.inputs[0]):
        return None
    x: Operand = first.inputs[0]
    half = x.shape[-1] // 2
    if not half or not same(x.shape, y.shape) or not same(2 * half, x.shape[-1]):
        return None
    is_forward = all(taken.step == 1 for part in (first, second) for taken in part.attrs.ranges)
    halves = first.attrs.ranges[-1], second.attrs.ranges[-1]
    return x if is_forward and halves == (range(half), range(half, 2 * half)) else None
