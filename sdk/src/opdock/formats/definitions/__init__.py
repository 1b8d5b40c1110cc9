"""Definitions of operators in plainer ones: the fallback of each, and its oracle.

A definition takes a `Writer`, the attributes and the inputs, and gives the outputs.
"""

from collections.abc import Callable, Sequence

from opdock import ops
from opdock.formats.definitions import attention, packed
from opdock.ir import Operand, Operator

DEFINITIONS: dict[type[Operator], Callable[..., Operand | Sequence[Operand]]] = {
    ops.Attention: attention.attention,
    ops.RmsNorm: attention.rms_norm,
    ops.Rope: attention.rope,
    ops.PackedFullyConnected: packed.fully_connected,
    ops.PackedGather: packed.gather,
    ops.DynamicConv2D: packed.dynamic_convolution,
    ops.HybridConv2D: packed.hybrid_convolution,
    ops.HybridLstm: packed.hybrid_recurrent,
    ops.HybridRnn: packed.hybrid_recurrent,
}
