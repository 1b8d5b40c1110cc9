"""Operators that find elements."""

import numpy as np

from opdock import ops
from opdock.formats.tflite.lowering.table import Lower, builtin
from opdock.formats.tflite.lowering.writer import TfliteWriter
from opdock.ir import Operand
from opdock.ir.sizes import span
from opdock.ops.checks import checked_axis, require, require_rank


def _arg_extreme(kind: type[ops.ArgMax | ops.ArgMin]) -> Lower:
    def lower(g: TfliteWriter, x: Operand, along: Operand) -> Operand:
        axis = checked_axis(g.integer(along), x.rank)
        return g.squeeze(g.op(kind(axis, g.output.dtype), x), axis)

    return lower


builtin("ARG_MAX", "ArgMaxOptions")(_arg_extreme(ops.ArgMax))
builtin("ARG_MIN", "ArgMinOptions")(_arg_extreme(ops.ArgMin))


@builtin("TOPK_V2")
def top_k(g: TfliteWriter, x: Operand, k: Operand) -> list[Operand]:
    values, indices = g.op_outputs(ops.TopK(k=g.integer(k), nan_is_least=True), x)
    return [values, g.cast(indices, g.outputs[-1].dtype)]


@builtin("WHERE")
def where(g: TfliteWriter, x: Operand) -> Operand:
    places, count = g.op_outputs(ops.NonZero(), g.plain(x))
    return g.cast(g.slice(places, {0: span(0, g.integer(count))}), g.output.dtype)


@builtin("UNIQUE", "UniqueOptions")
def unique(g: TfliteWriter, x: Operand) -> list[Operand]:
    require_rank(x, 1, "input")
    firsts, which, _, count = g.op_outputs(ops.Unique(), x)
    values = g.op(ops.Gather(), x, g.slice(firsts, {0: span(0, g.integer(count))}))
    return [values, g.cast(which, g.outputs[-1].dtype)]


@builtin("NON_MAX_SUPPRESSION_V4")
@builtin("NON_MAX_SUPPRESSION_V5")
def non_max_suppression(
    g: TfliteWriter,
    boxes: Operand,
    scores: Operand,
    most: Operand,
    overlap: Operand,
    least_score: Operand,
    softness: Operand | None = None,
) -> list[Operand]:
    # The format drops a box whose overlap equals the threshold too.
    threshold = float(np.nextafter(np.float32(g.number(overlap)), np.float32(-np.inf)))
    sigma = 0.0 if softness is None else g.number(softness)
    require(sigma >= 0, f"sigma must not be negative, but is {sigma}")
    attrs = ops.NonMaxSuppression(g.integer(most), threshold, g.number(least_score), sigma)
    picks, picked_scores, count = g.op_outputs(attrs, boxes, scores)
    return [picks, count] if softness is None else [picks, picked_scores, count]
