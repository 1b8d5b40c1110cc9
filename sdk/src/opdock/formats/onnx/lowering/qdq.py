"""Running a float operator's lowering on quantized tensors."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from opdock import ops
from opdock.errors import ModelError
from opdock.formats.onnx.lowering.quantization import Scaling, detach
from opdock.formats.onnx.lowering.table import Lower
from opdock.formats.onnx.lowering.writer import OnnxWriter
from opdock.formats.writer import Value
from opdock.ir import Array, DType, Operand, Operator, Quantization, as_list
from opdock.ops.checks import require
from opdock.ops.layers import LAYERS

_CLAMPS = (ops.Relu, ops.Clip)
_COMPUTING = (
    *LAYERS,
    *_CLAMPS,
    *(ops.Add, ops.Sub, ops.Mul, ops.BatchMatMul, ops.AveragePool2D, ops.Mean, ops.Resize),
    *(ops.Gelu, ops.HardSwish, ops.LeakyRelu, ops.Sigmoid, ops.Softmax, ops.Tanh),
)


class Scaled(NamedTuple):
    """Integers, and how they stand for real values."""

    stored: Operand
    scaling: Scaling


def lower_quantized(
    g: OnnxWriter,
    lower: Lower,
    inputs: Sequence[Scaled | Operand | None],
    output: Scaling,
    dtype: DType,
) -> Operand:
    """The quantized result of `lower` on real values: in integers if the IR can, or in floats."""
    with suppress(ModelError):
        return _in_integers(g, lower, inputs, output, dtype)
    reals = [
        g.cast(x.scaling.dequantize(g, x.stored), x.scaling.scale.dtype)
        if isinstance(x, Scaled)
        else x
        for x in inputs
    ]
    return output.quantize(g, _only(lower(g, *reals)), dtype)


def _in_integers(
    g: OnnxWriter,
    lower: Lower,
    inputs: Sequence[Scaled | Operand | None],
    output: Scaling,
    dtype: DType,
) -> Operand:
    quantization = output.for_ir((), dtype)
    if quantization is None or dtype.itemsize > 1:
        raise ModelError("the output is not 8 bits with one constant scale")
    operands = [x.scaling.attach(g, x.stored) if isinstance(x, Scaled) else x for x in inputs]
    require(operands.count(None) == list(inputs).count(None), "an input has no constant scale")
    y = _only(lower(_IntegerWriter(g, quantization, operands), *operands))
    require(y.quantization and y.dtype == dtype, "the output's type is not the input's")
    return detach(g, g.requantize(y, quantization))


def _only(results: Operand | Sequence[Operand | None]) -> Operand:
    (result,) = filter(None, as_list(results))
    return result


class _IntegerWriter(OnnxWriter):
    """Lets one operator compute, so that the result is rounded once, as it would be in floats."""

    def __init__(
        self, like: OnnxWriter, quantization: Quantization, given: Sequence[Operand | None]
    ) -> None:
        super().__init__(like.builder, like.opset)
        self._quantization = quantization
        self._given = {x.name for x in given if x}
        self._has_rounded = False

    def op(self, attrs: Operator, *inputs: Operand | None) -> Operand:
        if not any(x and x.quantization for x in inputs):
            return super().op(attrs, *inputs)
        # The operator's own inputs are joined in the result's scale. Parts that a lowering joins
        # on its way, as a convolution does with the planes of a volume, must keep theirs.
        if isinstance(attrs, ops.Concat) and all(x and x.name in self._given for x in inputs):
            inputs = tuple(x and self.requantize(x, self._quantization) for x in inputs)
            self._has_rounded = True
        if isinstance(attrs, ops.Pad):
            require(not attrs.value, "only a fill of zero is sure to have a stored value")
            attrs = ops.Pad(attrs.pads, attrs.mode)
        if attrs.moves_data:
            return super().op(attrs, *inputs)
        may_round = not self._has_rounded or isinstance(attrs, _CLAMPS)
        require(may_round and isinstance(attrs, _COMPUTING), "the result would be rounded twice")
        self._has_rounded = True
        if isinstance(attrs, LAYERS) and len(present := list(filter(None, inputs))) == 3:
            inputs = (*present[:2], self._bias(*present))
        return self.builder.add(attrs, *inputs, quantization=self._quantization)

    def values(self, x: Operand) -> Array:
        """A bound, a fill or a scale that a lowering reads may be quantized too."""
        stored = super().values(x)
        return stored if x.quantization is None else x.quantization.dequantize(stored)

    def cast(self, x: Operand, dtype: Any) -> Operand:
        """A lowering that returns to its input's type means the real values, not the stored."""
        return x if x.dtype == dtype else super().cast(x, dtype)

    def _alike(self, a: Value, b: Value) -> list[Operand]:
        is_plain = not any(isinstance(x, Operand) and x.quantization for x in (a, b))
        require(is_plain, "a formula of several steps needs floats")
        return super()._alike(a, b)

    def _bias(self, x: Operand, weights: Operand, bias: Operand) -> Operand:
        """In the units of the integer sums, which is how quantizers mostly store it."""
        if x.quantization is None or weights.quantization is None or bias.data is None:
            raise ModelError("the bias has no units")
        units = Quantization(x.quantization.scale * weights.quantization.scales, 0, 0)
        require(units.scales.size in (1, bias.size), "the weights' scales do not fit the bias")
        own = bias.quantization
        is_plain = own and bias.dtype == np.int32 and not own.zero_points.any()
        if own and is_plain and np.allclose(own.scales, units.scales, rtol=1e-5, atol=0):
            return bias
        real = own.dequantize(bias.data) if own else bias.data
        require(np.all(np.abs(real) < 2**30 * units.scales), "the bias is too large for its units")
        if units.scales.max() > self._quantization.scale:
            self.builder.renumber()
            raise ModelError("rounding the bias to its units would show in the result")
        return self.builder.add(ops.Quantize(np.dtype(np.int32), units), bias)
