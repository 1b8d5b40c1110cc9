"""Operators that scale each element by what lies beside it."""

from collections.abc import Sequence

import numpy as np

from opdock import ops
from opdock.ir import Operand, Quantization, resized
from opdock.testing.cases.catalog import cases_of
from opdock.testing.cases.sketch import Sketch
from opdock.testing.cases.values import FLOATS, REALS, Values, stored_range

_RANKS = (1, 2, 2, 3, 4, 4, 4, 5)
_LOGITS = Values(-6, 6, ("ties", "bounds", "wide"))


@cases_of("LogSoftmax", "Softmax", types=REALS, count=32)
def softmax(case: Sketch) -> Sequence[Operand]:
    shape = case.shape(_RANKS)
    axis = case.axis(len(shape))
    shape = resized(shape, axis, shape[axis] or 1)
    if case.op == "LogSoftmax":
        x = case.tensor("x", shape, _LOGITS)
        return case.add(ops.LogSoftmax(axis), x, quantization=case.result(x, Values(-16, 16)))

    attrs = ops.Softmax(axis, case.pick("beta", (1.0, 1.0, 0.5, 1.7)))
    if case.is_quantized:
        least, most = stored_range(case.dtype)
        x, usual = case.tensor("x", shape, _LOGITS), Quantization(1 / (most - least + 1), least)
        result = case.result(x, Values(-1, 1)) if case.flag("unusual result", one_in=3) else usual
        return case.add(attrs, x, quantization=result)
    # Whatever is added to a whole row cancels, once the greatest has been subtracted.
    logits = case.array("x", shape, _LOGITS) + case.dtype.type(case.pick("shift", (0, 0, 0, -120)))
    if case.flag("masked", one_in=5) and shape[axis] > 2:  # as attention masks do
        logits[(slice(None),) * axis + (1,)] = -np.inf
    return case.add(attrs, case.given("x", logits))


@cases_of("LayerNorm", "RmsNorm", types=FLOATS, count=24)
def layer_norm(case: Sketch) -> Sequence[Operand]:
    *outer, depth = case.shape(_RANKS)
    depth = max(depth, 5)  # fewer values may lie so close that their variance is all rounding
    array = case.array("x", (*outer, depth), Values(patterns=("high",) if depth > 30 else ()))
    # Far from zero, the mean of the squares less the square of the mean is all rounding.
    is_precise = case.dtype.itemsize > 2 and not case.claims.is_half and case.op == "LayerNorm"
    shift = case.pick("shift", (0, 0, 0, 1000)) if is_precise and depth > 30 else 0
    x = case.given("x", array + case.dtype.type(shift))
    vectors = []
    for name in ("scale", "bias"):
        kind = case.pick(name, (None, "constant", "constant", "input"))
        vectors.append(case.tensor(name, (depth,), constant=kind == "constant") if kind else None)
    return case.add(case.attrs(case.pick("epsilon", (1e-5, 1e-12, 0.1))), x, *vectors)
