"""Operators that find elements.

Where the number found depends on the values, the result has room for the most that there can be,
and comes with a count. A reader slices by that count, so every kernel has fixed shapes.
"""

from dataclasses import field

import numpy as np

from opdock.ir import DType, Operand, Operator, resized
from opdock.ops.axis import AlongAxis
from opdock.ops.checks import require, require_indices, require_per_tensor, require_rank
from opdock.records import dataclass


@dataclass(frozen=True)
class _ArgExtreme(AlongAxis):
    """A search moves on only to a better value, so it passes over a NaN unless it starts there."""

    auxiliary_outputs = (0,)

    dtype: DType = field(default=np.dtype(np.int64))
    last: bool = False
    """Among equals, take the last and not the first."""

    def infer(self, x: Operand) -> Operand:
        require_per_tensor(x)
        require(x.shape[self.axis], "axis {} of {} is empty", self.axis, x)
        indices = x.result(resized(x.shape, self.axis, 1), self.dtype)
        require_indices(indices)
        return indices


class ArgMax(_ArgExtreme):
    """The index of the greatest element. The axis stays, with size 1."""


class ArgMin(_ArgExtreme):
    """The index of the least element. The axis stays, with size 1."""


@dataclass(frozen=True, kw_only=True)
class TopK(AlongAxis):
    """The `k` largest or smallest in order, and their int64 indices. Equals keep their order."""

    moves_data = True
    auxiliary_outputs = (1,)

    k: int
    largest: bool = True
    nan_is_least: bool = False
    """NaN counts as the least value, and not as the greatest."""

    def infer(self, x: Operand) -> tuple[Operand, Operand]:
        require_per_tensor(x)
        require(
            0 <= self.k <= x.shape[self.axis], "axis {} of {} has no top {}", self.axis, x, self.k
        )
        shape = resized(x.shape, self.axis, self.k)
        return x.result(shape), x.result(shape, np.int64)


class NonZero(Operator):
    """The coordinates of the non-zero elements as int64 rows, then rows of zeros; and the count."""

    auxiliary_outputs = (0, 1)

    def infer(self, x: Operand) -> tuple[Operand, Operand]:
        return x.result((x.size, x.rank), np.int64), x.result((), np.int64)


@dataclass(frozen=True)
class Unique(Operator):
    """Tells apart the slices along the first axis, in order of first appearance or sorted.

    Gives as int64: where each distinct slice first appears, which of them each slice is, how often
    each appears, and their count. The first and third are filled up with zeros.
    """

    auxiliary_outputs = (0, 1, 2, 3)

    sort: bool = False

    def infer(self, x: Operand) -> tuple[Operand, ...]:
        require(x.rank, "the input must have an axis")
        require_per_tensor(x)
        vector = x.result(x.shape[:1], np.int64)
        return vector, vector, vector, x.result((), np.int64)


@dataclass(frozen=True)
class NonMaxSuppression(Operator):
    """Picks boxes by falling score, passing over those that overlap one already picked.

    A box is two opposite corners, (y1, x1, y2, x2). Gives int32 indices and their scores, both
    filled up with zeros, and the int32 count.
    """

    auxiliary_outputs = (0, 2)

    most: int
    iou_threshold: float
    """A box is dropped when its intersection over union with a picked one is above this."""
    score_threshold: float = -np.inf
    """Only scores above this count."""
    sigma: float = 0.0
    """If positive, a picked box also scales the others' scores by exp(-iou² / (2 sigma))."""

    def infer(self, boxes: Operand, scores: Operand) -> tuple[Operand, ...]:
        require_rank(scores, 1, "scores")
        require(boxes.shape == (scores.size, 4), "the boxes {} do not fit scores {}", boxes, scores)
        require(boxes.dtype.kind == scores.dtype.kind == "f", "boxes and scores must be floats")
        picks = (self.most,)
        return scores.result(picks, np.int32), scores.result(picks), scores.result((), np.int32)
