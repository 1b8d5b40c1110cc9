"""What the models share: their input, and the way from raw scores to labels and results."""

import math
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from opdock import ops
from opdock.errors import UnsupportedError
from opdock.formats.writer import Writer
from opdock.ir import Operand
from opdock.ops.checks import require

Transform: TypeAlias = Literal["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"]
Floats: TypeAlias = Sequence[float]

_NEARLY_ZERO = 1e-7
_WINITZKI = 0.147


def samples(g: Writer, x: Operand, dtype: Any = np.float32) -> Operand:
    """[samples, features]. A vector is one sample."""
    require(x.rank in (1, 2), f"the input must have rank 1 or 2, not {x}")
    return g.cast(g.unsqueeze(x, 0) if x.rank == 1 else x, dtype)


def matrix(g: Writer, values: Floats, rows: int, x: Operand, what: str) -> Operand:
    """A list as rows, each with a value for each feature of `x`."""
    fits = rows > 0 and len(values) == rows * x.shape[1]
    require(fits, f"{len(values)} {what} do not make {rows} row(s) for {x}")
    return g.constant(np.reshape(values, (rows, -1)), x.dtype)


def transformed(g: Writer, scores: Operand, transform: str) -> Operand:
    if scores.shape[1] == 1 and transform not in ("NONE", "PROBIT"):
        # ONNX's reference applies it, and ONNX Runtime does not.
        raise UnsupportedError(f"the post_transform {transform} of one score is not supported")
    match transform:
        case "LOGISTIC":
            return g.op(ops.Sigmoid(), scores)
        case "SOFTMAX":
            return g.op(ops.Softmax(), scores)
        case "SOFTMAX_ZERO":  # a score of zero takes no part
            powers = g.op(ops.Exp(), g.sub(scores, g.op(ops.ReduceMax((1,)), scores)))
            powers = g.where(g.less(_NEARLY_ZERO, g.op(ops.Abs(), scores)), powers, 0)
            return g.div(powers, g.op(ops.Sum((1,)), powers))
        case "PROBIT":
            return _probit(g, scores)
    return scores


def _probit(g: Writer, shares: Operand) -> Operand:
    """sqrt(2) * erfinv(2 * p - 1), by Winitzki's approximation as in both of ONNX's runtimes."""
    x = g.sub(g.mul(shares, 2), 1)
    logarithm = g.op(ops.Log(), g.sub(1, g.mul(x, x)))
    middle = g.add(g.mul(logarithm, 0.5), 2 / (math.pi * _WINITZKI))
    root = g.op(ops.Sqrt(), g.sub(g.mul(middle, middle), g.div(logarithm, _WINITZKI)))
    size = g.op(ops.Sqrt(), g.op(ops.Relu(), g.mul(g.sub(root, middle), 2)))
    return g.mul(g.op(ops.Sign(), x), size)


def of_both_classes(g: Writer, score: Operand, transform: str, *, is_share: bool) -> Operand:
    """From the second class's score alone. If it is a share of 1, the first class has the rest."""
    if transform not in ("NONE", "LOGISTIC"):
        raise UnsupportedError(f"the post_transform {transform} of one score is not supported")
    first = g.sub(1, score) if is_share and transform == "NONE" else g.op(ops.Neg(), score)
    return transformed(g, g.concat([first, score], 1), transform)


def best_label(g: Writer, labels: Sequence[int], scores: Operand) -> Operand:
    require(len(labels) == scores.shape[1], f"{len(labels)} labels do not fit the scores {scores}")
    places = g.squeeze(g.op(ops.ArgMax(1), scores), 1)
    is_counting = list(labels) == list(range(len(labels)))
    return places if is_counting else g.op(ops.Gather(), g.constant(labels, np.int64), places)


def label_above(g: Writer, labels: Sequence[int], score: Operand, threshold: float) -> Operand:
    """The second label where the score is above the threshold, and the first elsewhere."""
    first, second = (g.constant(label, np.int64) for label in labels)
    return g.where(g.less(threshold, g.squeeze(score, 1)), second, first)
