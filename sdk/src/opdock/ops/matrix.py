"""Matrix products."""

from opdock.ir import Operand, Operator
from opdock.ops.activation import NO_ACTIVATION, Activation
from opdock.ops.checks import (
    broadcast,
    require,
    require_per_tensor,
    require_rank,
    require_same_type,
    require_weights,
)
from opdock.records import dataclass


@dataclass(frozen=True)
class FullyConnected(Operator):
    """`x[..., depth]` times `weights[outputs, depth]`, plus the bias."""

    auxiliary_inputs = (2,)

    activation: Activation = NO_ACTIVATION

    def infer(self, x: Operand, weights: Operand, bias: Operand | None = None) -> Operand:
        require_rank(weights, 2, "weights")
        require_weights(x, weights, bias)
        require(x.shape[-1:] == weights.shape[1:], "the weights {} do not fit {}", weights, x)
        return x.result((*x.shape[:-1], weights.shape[0]))


@dataclass(frozen=True)
class BatchMatMul(Operator):
    """The product of the last two axes, each side transposed first if asked. Others broadcast."""

    transpose_a: bool = False
    transpose_b: bool = False

    def infer(self, a: Operand, b: Operand) -> Operand:
        require(min(a.rank, b.rank) >= 2, "{} and {} must both have rank 2 or more", a, b)
        require_same_type(a, b)
        require_per_tensor(a, b)
        rows, depth = a.shape[-2:][:: -1 if self.transpose_a else 1]
        other_depth, columns = b.shape[-2:][:: -1 if self.transpose_b else 1]
        require(depth == other_depth, "{} and {} cannot be multiplied", a, b)
        return a.result((*broadcast(a.shape[:-2], b.shape[:-2]), rows, columns))
