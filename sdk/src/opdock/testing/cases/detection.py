"""Operators on boxes. Those lie on a grid and thresholds off it, so rounding decides nothing."""

import math
from collections.abc import Sequence

import numpy as np

from opdock import ops
from opdock.ir import Array, Operand, Shape
from opdock.testing.cases.catalog import cases_of
from opdock.testing.cases.sketch import Sketch

_COUNT = 24
_OVERLAPS = (0.5003, 0.1003, 1.0)


def _distinct_scores(case: Sketch, shape: Shape) -> Operand:
    count = math.prod(shape)
    scores = (case.random.permutation(count) + 0.37) / max(count, 1)
    return case.given("scores", scores.round(4).astype(case.dtype).reshape(shape))


def _in_order(corners: Array) -> Array:
    return np.sort(corners.reshape(-1, 2, 2), axis=1).reshape(-1, 4)


@cases_of("NonMaxSuppression", types=("float32", "float64"), count=_COUNT)
def non_max_suppression(case: Sketch) -> Sequence[Operand]:
    count = case.pick("boxes", (1, 2, 5, 17, 33, 0))
    corners = case.random.integers(0, 9, (count, 4)) / 8
    if not case.flag("corners in any order"):
        corners = _in_order(corners)
    attrs = ops.NonMaxSuppression(
        most=case.pick("most", (1, 3, 40)),
        iou_threshold=case.pick("overlap", _OVERLAPS),
        score_threshold=case.pick("least score", (-math.inf, 0.4003)),
        sigma=case.pick("sigma", (0.0, 0.0, 0.5)),
    )
    boxes = case.given("boxes", corners.astype(case.dtype))
    return case.add(attrs, boxes, _distinct_scores(case, (count,)))


@cases_of("DetectionPostProcess", types=("float32",), count=_COUNT)
def post_process(case: Sketch) -> Sequence[Operand]:
    batch, count = case.pick("batch", (1, 1, 2)), case.pick("boxes", (1, 2, 5, 17, 33))
    classes, is_by_class = case.pick("classes", (1, 2, 5)), case.flag("by class")
    attrs = ops.DetectionPostProcess(
        classes=classes,
        most=case.pick("most", (1, 3, 40)),
        iou_threshold=case.pick("overlap", _OVERLAPS),
        score_threshold=case.pick("least score", (0.0, 0.4003)),
        scales=case.pick("scales", ((10.0, 10.0, 5.0, 5.0), (8.0, 12.0, 4.0, 6.0))),
        classes_per_box=1 if is_by_class else min(case.pick("classes per box", (1, 2)), classes),
        most_per_class=case.pick("most per class", (1, 4)) if is_by_class else None,
    )
    coordinates = case.pick("coordinates", (4, 4, 6))
    encodings = case.random.integers(-8, 9, (batch, count, coordinates)).astype(case.dtype) / 4
    scores = _distinct_scores(case, (batch, count, classes + case.flag("background")))
    anchors = case.random.integers(2, 7, (count, 4)).astype(case.dtype) / 8
    return case.add(
        attrs,
        case.given("encodings", encodings),
        scores,
        case.given("anchors", anchors, constant=True),
    )


@cases_of("BilinearSample", types=("float32",), count=_COUNT)
def bilinear_sample(case: Sketch) -> Sequence[Operand]:
    batch, height, width = case.batch(), case.size("height"), case.size("width")
    channels, points = case.pick("channels", (1, 3, 2, 19)), case.pick("points", (1, 7, 130))
    attrs = ops.BilinearSample((height, width), case.pick("outside", ("zeros", "border")))
    rows, columns = (
        case.given(name, case.random.integers(-12, 4 * size + 8, (batch, points)).astype("f") / 4)
        for name, size in (("rows", height), ("columns", width))
    )
    return case.add(attrs, case.tensor("pixels", (batch, height * width, channels)), rows, columns)


@cases_of("RoiAlign", types=("float32", "float64"), count=_COUNT)
def roi_align(case: Sketch) -> Sequence[Operand]:
    batch, height, width = case.pick("batch", (1, 2)), case.size("height"), case.size("width")
    attrs = ops.RoiAlign(
        case.pick("cells", ((1, 1), (2, 2), (2, 3))),
        mode=case.pick("mode", ("mean", "max")),
        samples=case.pick("samples", (0, 1, 2)),
        scale=case.pick("scale", (1.0, 0.5)),
        half_pixel=case.pick("half pixel", (True, False)),
    )
    count = case.pick("boxes", (1, 2, 5, 0))
    corners = _in_order(case.random.integers(-2, 9, (count, 4))) + np.array([0, 0, 1, 1]) / 7 + 0.03
    images = case.random.integers(0, batch, count)
    return case.add(
        attrs,
        case.tensor("x", case.image(batch, height, width, case.long_size("channels", most=17))),
        case.given("boxes", corners.round(4).astype(case.dtype), constant=True),
        case.given("images", images.astype(case.pick("index type", (np.int64, np.int32)))),
    )
