"""Operators on floats that compute in 8 bits, with a scale that each run finds for itself."""

from opdock.ir import Operand, Operator
from opdock.ops.activation import NO_ACTIVATION, Activation
from opdock.ops.checks import require, require_rank
from opdock.ops.convolution import Conv2D
from opdock.ops.window import WindowOperator
from opdock.records import dataclass


@dataclass(frozen=True)
class DynamicFullyConnected(Operator):
    """`FullyConnected` on float32, with 8-bit weights and the whole of `x` quantized to uint8.

    With low = min(x, 0) and high = max(x, 0), the scale is (high - low) / 255, or 1 if that is 0,
    and the zero point is round(-low / scale). The integer sums are exact; the bias is added last.
    """

    auxiliary_inputs = (1, 2)

    activation: Activation = NO_ACTIVATION

    def infer(self, x: Operand, weights: Operand, bias: Operand | None = None) -> Operand:
        _require_types(x, weights)
        require_rank(weights, 2, "weights")
        require(x.shape[-1:] == weights.shape[1:], "the weights {} do not fit {}", weights, x)
        if bias is not None:
            fits = bias.type_name == "float32" and bias.shape == weights.shape[:1]
            require(fits, "the bias {} does not fit weights {}", bias, weights)
        return x.result((*x.shape[:-1], weights.shape[0]))


@dataclass(frozen=True, kw_only=True)
class DynamicConv2D(WindowOperator):
    """`Conv2D` in the same way: the whole of `x`, with all its images, gets one scale."""

    stands_for = "Conv2D"
    auxiliary_inputs = (1, 2)

    groups: int = 1

    @property
    def plain(self) -> Conv2D:
        return Conv2D(**vars(self))

    def infer(self, x: Operand, weights: Operand, bias: Operand | None = None) -> Operand:
        _require_types(x, weights)
        return self.plain.infer(x, weights.result(dtype=x.dtype), bias)


def _require_types(x: Operand, weights: Operand) -> None:
    require(x.type_name == "float32", "the input must be float32, not {}", x)
    require(weights.type_name in ("qint8", "quint8"), "{} are not 8-bit weights", weights)
    is_by_output = weights.quantization is not None and not weights.quantization.axis
    require(is_by_output, "the weights' scales must run along the output channels")
