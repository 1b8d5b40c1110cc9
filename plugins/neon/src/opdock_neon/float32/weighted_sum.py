"""What convolutions and fully connected layers share, and the nodes that they absorb."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from opdock import Node, Operand, ops
from opdock.sizes import same
from opdock_neon import _native
from opdock_neon.float32.epilogue import Epilogue
from opdock_neon.kernel import NodeKernel
from opdock_neon.sizes import is_unpadded
from opdock_neon.steps import Array, Step
from opdock_neon.windows import weights_refusal, window_refusal


def infinity_refusal(node: Node[Any]) -> str | None:
    """Windows are padded with zeros, which such a weight would turn into NaN."""
    return None if np.isfinite(node.inputs[1].data).all() else "a weight is not finite"


def _reads_no_padding(node: Node[Any]) -> bool:
    return node.inputs[1].shape[1:3] == (1, 1) and is_unpadded(node.attrs.pads)


class WeightedSum(NodeKernel):
    """A kernel with packed weights and an epilogue.

    A tensor that is added to the sums follows the prepared inputs in the fused node.
    """

    prepared_inputs: tuple[int, ...] = (1, 2)
    takes_residual = True
    epilogue: Epilogue

    @staticmethod
    def refusal(node: Node[Any]) -> str | None:
        if refusal := weights_refusal(node) or window_refusal(node):
            return refusal
        return None if _reads_no_padding(node) else infinity_refusal(node)

    def pack(self, node: Node[Any]) -> None:
        _, weights, bias, *_ = *node.inputs, None
        values = np.zeros(weights.shape[0], np.float32) if bias is None else bias.data.ravel()
        self.epilogue = Epilogue(values).clamped(node.attrs.activation)
        self.pack_weights(weights.data)

    def pack_weights(self, weights: Array) -> None:
        raise NotImplementedError

    @property
    def residual(self) -> Operand | None:
        inputs = self.node.inputs
        return inputs[-1] if len(inputs) > self._own_inputs else None

    @property
    def _own_inputs(self) -> int:
        return 1 + len(self.prepared_inputs)

    def step(self, kernel: _native.Kernel) -> Step:
        inputs = (self.node.inputs[0], *self.node.inputs[self._own_inputs :])
        return Step(kernel, inputs, self.node.outputs[0])

    def absorb_reader(self, reader: Node[Any]) -> Self | None:
        if len(reader.variable_inputs) > 1:
            return self._absorb_residual(reader)
        epilogue = self.epilogue.followed_by(reader)
        if epilogue is None:
            return None
        kernel = self.fused(outputs=reader.outputs)
        kernel.epilogue = epilogue
        return kernel

    def _absorb_residual(self, reader: Node[Any]) -> Self | None:
        has_room = self.takes_residual and self.residual is None and self.epilogue.is_linear
        if not has_room or not isinstance(reader.attrs, ops.Add):
            return None
        a, b = reader.inputs
        if not same(a.shape, b.shape):
            return None
        residual = b if a.name == self.node.outputs[0].name else a
        kernel = self.fused(inputs=self._with_residual(residual), outputs=reader.outputs)
        kernel.epilogue = self.epilogue.clamped(reader.attrs.activation)
        return kernel

    def absorb_writer(self, writer: Node[Any]) -> Self | None:
        """A residual that was padded with channels of zeros is read as it was."""
        residual, pad = self.residual, writer.attrs
        if residual is None or residual.name != writer.outputs[0].name:
            return None
        if not isinstance(pad, ops.Pad) or not pad.fills_with_zeros(residual):
            return None
        *outer, (before, _) = pad.pads
        if not is_unpadded([*outer, [before]]):
            return None
        return self.fused(inputs=self._with_residual(writer.inputs[0]))

    def _with_residual(self, residual: Operand) -> tuple[Operand | None, ...]:
        return *(*self.node.inputs, None)[: self._own_inputs], residual
