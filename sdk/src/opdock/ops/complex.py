"""The parts of complex numbers."""

import numpy as np

from opdock.ir import LayoutRule, Operand, Operator
from opdock.ops.checks import require


def real_part(x: Operand) -> Operand:
    require(x.dtype.kind == "c", "the input must be complex, not {}", x)
    return x.result(dtype=np.finfo(x.dtype).dtype)


class _Part(Operator):
    layout_rule = LayoutRule.ELEMENTWISE
    auxiliary_outputs = (0,)

    def infer(self, x: Operand) -> Operand:
        return real_part(x)


class Real(_Part):
    """The real part."""


class Imag(_Part):
    """The imaginary part."""
