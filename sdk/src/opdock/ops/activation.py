"""The clamp that arithmetic operators apply to their results."""

import math
from typing import NamedTuple

from opdock.ir import Operand
from opdock.ir.dtypes import integer_range


class Activation(NamedTuple):
    """A fused activation, as bounds on the real result. Relu6 is `Activation(0, 6)`."""

    low: float = -math.inf
    high: float = math.inf

    def stored_bounds(self, output: Operand) -> tuple[float, float]:
        """The bounds in `output`'s stored values: integers in range, if it is quantized."""
        if output.quantization is None:
            return self.low, self.high
        scale, zero_point = output.quantization.scale, output.quantization.zero_point
        lowest, highest = integer_range(output.dtype)

        def stored(real: float) -> int:
            steps = 0 if math.isnan(real) else float(real) / scale
            return round(min(max(steps, lowest - zero_point), highest - zero_point)) + zero_point

        return stored(self.low), stored(self.high)


NO_ACTIVATION = Activation()
