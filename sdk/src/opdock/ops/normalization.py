"""Operators that scale each element by what lies beside it."""

from opdock.ir import Operand, Operator
from opdock.ops.axis import AlongAxis
from opdock.ops.checks import require, require_real, require_same_type
from opdock.records import dataclass


@dataclass(frozen=True)
class Softmax(AlongAxis):
    """exp(beta * x) over its sum along the axis."""

    beta: float = 1.0

    def infer(self, x: Operand) -> Operand:
        require_real(x)
        return x.result()


class LogSoftmax(AlongAxis):
    """The logarithm of `Softmax`."""

    def infer(self, x: Operand) -> Operand:
        require_real(x)
        return x.result()


@dataclass(frozen=True)
class _LastAxisNorm(Operator):
    epsilon: float = 1e-5

    def infer(
        self, x: Operand, scale: Operand | None = None, bias: Operand | None = None
    ) -> Operand:
        require(x.dtype.kind == "f" and x.rank, "the input must be a float array, not {}", x)
        for vector in filter(None, (scale, bias)):
            require_same_type(x, vector)
            require(vector.shape == x.shape[-1:], "{} does not fit the last axis of {}", vector, x)
        return x.result()


class LayerNorm(_LastAxisNorm):
    """(x - mean) / sqrt(variance + epsilon) along the last axis, times `scale`, plus `bias`."""


class RmsNorm(_LastAxisNorm):
    """x / sqrt(mean(x²) + epsilon) along the last axis, times `scale`, plus `bias`."""
