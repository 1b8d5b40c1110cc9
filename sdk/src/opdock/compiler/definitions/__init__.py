"""Definitions of operators in plainer ones: the fallback of each, and its oracle.

A definition takes a `Writer`, the attributes and the inputs, and gives the outputs.
"""

from collections.abc import Callable, Sequence

from opdock import ops
from opdock.compiler.definitions import packed
from opdock.ir import Operand, Operator

DEFINITIONS: dict[type[Operator], Callable[..., Operand | Sequence[Operand]]] = {
    ops.PackedFullyConnected: packed.fully_connected,
    ops.PackedGather: packed.gather,
}
