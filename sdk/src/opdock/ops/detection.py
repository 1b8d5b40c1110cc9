"""From a detector's raw outputs to its best boxes."""

import numpy as np

from opdock.ir import Operand, Operator
from opdock.ops.checks import require, require_rank
from opdock.records import dataclass


@dataclass(frozen=True, kw_only=True)
class DetectionPostProcess(Operator):
    """Decodes boxes against their anchors, and suppresses those that overlap better ones.

    Anchors are (y, x, height, width), and encodings are offsets from them in that order. Gives, all
    as floats and filled up with zeros: corners (top, left, bottom, right), classes, scores, and the
    number of detections.
    """

    classes: int
    """The scores may have one more, for the background, which comes first."""
    most: int
    iou_threshold: float
    score_threshold: float
    """Scores below this do not count."""
    scales: tuple[float, float, float, float]
    """What the encodings are divided by."""
    classes_per_box: int = 1
    most_per_class: int | None = None
    """If given, each class is suppressed on its own. Otherwise a box counts by its best class."""

    def infer(self, encodings: Operand, scores: Operand, anchors: Operand) -> tuple[Operand, ...]:
        require_rank(encodings, 3, "box encodings")
        require_rank(scores, 3, "scores")
        batch, boxes, coordinates = encodings.shape
        fits = (
            coordinates >= 4 and scores.shape[:2] == (batch, boxes) and anchors.shape == (boxes, 4)
        )
        require(
            fits, "the boxes {}, scores {} and anchors {} do not fit", encodings, scores, anchors
        )
        are_floats = encodings.dtype == scores.dtype == anchors.dtype == np.float32
        require(are_floats, "boxes, scores and anchors must be float32")
        has_classes = self.classes > 0 and scores.shape[2] - self.classes in (0, 1)
        require(has_classes, "the scores {} are not for {} classes", scores, self.classes)
        counts = self.most, self.classes_per_box - 1, self.most_per_class or 0
        require(min(counts) >= 0, "a number of detections is out of range")
        rows = scores.result((batch, self.most * self.classes_per_box))
        return rows.result((*rows.shape, 4)), rows, rows, scores.result((batch,))
