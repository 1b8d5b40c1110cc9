"""The operator that the compiler inserts between two permute factors."""

from typing import Literal

from opdock.ir import Axes, Operand, Operator, PermuteFactor
from opdock.records import dataclass


@dataclass(frozen=True)
class Permute(Operator):
    """Move an operand to another layout, another memory, or both."""

    moves_data = True

    source: PermuteFactor
    destination: PermuteFactor
    axes: Axes
    """As for `Transpose`. They are in order when only the memory changes."""
    source_on_host: bool = True
    destination_on_host: bool = True

    @property
    def on_host(self) -> bool:
        return self.source_on_host and self.destination_on_host

    @property
    def kind(self) -> Literal["NHWC_TO_NCHW", "NCHW_TO_NHWC", "COPY"]:
        if self.axes == (0, 3, 1, 2):
            return "NHWC_TO_NCHW"
        return "NCHW_TO_NHWC" if self.axes == (0, 2, 3, 1) else "COPY"

    def infer(self, x: Operand) -> Operand:
        return x.transposed(self.axes).result()
