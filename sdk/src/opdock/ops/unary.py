"""Functions of one element. Quantized ones work on real values, between any two scales."""

import math

from opdock.ir import LayoutRule, Operand, Operator
from opdock.ops.checks import real_part, require, require_per_tensor, require_real
from opdock.records import dataclass


class Unary(Operator):
    """Defined for every number."""

    layout_rule = LayoutRule.ELEMENTWISE

    def infer(self, x: Operand) -> Operand:
        require(x.dtype.kind != "b", "the input must be a number, not {}", x)
        require_per_tensor(x)
        return x.result()


class RealUnary(Unary):
    """Defined for floating-point and quantized values."""

    def infer(self, x: Operand) -> Operand:
        require_real(x)
        return x.result()


class Relu(Unary):
    """max(x, 0)"""


@dataclass(frozen=True)
class Clip(Unary):
    """min(max(x, low), high)"""

    low: float = -math.inf
    high: float = math.inf


@dataclass(frozen=True)
class LeakyRelu(RealUnary):
    """x if x > 0, else alpha * x"""

    alpha: float = 0.01


@dataclass(frozen=True)
class Gelu(RealUnary):
    """x * (1 + erf(x / sqrt(2))) / 2, or its approximation by tanh"""

    approximate: bool = False


class HardSwish(RealUnary):
    """x * clip(x + 3, 0, 6) / 6"""


class Sigmoid(RealUnary):
    """1 / (1 + exp(-x))"""


class Tanh(RealUnary):
    """tanh(x)"""


class Erf(RealUnary):
    """erf(x)"""


class Exp(RealUnary):
    """exp(x)"""


class Log(RealUnary):
    """The natural logarithm."""


class Sqrt(RealUnary):
    """sqrt(x)"""


class Rsqrt(RealUnary):
    """1 / sqrt(x)"""


class Abs(Unary):
    """|x|, which is real for a complex x."""

    def infer(self, x: Operand) -> Operand:
        return real_part(x) if x.dtype.kind == "c" else super().infer(x)


class Neg(Unary):
    """-x"""


class Sign(Unary):
    """-1, 0 or 1"""


class Floor(RealUnary):
    """The nearest whole number below."""


class Ceil(RealUnary):
    """The nearest whole number above."""


class Round(RealUnary):
    """The nearest whole number, ties to even."""


class Softplus(RealUnary):
    """log(1 + exp(x))"""


@dataclass(frozen=True)
class Elu(RealUnary):
    """x if x > 0, else alpha * (exp(x) - 1)"""

    alpha: float = 1.0
