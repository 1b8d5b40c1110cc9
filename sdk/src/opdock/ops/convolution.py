"""Convolutions. Weights are OHWI under NHWC and OIHW under NCHW, for every kind."""

from opdock.ir import Operand
from opdock.ops.checks import none_negative, require, require_rank, require_weights
from opdock.ops.window import WindowOperator, extent
from opdock.records import dataclass, numerous


def _check(x: Operand, weights: Operand, bias: Operand | None, groups: int) -> None:
    require_rank(x, 4, "input")
    require_rank(weights, 4, "weights")
    require_weights(x, weights, bias)
    outputs, _, _, depth = weights.shape
    fits = groups > 0 and outputs % groups == 0 and x.shape[3] == depth * groups
    problem = (
        "weights with {} inputs and {} outputs in {} group(s) do not fit an input with {} channels"
    )
    require(fits and outputs and depth, problem, depth, outputs, groups, x.shape[3])


@numerous
@dataclass(frozen=True, kw_only=True)
class Conv2D(WindowOperator):
    """Each group of output channels reads one group of input channels."""

    auxiliary_inputs = (2,)

    groups: int = 1

    def infer(self, x: Operand, weights: Operand, bias: Operand | None = None) -> Operand:
        _check(x, weights, bias, self.groups)
        return x.result((x.shape[0], *self._slide(x, weights.shape[1:3]), weights.shape[0]))


class DepthwiseConv2D(WindowOperator):
    """One group for each input channel: output channel `o` reads channel `o // multiplier`.

    The weights have one input channel, and the multiplier follows from the shapes.
    """

    auxiliary_inputs = (2,)

    def infer(self, x: Operand, weights: Operand, bias: Operand | None = None) -> Operand:
        _check(x, weights, bias, groups=x.shape[-1] if x.shape else 0)
        return x.result((x.shape[0], *self._slide(x, weights.shape[1:3]), weights.shape[0]))


@dataclass(frozen=True, kw_only=True)
class TransposeConv2D(WindowOperator):
    """Input row `i` and tap `k` add to output row `i * stride + k * dilation - top`.

    `pads` crop the full result. A negative one extends it with elements that get only the bias.
    """

    auxiliary_inputs = (2,)

    groups: int = 1

    def infer(self, x: Operand, weights: Operand, bias: Operand | None = None) -> Operand:
        _check(x, weights, bias, self.groups)
        self._check_geometry(weights.shape[1:3])
        sizes = [
            (x.shape[1 + axis] - 1) * self.strides[axis]
            + extent(weights.shape[1 + axis], self.dilations[axis])
            - sum(self.pads[axis])
            for axis in range(2)
        ]
        require(none_negative(sizes), "the pads {} crop more than the whole result", self.pads)
        return x.result((x.shape[0], *sizes, weights.shape[0]))
