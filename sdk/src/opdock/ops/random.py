"""Random numbers."""

from typing import Literal

from opdock.ir import DType, Operand, Operator, Shape
from opdock.ops.checks import require
from opdock.records import dataclass


@dataclass(frozen=True)
class Random(Operator):
    """Fresh draws at each run: standard normal, or uniform from 0 up to but not including 1.

    A seed makes one backend's series of draws repeatable. Backends need not agree on them.
    """

    is_repeatable = False

    shape: Shape
    dtype: DType
    distribution: Literal["normal", "uniform"] = "uniform"
    seed: int | None = None

    def infer(self) -> Operand:
        y = Operand("", self.shape, self.dtype)
        require(y.type_name in ("float32", "float64"), "cannot draw {}", y)
        return y
