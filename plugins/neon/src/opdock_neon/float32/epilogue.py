"""What a convolution can do to its sums on their way to memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from opdock import Node, Operand, ops
from opdock.sizes import same
from opdock_neon import _native
from opdock_neon._native import ActivationKind
from opdock_neon.steps import Array

_UNBOUNDED = ops.Activation()

_LARGEST_MODERATE = 1024
_LEAST_NORMAL = np.finfo(np.float32).tiny


def is_moderate(constants: Array | Sequence[float] | float) -> bool:
    """Whether arithmetic with these may be regrouped, at no more cost than its rounding.

    Larger constants could overflow, or round the data away, in one order and not in the other.
    A convolution takes subnormal ones as zero.
    """
    sizes = np.abs(constants)
    return bool(((sizes == 0) | ((sizes >= _LEAST_NORMAL) & (sizes <= _LARGEST_MODERATE))).all())


class Epilogue(NamedTuple):
    """activation(bias + sum + residual). The kernel's node holds the residual."""

    bias: Array
    kind: ActivationKind = ActivationKind.none
    parameters: tuple[float, float] = (0.0, 0.0)
    """The bounds of a clamp, or a scale and a shift after a hard swish."""
    slopes: Array | None = None

    @property
    def is_linear(self) -> bool:
        return self.kind == ActivationKind.none

    def clamped(self, bounds: tuple[float, float]) -> Self:
        """This linear epilogue with a clamp."""
        if bounds == _UNBOUNDED:
            return self
        return type(self)(self.bias, ActivationKind.clamp, bounds)

    def followed_by(self, node: Node[Any]) -> Self | None:
        """The epilogue that also does `node`, whose one variable input is this one's result."""
        if self.kind == ActivationKind.hard_swish:
            return self._rescaled(node)
        if not self.is_linear:
            return None
        match node.op:
            case "Relu":
                return self.clamped((0.0, np.inf))
            case "Clip":
                return self.clamped((node.attrs.low, node.attrs.high))
            case "HardSwish":
                return self._replace(kind=ActivationKind.hard_swish, parameters=(1.0, 0.0))
            case "LeakyRelu":
                return self._with_slopes(np.full(self.bias.size, node.attrs.alpha))
            case "PRelu" if node.inputs[0].data is None:
                slopes = _per_channel_constant(node, self.bias.size)
                return None if slopes is None else self._with_slopes(slopes)
        return None

    def _with_slopes(self, slopes: Array) -> Self | None:
        if not is_moderate(slopes):
            return None
        return self._replace(kind=ActivationKind.prelu, slopes=slopes)

    def _rescaled(self, node: Node[Any]) -> Self | None:
        values = _per_channel_constant(node, 1)
        if values is None or getattr(node.attrs, "activation", None) != _UNBOUNDED:
            return None
        (scale, shift), value = self.parameters, float(values[0])
        # Only one factor, since a second could bring back what the first has overflowed.
        if isinstance(node.attrs, ops.Mul) and scale == 1:
            parameters = value, shift * value
        elif isinstance(node.attrs, ops.Add):
            parameters = scale, shift + value
        else:
            return None
        return self._replace(parameters=parameters) if is_moderate(parameters) else None

    def repeated(self, pixels: int) -> Self:
        """For sums whose channels are those of so many output pixels."""
        slopes = None if self.slopes is None else np.tile(self.slopes, pixels)
        return self._replace(bias=np.tile(self.bias, pixels), slopes=slopes)

    def native(self, residual: Operand | None = None) -> _native.Epilogue:
        channels = 0 if residual is None else residual.shape[-1]
        return _native.Epilogue(self.bias, self.kind, *self.parameters, self.slopes, channels)


def _per_channel_constant(node: Node[Any], channels: int) -> Array | None:
    """A binary node's constant, if it varies along the last axis at most and adds no elements."""
    constants = [x.data for x in node.inputs if x is not None and x.data is not None]
    if len(constants) != 1:
        return None
    if not same(node.outputs[0].shape, node.variable_inputs[0].shape):
        return None
    values: Array = constants[0]
    if values.size != 1 and (values.size != channels or values.shape[-1] != channels):
        return None
    return values.ravel() if values.size == channels else values.repeat(channels)
