"""How much arithmetic a node does."""

from typing import Any

from opdock.ir import Node
from opdock.ops.attention import Attention
from opdock.ops.convolution import TransposeConv2D
from opdock.ops.dynamic_quantization import DynamicConv2D
from opdock.ops.hybrid import HybridConv2D
from opdock.ops.layers import LAYERS
from opdock.ops.matrix import BatchMatMul
from opdock.ops.packed import PackedFullyConnected
from opdock.ops.recurrent import Gru, LstmLayer, Rnn

_LSTM_PROJECTION = 9


def multiply_adds(node: Node[Any]) -> int:
    """Those of a convolution, a matrix product or a recurrent layer, taps on padding included.

    Other operators count as 0, as they do in the figures that are published for models.
    """
    attrs = node.attrs
    if isinstance(attrs, BatchMatMul):
        depth: int = node.inputs[0].shape[-2 if attrs.transpose_a else -1]
        return node.outputs[0].size * depth
    if isinstance(attrs, Gru | LstmLayer | Rnn):
        time, batch, _ = node.inputs[0].shape
        projection = node.inputs[_LSTM_PROJECTION:][:1]
        return int(time * batch * sum(x.size for x in (*node.inputs[1:3], *projection) if x))
    if isinstance(attrs, Attention):
        length: int = node.inputs[1].shape[2]
        return int(node.inputs[0].size + node.outputs[0].size) * length
    if isinstance(attrs, PackedFullyConnected):
        return node.outputs[0].size * attrs.depth
    if not isinstance(attrs, (*LAYERS, DynamicConv2D, HybridConv2D)):
        return 0
    x, weights = node.inputs[:2]
    if isinstance(attrs, TransposeConv2D):
        channels = x.shape[node.layout.index("C")]
        return int(x.size // channels * weights.size)
    return int(node.outputs[0].size * weights.size // max(weights.shape[0], 1))
