"""The product of 8-bit weights with floats that are quantized afresh in every run."""

import math
from typing import Any

import numpy as np

from opdock import Node, Operand
from opdock_neon import _native
from opdock_neon.float32.reduction import reducing
from opdock_neon.kernel import NodeKernel
from opdock_neon.plugin import backend
from opdock_neon.quantized.weights import bias_of, centred, channel_scales, overflow_refusal
from opdock_neon.steps import Step, temporary
from opdock_neon.windows import weights_refusal


@backend.kernel("DynamicFullyConnected", dtypes=["float32"])
class DynamicFullyConnected(NodeKernel):
    prepared_inputs = (1, 2)

    @staticmethod
    def refusal(node: Node[Any]) -> str | None:
        return weights_refusal(node) or overflow_refusal(node.inputs[1])

    def pack(self, node: Node[Any]) -> None:
        self.weights = _native.QuantizedConvWeights(centred(node.inputs[1])[:, None, None, :])
        self.scales = channel_scales(node.inputs[1]).tolist()
        self.bias = bias_of(node).astype(np.float32).tolist()

    def steps(self) -> list[Step]:
        x, result = self.node.inputs[0], self.node.outputs[0]
        steps: list[Step] = []
        extremes: list[Operand] = []
        for op in "ReduceMin", "ReduceMax":
            extremes.append(temporary(result, op, (1,) * x.rank))
            steps += reducing(op, x, range(x.rank), extremes[-1])
        rows, bounds = math.prod(x.shape[:-1]), self.node.attrs.activation
        kernel = _native.dynamic_product(self.weights, rows, self.scales, self.bias, *bounds)
        return [*steps, Step(kernel, (x, *extremes), result)]
