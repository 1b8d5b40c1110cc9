"""Matrix products."""

import numpy as np

from opdock import Node, ops
from opdock_cpu.formulas import Array
from opdock_cpu.weighted import weighted


@weighted("FullyConnected")
def fully_connected(node: Node[ops.FullyConnected], x: Array, weights: Array) -> Array:
    return np.asarray(x @ weights.T)


@weighted("BatchMatMul")
def batch_matmul(node: Node[ops.BatchMatMul], a: Array, b: Array) -> Array:
    a = a.swapaxes(-1, -2) if node.attrs.transpose_a else a
    b = b.swapaxes(-1, -2) if node.attrs.transpose_b else b
    return np.asarray(a @ b)
