"""Operators on floats that compute in 8 bits."""

import numpy as np

from opdock import Node, ops
from opdock_cpu.formulas import Array, on_stored, stored


@on_stored("DynamicFullyConnected")
def dynamic_fully_connected(
    node: Node[ops.DynamicFullyConnected], x: Array, weights: Array, bias: Array | None
) -> Array:
    low, high = x.min(initial=0), x.max(initial=0)
    scale = (high - low) / np.float32(255) or np.float32(1)
    zero_point = np.clip(np.rint(-low / scale), 0, 255)
    steps = np.clip(np.rint(x / scale), -zero_point, 255 - zero_point)
    quantization = node.inputs[1].quantization
    sums = steps @ (weights - quantization.zero_points[:, None].astype(np.float64)).T
    y = sums.astype(np.float32) * (scale * quantization.scales)
    return stored(node, y if bias is None else y + bias)
