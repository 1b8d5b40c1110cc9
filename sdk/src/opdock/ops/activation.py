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
        least, most = lowest - zero_point, highest - zero_point
        stored = []
        for real in self:
            steps = 0 if math.isnan(real) else float(real) / scale
            stored.append(least if steps < least else most if steps > most else round(steps))
        return stored[0] + zero_point, stored[1] + zero_point


NO_ACTIVATION = Activation()
