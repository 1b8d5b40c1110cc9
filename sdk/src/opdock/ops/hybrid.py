"""Layers on float32 whose weights are 8-bit, with a scale for the tensor or for each output.

Each means what the plain layer does on the weights' real values. A kernel may also round what the
weights meet to 8 bits, over the range that an image or a row has in that run, and so multiply
integers. A fully connected layer of this kind is a `PackedFullyConnected`.
"""

import numpy as np

from opdock.ir import Operand
from opdock.ops.checks import require
from opdock.ops.convolution import Conv2D
from opdock.ops.recurrent import Lstm, LstmLayer, Rnn
from opdock.ops.window import WindowOperator
from opdock.records import dataclass


def are_hybrid(x: Operand, *weights: Operand) -> bool:
    """Whether these fit a hybrid layer."""
    return x.type_name == "float32" and all(
        w.type_name == "qint8" and w.data is not None and w.quantization and not w.quantization.axis
        for w in weights
    )


def _as_floats(x: Operand, *matrices: Operand) -> list[Operand]:
    require(are_hybrid(x, *matrices), "{} needs constant int8 weights, with scales by output", x)
    return [w.result(dtype=np.float32) for w in matrices]


@dataclass(frozen=True, kw_only=True)
class HybridConv2D(WindowOperator):
    stands_for = "Conv2D"
    auxiliary_inputs = (1, 2)
    may_round_input = True

    groups: int = 1

    @property
    def plain(self) -> Conv2D:
        return Conv2D(**vars(self))

    def infer(self, x: Operand, weights: Operand, bias: Operand | None = None) -> Operand:
        return self.plain.infer(x, _as_floats(x, weights)[0], bias)


class HybridRnn(Rnn):
    """`weights` and `recurrent` are 8-bit, and the other inputs are those of `Rnn`."""

    stands_for = "Rnn"
    auxiliary_inputs = (1, 2, *Rnn.auxiliary_inputs)
    may_round_input = True
    _as_multiplied = staticmethod(_as_floats)

    @property
    def plain(self) -> Rnn:
        return Rnn(**vars(self))


class HybridLstm(LstmLayer):
    """`weights` and `recurrent` are 8-bit, and the other inputs are those of `Lstm` on floats."""

    stands_for = "Lstm"
    auxiliary_inputs = (1, 2, *Lstm.auxiliary_inputs)
    may_round_input = True
    _as_multiplied = staticmethod(_as_floats)

    @property
    def plain(self) -> Lstm:
        return Lstm(**vars(self))
