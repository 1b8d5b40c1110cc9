"""Products of 8-bit matrices that are no layer with constant weights."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from opdock import Node, ops
from opdock_neon.float32.computed_weights import ComputedWeights
from opdock_neon.float32.matrix import BatchMatMul as FloatBatchMatMul
from opdock_neon.plugin import backend
from opdock_neon.quantized.convolution import FullyConnected
from opdock_neon.quantized.encoding import BYTE_TYPES, ByteKernel, through_floats
from opdock_neon.steps import Step


@backend.kernel("BatchMatMul", dtypes=BYTE_TYPES)
class BatchMatMul(ByteKernel):
    layer: FullyConnected | None = None
    """Does the work, where the second operand is one constant matrix."""

    def pack(self, node: Node[Any]) -> None:
        (x, weights), attrs = node.inputs, node.attrs
        if weights.data is None or weights.rank != 2 or x.data is not None or attrs.transpose_a:
            return
        rows = weights if attrs.transpose_b else weights.transposed((1, 0))
        layer = replace(node, attrs=ops.FullyConnected(), inputs=(x, rows, None))
        if not FullyConnected.refusal(layer):
            self.layer, self.prepared_inputs = FullyConnected.of(layer), (1,)
            self.layer.pack(layer)

    def steps(self) -> list[Step]:
        if self.layer is None:
            return through_floats(FloatBatchMatMul, self.node)
        return self.layer.fused(inputs=self.node.inputs[:1], outputs=self.node.outputs).steps()


def _has_computed_weights_alone(node: Node[Any]) -> bool:
    return node.inputs[1].data is None and not any(node.inputs[2:])


@backend.kernel("FullyConnected", dtypes=BYTE_TYPES, when=_has_computed_weights_alone)
class ComputedLayer(ByteKernel):
    """PyTorch's converter writes the products of an attention with one head so."""

    def steps(self) -> list[Step]:
        return through_floats(ComputedWeights, replace(self.node, inputs=self.node.inputs[:2]))
