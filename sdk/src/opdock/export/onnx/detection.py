"""A detector's last step, around ONNX's NonMaxSuppression."""

import numpy as np
from onnx import TensorProto

from opdock import ops
from opdock.export.onnx.file import OnnxFile, Tensor, integers
from opdock.ir import Node


def write_detection(file: OnnxFile, node: Node[ops.DetectionPostProcess]) -> list[str]:
    attrs, (encodings, all_scores, anchors) = node.attrs, node.inputs
    boxes = _corners(file, node.attrs, encodings, anchors)
    width = all_scores.shape[2]
    scores = _columns(file, all_scores, width - attrs.classes, width)
    by_class = file.add("Transpose", scores, perm=(0, 2, 1))
    if attrs.most_per_class is None:
        rivals, most = file.add("ReduceMax", by_class, integers(1)), attrs.most
    else:
        rivals, most = by_class, min(attrs.most, attrs.most_per_class)

    # ONNX counts only the scores above its threshold. Each pick is an image, a class and a box.
    threshold = np.nextafter(np.array([attrs.score_threshold], np.float32), np.float32(-np.inf))
    iou = np.array([attrs.iou_threshold], np.float32)
    picks = file.add("NonMaxSuppression", boxes, rivals, integers(most), iou, threshold)
    count = file.add("Min", file.add("Shape", picks, end=1), integers(attrs.most))
    best, order = file.add_multiple("TopK", 2, file.add("GatherND", rivals, picks), count)
    picks = file.add("Gather", picks, order)
    classes, picked = (file.add("Gather", picks, np.array(n, np.int64), axis=1) for n in (1, 2))
    if attrs.most_per_class is None:
        best_classes = file.add("ArgMax", scores, axis=2, keepdims=0)
        classes = file.add("Gather", best_classes, picked, axis=1)
    else:
        classes = file.add("Unsqueeze", classes, integers(0))

    missing = file.add("Sub", integers(attrs.most), count)
    pads = file.add("Concat", integers(0), missing, axis=0)
    rows = (
        file.add("Gather", boxes, picked, axis=1),
        file.add("Cast", classes, to=TensorProto.FLOAT),
        file.add("Unsqueeze", best, integers(0)),
    )
    filled = [file.add("Pad", x, pads, None, integers(1)) for x in rows]
    return [*filled, file.add("Cast", count, to=TensorProto.FLOAT)]


def _corners(
    file: OnnxFile, attrs: ops.DetectionPostProcess, encodings: Tensor, anchors: Tensor
) -> str:
    offsets = file.add("Div", _columns(file, encodings, 0, 4), np.array(attrs.scales, np.float32))
    places, sizes = _columns(file, anchors, 0, 2), _columns(file, anchors, 2, 4)
    centres = file.add("Add", file.add("Mul", _columns(file, offsets, 0, 2), sizes), places)
    extents = file.add("Mul", file.add("Exp", _columns(file, offsets, 2, 4)), sizes)
    halves = file.add("Mul", extents, np.array(0.5, np.float32))
    sides = file.add("Sub", centres, halves), file.add("Add", centres, halves)
    return file.add("Concat", *sides, axis=2)


def _columns(file: OnnxFile, x: Tensor, start: int, stop: int) -> str:
    return file.add("Slice", x, integers(start), integers(stop), integers(-1))
