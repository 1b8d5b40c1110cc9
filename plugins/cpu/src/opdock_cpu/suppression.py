"""Non-maximum suppression."""

import numpy as np

from opdock import ops
from opdock_cpu.formulas import Array

_BLOCK = 48


def suppress(attrs: ops.NonMaxSuppression, boxes: Array, scores: Array) -> tuple[Array, Array]:
    """The indices of the boxes that are picked, and their scores."""
    candidates = np.flatnonzero(scores > attrs.score_threshold)
    if attrs.sigma > 0:
        return _soft(attrs, boxes, scores.copy(), candidates)
    picks = best_apart(boxes, scores, candidates, attrs.most, attrs.iou_threshold)
    return picks, scores[picks]


def best_apart(boxes: Array, scores: Array, candidates: Array, most: int, overlap: float) -> Array:
    """From the best down, each candidate that has no more than `overlap` with those picked.

    It goes a block at a time, since a detector's few picks are among the first of thousands.
    """
    order = candidates[np.argsort(-scores[candidates], kind="stable")]
    picks: list[int] = []
    for start in range(0, len(order) if most else 0, _BLOCK):
        block, earlier = order[start : start + _BLOCK].tolist(), len(picks)
        is_apart = _overlaps(boxes[picks + block], boxes[block]) <= overlap
        is_free = np.asarray(is_apart[:earlier].all(axis=0))
        for position, index in enumerate(block):
            if is_free[position]:
                picks.append(index)
                if len(picks) == most:
                    return np.array(picks, np.intp)
                is_free &= is_apart[earlier + position]
    return np.array(picks, np.intp)


def _soft(
    attrs: ops.NonMaxSuppression, boxes: Array, scores: Array, left: Array
) -> tuple[Array, Array]:
    """Each pick lowers the scores of the boxes that it overlaps."""
    picks: list[int] = []
    while left.size and len(picks) < attrs.most:
        best = left[scores[left].argmax()]
        picks.append(best)
        left = left[left != best]
        (overlap,) = _overlaps(boxes[[best]], boxes[left])
        scores[left] *= np.exp(-np.square(overlap) / (2 * attrs.sigma))
        left = left[(overlap <= attrs.iou_threshold) & (scores[left] > attrs.score_threshold)]
    return np.array(picks, np.intp), scores[picks]


def _overlaps(rows: Array, columns: Array) -> Array:
    """The intersection over the union of each pair. A box may name either corner first."""
    (low, high), (other_low, other_high) = _ends(rows), _ends(columns)
    sides = np.minimum(high[:, :, None], other_high[:, None])
    sides -= np.maximum(low[:, :, None], other_low[:, None])
    shared = np.maximum(sides, 0).prod(axis=0)
    both = np.add.outer((high - low).prod(axis=0), (other_high - other_low).prod(axis=0))
    return np.where(shared > 0, shared / (both - shared), 0)


def _ends(boxes: Array) -> tuple[Array, Array]:
    """The least and the greatest coordinates, as [axis, box]."""
    first, second = np.ascontiguousarray(boxes.T).reshape(2, 2, len(boxes))
    return np.minimum(first, second), np.maximum(first, second)
