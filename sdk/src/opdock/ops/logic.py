"""Comparisons, selection, and operators on bools and on the bits of integers."""

import numpy as np

from opdock.ir import LayoutRule, Operand, Operator
from opdock.ops.binary import Binary
from opdock.ops.checks import broadcast, require, require_per_tensor, require_same_type


class Comparison(Binary):
    """Quantized inputs are compared by their real values."""

    auxiliary_outputs = (0,)

    def infer(self, a: Operand, b: Operand) -> Operand:
        return super().infer(a, b).result(dtype=np.bool_)


class Equal(Comparison):
    """a == b"""


class NotEqual(Comparison):
    """a != b"""


class Less(Comparison):
    """a < b"""


class LessEqual(Comparison):
    """a <= b"""


class Greater(Comparison):
    """a > b"""


class GreaterEqual(Comparison):
    """a >= b"""


class Select(Operator):
    """a where the condition holds, else b. All three broadcast, and a and b are quantized alike."""

    layout_rule = LayoutRule.ELEMENTWISE
    moves_data = True
    auxiliary_inputs = (0,)

    def infer(self, condition: Operand, a: Operand, b: Operand) -> Operand:
        require(condition.dtype == np.bool_, "the condition must be bool, not {}", condition)
        require_same_type(a, b)
        require_per_tensor(a)
        require(a.quantization == b.quantization, "the choices differ in quantization")
        return a.result(broadcast(condition.shape, a.shape, b.shape))


def _require_bits(x: Operand, kinds: str = "biu") -> None:
    require(x.dtype.kind in kinds and not x.quantization, "{} has no bits to work on", x)


class Not(Operator):
    """Each bit inverted."""

    layout_rule = LayoutRule.ELEMENTWISE

    def infer(self, x: Operand) -> Operand:
        _require_bits(x)
        return x.result()


class Bitwise(Binary):
    def infer(self, a: Operand, b: Operand) -> Operand:
        _require_bits(a)
        return super().infer(a, b)


class And(Bitwise):
    """a & b"""


class Or(Bitwise):
    """a | b"""


class Xor(Bitwise):
    """a ^ b"""


class Shift(Binary):
    """A count that is negative or past the width shifts every bit out."""

    def infer(self, a: Operand, b: Operand) -> Operand:
        _require_bits(a, "iu")
        return super().infer(a, b)


class ShiftLeft(Shift):
    """a << b"""


class ShiftRight(Shift):
    """a >> b, keeping the sign."""
