"""What a convolution can do to its sums on their way to memory."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from opdock import Node, Operand, ops
from opdock_neon import _native
from opdock_neon._native import ActivationKind
from opdock_neon.sizes import always_same_shape
from opdock_neon.steps import Array

_UNBOUNDED = ops.Activation()


@dataclass(frozen=True)
class Epilogue:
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
        return replace(self, kind=ActivationKind.clamp, parameters=bounds)

    def followed_by(self, node: Node[Any]) -> Self | None:
        """The epilogue that also does `node`, whose one variable input is this one's result."""
        if self.kind == ActivationKind.hard_swish:
            return self._rescaled(node)
        if not self.is_linear:
            return None
        values = _per_channel_constant(node, self.bias.size)
        match node.attrs:
            case ops.Relu():
                return self.clamped((0.0, np.inf))
            case ops.Clip(low=low, high=high):
                return self.clamped((low, high))
            case ops.HardSwish():
                return replace(self, kind=ActivationKind.hard_swish, parameters=(1.0, 0.0))
            case ops.LeakyRelu(alpha=alpha):
                return replace(
                    self, kind=ActivationKind.prelu, slopes=np.full(self.bias.size, alpha)
                )
            case ops.PRelu() if values is not None and node.inputs[0].data is None:
                return replace(self, kind=ActivationKind.prelu, slopes=values)
        return None

    def _rescaled(self, node: Node[Any]) -> Self | None:
        values = _per_channel_constant(node, 1)
        if values is None or getattr(node.attrs, "activation", None) != _UNBOUNDED:
            return None
        (scale, shift), value = self.parameters, float(values[0])
        if isinstance(node.attrs, ops.Mul) and np.isfinite(value):
            return replace(self, parameters=(scale * value, shift * value))
        if isinstance(node.attrs, ops.Add):
            return replace(self, parameters=(scale, shift + value))
        return None

    def native(self, residual: Operand | None = None, repeats: int = 1) -> _native.Epilogue:
        """With `repeats`, for sums whose channels are those of so many output pixels."""
        bias = np.tile(self.bias, repeats)
        slopes = None if self.slopes is None else np.tile(self.slopes, repeats)
        residual_channels = 0 if residual is None else residual.shape[-1]
        return _native.Epilogue(bias, self.kind, *self.parameters, slopes, residual_channels)


def _per_channel_constant(node: Node[Any], channels: int) -> Array | None:
    """A binary node's constant, if it varies along the last axis at most and adds no elements."""
    constants = [x.data for x in node.inputs if x is not None and x.data is not None]
    if len(constants) != 1:
        return None
    if not always_same_shape(node.outputs[0].shape, node.variable_inputs[0].shape):
        return None
    values = constants[0]
    if values.size != 1 and (values.size != channels or values.shape[-1] != channels):
        return None
    return np.broadcast_to(values.ravel(), channels)
