"""Operators that find elements. Most have a shape that only a run can tell."""

import math
from itertools import product
from typing import Literal

import numpy as np

from opdock import ops
from opdock.formats.onnx.lowering.table import lowers
from opdock.formats.writer import Writer
from opdock.ir import Operand
from opdock.ir.sizes import least, same, span
from opdock.ops.checks import require, require_rank


def _first(g: Writer, rows: Operand, count: int) -> Operand:
    return g.slice(rows, {0: span(0, count)})


def _coordinates(g: Writer, x: Operand) -> Operand:
    rows, count = g.op_outputs(ops.NonZero(), x)
    return rows if same(x.size, 0) else _first(g, rows, g.integer(count))


@lowers("TopK")
def top_k(
    g: Writer, x: Operand, k: Operand, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> tuple[Operand, ...]:
    return g.op_outputs(ops.TopK(axis, k=g.integer(k), largest=bool(largest)), x)


@lowers("NonZero")
def non_zero(g: Writer, x: Operand) -> Operand:
    return g.transpose(_coordinates(g, x), (1, 0))


@lowers("Compress")
def compress(g: Writer, x: Operand, condition: Operand, *, axis: int | None = None) -> Operand:
    require_rank(condition, 1, "condition")
    if axis is None:
        x, axis = g.reshape(x, [x.size]), 0
    return g.op(ops.Gather(axis), x, g.squeeze(_coordinates(g, condition), 1))


@lowers("Unique")
def unique(g: Writer, x: Operand, *, axis: int | None = None, sorted: int = 1) -> list[Operand]:
    if axis is None:
        x, axis = g.reshape(x, [x.size]), 0
    found = g.op_outputs(ops.Unique(bool(sorted)), g.move_axis(x, axis, 0))
    firsts, which, tallies, count = found
    distinct = g.integer(count)
    firsts = _first(g, firsts, distinct)
    return [g.op(ops.Gather(axis), x, firsts), firsts, which, _first(g, tallies, distinct)]


@lowers("NonMaxSuppression")
def non_max_suppression(
    g: Writer,
    boxes: Operand,
    scores: Operand,
    most: Operand | None = None,
    iou_threshold: Operand | None = None,
    score_threshold: Operand | None = None,
    *,
    center_point_box: Literal[0, 1] = 0,
) -> Operand:
    require_rank(scores, 3, "scores")
    batch, classes, count = scores.shape
    require(boxes.shape == (batch, count, 4), f"the boxes {boxes} do not fit scores {scores}")
    attrs = ops.NonMaxSuppression(
        least(g.integer(most), count) if most else 0,
        g.number(iou_threshold) if iou_threshold else 0.0,
        g.number(score_threshold) if score_threshold else -math.inf,
    )
    if attrs.most <= 0 or not g.unroll(batch * classes):
        return g.full((0, 3), 0, np.int64)
    if center_point_box:
        centres = g.slice(boxes, {2: range(2)})
        halves = g.mul(g.slice(boxes, {2: range(2, 4)}), 0.5)
        boxes = g.concat([g.sub(centres, halves), g.add(centres, halves)], 2)
    images = [(g.pick(boxes, 0, image), g.pick(scores, 0, image)) for image in range(batch)]
    found = [
        g.op_outputs(attrs, own_boxes, g.pick(own_scores, 0, label))
        for (own_boxes, own_scores), label in product(images, range(classes))
    ]
    picks, _, counts = zip(*found, strict=True)
    # One count for all the classes, so that the plan pauses only once.
    limits = g.reshape(g.stack(counts, 0), (batch, classes, 1))
    slots = _coordinates(g, g.less(g.positions(attrs.most, 2, 3, np.int32), limits))
    picked = g.op(ops.GatherNd(), g.reshape(g.stack(picks, 0), (batch, classes, -1)), slots)
    return g.concat([g.slice(slots, {1: range(2)}), g.unsqueeze(g.cast(picked, np.int64), 1)], 1)
