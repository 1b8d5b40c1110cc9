"""Operators that scale each element by what lies beside it."""

from typing import Any

import numpy as np

from opdock import Node, ops
from opdock_cpu.formulas import Array, on_real


@on_real("Softmax")
def softmax(node: Node[ops.Softmax], x: Array) -> Any:
    x = x * node.attrs.beta
    powers = np.exp(x - x.max(node.attrs.axis, keepdims=True))
    return powers / powers.sum(node.attrs.axis, np.float64, keepdims=True)


@on_real("LogSoftmax")
def log_softmax(node: Node[ops.LogSoftmax], x: Array) -> Any:
    axis = node.attrs.axis
    x = x - x.max(axis, keepdims=True)
    # The greatest power is 1, and adding the others to it would round the small ones away.
    lesser = np.where(x == 0, 0, np.exp(x)).sum(axis, np.float64, keepdims=True)
    ties = np.count_nonzero(x == 0, axis, keepdims=True) - 1
    return x - np.log1p(lesser + ties)


@on_real("LayerNorm")
def layer_norm(node: Node[ops.LayerNorm], x: Array, scale: Array | None, bias: Array | None) -> Any:
    centred = x - x.mean(-1, keepdims=True)
    y = centred / np.sqrt(np.square(centred).mean(-1, keepdims=True) + node.attrs.epsilon)
    if scale is not None:
        y *= scale
    if bias is not None:
        y += bias
    return y
