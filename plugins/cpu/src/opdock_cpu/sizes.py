"""Tensors that follow from sizes alone."""

import numpy as np

from opdock import Node, ops
from opdock_cpu.formulas import Array, on_stored


@on_stored("Sizes")
def sizes(node: Node[ops.Sizes]) -> Array:
    return np.array(node.attrs.values, node.attrs.dtype).reshape(node.attrs.shape)


@on_stored("Range")
def range_(node: Node[ops.Range]) -> Array:
    return np.arange(node.attrs.count, dtype=node.attrs.dtype)
