"""Operators that find elements."""

from collections.abc import Sequence

import numpy as np

from opdock import ops
from opdock.ir import Operand, resized
from opdock.testing.cases.catalog import cases_of
from opdock.testing.cases.sketch import Sketch
from opdock.testing.cases.values import ANYTHING, FLOATS, INTEGERS, NUMBERS, Values

_RANKS = (1, 2, 3, 4, 4, 4)
_REPEATING = Values(patterns=("ties", "ties"), whole=(-2, 2))


def _along_an_axis(case: Sketch) -> tuple[Operand, int]:
    shape = case.shape(_RANKS)
    axis = shape.index(max(shape)) if case.is_of_real_size else case.axis(len(shape))
    return case.tensor("x", resized(shape, axis, shape[axis] or 1), ANYTHING), axis


@cases_of("ArgMax", "ArgMin", types=NUMBERS, count=24)
def arg_extreme(case: Sketch) -> Sequence[Operand]:
    x, axis = _along_an_axis(case)
    dtype = np.dtype(case.pick("index type", ("int64", "int32")))
    return case.add(case.attrs(axis, dtype, case.flag("last")), x)


@cases_of("TopK", types=NUMBERS, count=24)
def top_k(case: Sketch) -> Sequence[Operand]:
    x, axis = _along_an_axis(case)
    k = min(case.pick("k", (1, 2, 5, 130, 0)), x.shape[axis])
    largest, nan_is_least = not case.flag("smallest"), case.flag("nan is least")
    return case.add(ops.TopK(axis, k=k, largest=largest, nan_is_least=nan_is_least), x)


@cases_of("NonZero", types=(*FLOATS, *INTEGERS, "bool"))
def non_zero(case: Sketch) -> Sequence[Operand]:
    return case.add(ops.NonZero(), case.tensor("x", case.shape(_RANKS), _REPEATING))


@cases_of("Unique", types=NUMBERS)
def unique(case: Sketch) -> Sequence[Operand]:
    shape = (case.long_size("length"), *case.pick("slices", ((), (), (1,), (2,), (2, 1))))
    return case.add(ops.Unique(case.flag("sort")), case.tensor("x", shape, _REPEATING))
