"""Resizing, one axis at a time."""

import numpy as np

from opdock import Node, ops
from opdock_cpu.formulas import Array, on_stored, real, stored


@on_stored("Resize")
def resize(node: Node[ops.Resize], x: Array) -> Array:
    rows, columns = (node.attrs.taps(axis, x.shape[1 + axis]) for axis in range(2))
    if node.attrs.mode == "nearest":
        picked = x[:, rows.lower][:, :, columns.lower]
        is_unchanged = node.inputs[0].quantization == node.outputs[0].quantization
        return picked if is_unchanged else stored(node, real(node.inputs[0], picked))
    x = real(node.inputs[0], x)
    x = _blend(x[:, :, columns.lower], x[:, :, columns.upper], columns.weight[:, None])
    return stored(node, _blend(x[:, rows.lower], x[:, rows.upper], rows.weight[:, None, None]))


def _blend(lower: Array, upper: Array, weight: Array) -> Array:
    return np.asarray(lower * (1 - weight) + upper * weight)
