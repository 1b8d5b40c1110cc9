"""Tensors that follow from sizes alone."""

import math
from collections.abc import Sequence

from opdock import ops
from opdock.ir import Operand, Shape
from opdock.testing.cases.catalog import cases_of
from opdock.testing.cases.sketch import Sketch


@cases_of("Sizes", types=("int64", "int32", "bool"), count=4)
def sizes(case: Sketch) -> Sequence[Operand]:
    shape: Shape = case.pick("shape", ((), (1,), (4,), (3, 2)))
    choices = (1, 0, 0, 1, 1, 0) if case.dtype.kind == "b" else (3, -1, 0, 70_001, 2**31 - 1, 1)
    values = choices[: math.prod(shape)]
    return case.add(ops.Sizes(values, shape, case.dtype))


@cases_of("Range", types=("int64", "int32"), count=4)
def range_(case: Sketch) -> Sequence[Operand]:
    return case.add(ops.Range(case.pick("count", (1, 0, 7, 70_001)), case.dtype))
