"""The writer that a TFLite lowering gets: it knows the options and the declared outputs."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from opdock import ops
from opdock.errors import ModelError, UnsupportedError
from opdock.formats.builder import Builder
from opdock.formats.tflite.parsed import Subgraph, Tensor
from opdock.formats.writer import Writer
from opdock.ir import Operand, Operator
from opdock.ops.checks import require

CLAMPS = {
    "NONE": ops.Activation(),
    "RELU": ops.Activation(0),
    "RELU_N1_TO_1": ops.Activation(-1, 1),
    "RELU6": ops.Activation(0, 6),
}
_WORDS = np.dtype(np.int32), np.dtype(np.int64)


class TfliteWriter(Writer):
    def __init__(
        self,
        builder: Builder,
        options: Any,
        raw_options: bytes,
        outputs: tuple[Tensor, ...],
        intermediates: tuple[Tensor, ...],
        subgraphs: tuple[Subgraph, ...],
    ) -> None:
        super().__init__(builder)
        self.options = options
        self.raw_options = raw_options
        self.outputs = outputs
        self.intermediates = intermediates
        self.subgraphs = subgraphs
        """All of the file's, for an operator whose options name one as a function of scalars."""

    @property
    def output(self) -> Tensor:
        return self.outputs[0]

    def emit(self, attrs: Operator, *inputs: Operand | None) -> Operand:
        """A node that computes the operator's output, in the quantization that it declares."""
        source, target = inputs[0], self.output
        if source is not None and source.dtype in _WORDS:  # their scales are ignored
            return self.op(attrs, *(x and self.plain(x) for x in inputs))
        if source is not None and source.quantization is not None:
            require(target.quantization, "the output {!r} has no quantization", target.name)
            if source.dtype != target.dtype:
                return self.stored(self.op(attrs, *(x and self.dequantized(x) for x in inputs)))
        elif source is not None and source.dtype.kind in "iu":
            return self.op(attrs, *inputs)
        return self.builder.add(attrs, *inputs, quantization=target.quantization)

    def like_output(self, x: Operand) -> Operand:
        """`x` for a kernel that works on stored values, and so takes its scale for the output's."""
        if x.quantization != self.output.quantization:
            self.builder.renumber()
        return self.relabelled(x, self.output.quantization)

    def activated(self, compute: Callable[[ops.Activation], Operand]) -> Operand:
        """`compute` of the options' activation, which follows as a node if it is not a clamp."""
        name = self.options.fused_activation_function
        if name in CLAMPS:
            return compute(CLAMPS[name])
        if name != "TANH" or self.output.quantization is not None:
            raise UnsupportedError(f"the fused activation {name} is not supported")
        return self.op(ops.Tanh(), compute(CLAMPS["NONE"]))

    def activate(self, x: Operand) -> Operand:
        """The options' activation, for an operator that has no place for one."""
        return self.activated(
            lambda clamp: x if clamp == CLAMPS["NONE"] else self.op(ops.Clip(*clamp), x)
        )

    def option(self, name: str, default: float | None = None) -> Any:
        """A number among a custom operator's options."""
        value = self.options.get(name, default)
        require(isinstance(value, int | float), f"the option {name} must be a number")
        return value

    def hybrid_weights(self, x: Operand) -> Operand:
        """A hybrid operator's weights, which are signed. Old converters labelled them uint8."""
        if x.dtype == np.uint8 and x.quantization and not x.quantization.zero_points.any():
            return self.op(ops.Bitcast(np.dtype(np.int8), x.quantization), x)
        return x

    def dequantized_weights(self, x: Operand) -> Operand:
        return self.dequantized(self.hybrid_weights(x))

    def stored(self, x: Operand, tensor: Tensor | None = None) -> Operand:
        """Real values in the type that the output, or `tensor`, declares."""
        tensor = tensor or self.output
        if tensor.quantization is not None:
            return self.op(ops.Quantize(tensor.dtype, tensor.quantization), x)
        return self.cast(x, tensor.dtype) if x.dtype.kind == tensor.dtype.kind == "f" else x

    def as_declared(self, results: Sequence[Operand]) -> list[Operand]:
        """Check `results` against the file. Where only labels differ, the file's hold."""
        checked, given, count = [*results], len(results), len(self.outputs)
        require(given >= count, "the operator gives {} output(s), not {}", given, count)
        for position, tensor in enumerate(self.outputs):
            result = results[position]
            if result.dtype != tensor.dtype and tensor.type != "VARIANT":
                problem = f"the output {tensor.name!r} is declared {tensor.dtype}, but is {result}"
                raise ModelError(problem)
            checked[position] = self.relabelled(result, tensor.quantization)
        return checked
