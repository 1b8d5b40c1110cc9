"""A detector's last step."""

import numpy as np

from opdock import Node, ops
from opdock_cpu.formulas import Array, on_stored
from opdock_cpu.suppression import best_apart

_Detections = tuple[Array, Array, int]
"""The box and the class of each row of the result, and the count that is reported."""


@on_stored("DetectionPostProcess")
def post_process(
    node: Node[ops.DetectionPostProcess], encodings: Array, scores: Array, anchors: Array
) -> tuple[Array, ...]:
    attrs = node.attrs
    corners, classes, kept_scores, counts = (np.zeros(y.shape, y.dtype) for y in node.outputs)
    detect = _by_best_class if attrs.most_per_class is None else _by_each_class
    for image, image_scores in enumerate(scores[..., -attrs.classes :]):
        boxes = _decoded(encodings[image, :, :4], anchors, attrs.scales)
        picks, picked_classes, counts[image] = detect(attrs, boxes, image_scores)
        rows = image, slice(len(picks))
        corners[rows], classes[rows] = boxes[picks], picked_classes
        kept_scores[rows] = image_scores[picks, picked_classes]
    return corners, classes, kept_scores, counts


def _decoded(encodings: Array, anchors: Array, scales: tuple[float, ...]) -> Array:
    # With the boxes along the last axis, NumPy's inner loops are long.
    offsets = np.ascontiguousarray(encodings.T) / np.array(scales)[:, None]
    places, sizes = np.split(np.ascontiguousarray(anchors.T), 2)
    centres = (offsets[:2] * sizes + places).astype(np.float32)
    halves = (np.exp(offsets[2:]) * sizes / 2).astype(np.float32)
    return np.concatenate([centres - halves, centres + halves]).T


def _picks(attrs: ops.DetectionPostProcess, boxes: Array, scores: Array, most: int) -> Array:
    counted = np.flatnonzero(scores >= np.float32(attrs.score_threshold))
    return best_apart(boxes, scores, counted, most, attrs.iou_threshold)


def _by_best_class(attrs: ops.DetectionPostProcess, boxes: Array, scores: Array) -> _Detections:
    picks = _picks(attrs, boxes, scores.max(axis=1), attrs.most)
    best = np.argsort(-scores[picks], axis=1, kind="stable")[:, : attrs.classes_per_box]
    return picks.repeat(best.shape[1]), best.ravel(), len(picks)


def _by_each_class(attrs: ops.DetectionPostProcess, boxes: Array, scores: Array) -> _Detections:
    most = min(attrs.most, attrs.most_per_class or 0)
    by_class = [_picks(attrs, boxes, column, most) for column in scores.T]
    picks = np.concatenate(by_class)
    classes = np.repeat(np.arange(attrs.classes), [len(own) for own in by_class])
    best = np.argsort(-scores[picks, classes], kind="stable")[: attrs.most]
    return picks[best], classes[best], len(best)
