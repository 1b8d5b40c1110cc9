"""The parts of complex numbers."""

from opdock.ir import LayoutRule, Operand, Operator
from opdock.ops.checks import real_part


class _Part(Operator):
    layout_rule = LayoutRule.ELEMENTWISE
    auxiliary_outputs = (0,)

    def infer(self, x: Operand) -> Operand:
        return real_part(x)


class Real(_Part):
    """The real part."""


class Imag(_Part):
    """The imaginary part."""
