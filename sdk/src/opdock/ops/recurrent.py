"""Recurrent layers, which take their state as inputs and give it back after the sequence.

`x` is [time, batch, depth] and a state is [batch, size]. Weights have their gates stacked along the
first axis. Past its entry in `lengths`, a sequence keeps its state and gives zeros.
"""

import math
from typing import ClassVar, Literal, NamedTuple

from opdock.ir import Operand, Operator, Quantization, Shape
from opdock.ops.checks import require, require_indices, require_per_tensor, require_rank
from opdock.records import dataclass


class Nonlinearity(NamedTuple):
    """A function that a recurrent layer applies to each element."""

    name: Literal[
        "affine",  # alpha * x + beta
        "clip",  # min(max(x, alpha), beta)
        "elu",
        "hard_sigmoid",  # clip(alpha * x + beta, 0, 1)
        "leaky_relu",
        "relu",
        "scaled_tanh",  # alpha * tanh(beta * x)
        "sigmoid",
        "softplus",
        "softsign",
        "tanh",
        "thresholded_relu",  # x if x > alpha, else 0
    ]
    alpha: float = 1.0
    beta: float = 0.0


SIGMOID, TANH = Nonlinearity("sigmoid"), Nonlinearity("tanh")


def _require_shapes(**wanted: tuple[Operand | None, Shape]) -> None:
    for role, (operand, shape) in wanted.items():
        fits = operand is None or operand.shape == shape
        require(fits, "the {} must be {}, not {}", role.replace("_", " "), list(shape), operand)


def _require_types(names: tuple[str, ...], *operands: Operand | None) -> None:
    for operand in filter(None, operands):
        require(operand.type_name in names, "{} must be {}", operand, " or ".join(names))


@dataclass(frozen=True, kw_only=True)
class _Recurrent(Operator):
    reverse: bool = False
    """Start at the end of each sequence. Results stay at the times of their inputs."""
    gate_clip: float = math.inf
    """A bound on the magnitude of what each gate's nonlinearity is given."""

    @staticmethod
    def _as_multiplied(x: Operand, *matrices: Operand) -> list[Operand]:
        """The weights in the type that they stand for when they meet `x`."""
        return list(matrices)

    def _sequence(
        self,
        rows: int,
        x: Operand,
        weights: Operand,
        recurrent: Operand,
        hidden: Operand,
        bias: Operand | None,
        lengths: Operand | None,
    ) -> Operand:
        """Check what all layers have in common, and describe the hidden state at every time."""
        require_rank(x, 3, "input")
        require_rank(hidden, 2, "hidden state")
        require(rows and hidden.shape[1], "the state must not be empty")
        (time, batch, depth), size = x.shape, hidden.shape[1]
        _require_shapes(
            weights=(weights, (rows, depth)),
            recurrent_weights=(recurrent, (rows, size)),
            hidden_state=(hidden, (batch, size)),
            bias=(bias, (rows,)),
            lengths=(lengths, (batch,)),
        )
        if lengths is not None:
            require_indices(lengths)
        if x.quantization is None or not isinstance(self, Lstm):
            require(x.dtype.kind == "f", "the input must be floating-point, not {}", x)
            _require_types(
                (x.type_name,), *self._as_multiplied(x, weights, recurrent), hidden, bias
            )
        return hidden.result((time, batch, size))


@dataclass(frozen=True, kw_only=True)
class Rnn(_Recurrent):
    """hidden = nonlinearity(weights @ x + recurrent @ hidden + bias)"""

    auxiliary_inputs: ClassVar[tuple[int, ...]] = (5,)

    nonlinearity: Nonlinearity = TANH

    def infer(
        self,
        x: Operand,
        weights: Operand,
        recurrent: Operand,
        hidden: Operand,
        bias: Operand | None = None,
        lengths: Operand | None = None,
    ) -> tuple[Operand, Operand]:
        rows = math.prod(hidden.shape[1:])
        return self._sequence(rows, x, weights, recurrent, hidden, bias, lengths), hidden.result()


@dataclass(frozen=True, kw_only=True)
class Gru(_Recurrent):
    """Gates: update, reset, candidate. hidden = update * hidden + (1 - update) * candidate"""

    auxiliary_inputs = (5,)

    gate: Nonlinearity = SIGMOID
    candidate: Nonlinearity = TANH
    reset_after: bool = False
    """Reset the recurrent product with its bias, and not the hidden state that goes into it."""

    def infer(
        self,
        x: Operand,
        weights: Operand,
        recurrent: Operand,
        hidden: Operand,
        bias: Operand | None = None,
        lengths: Operand | None = None,
        recurrent_bias: Operand | None = None,
    ) -> tuple[Operand, Operand]:
        rows = 3 * math.prod(hidden.shape[1:])
        _require_shapes(recurrent_bias=(recurrent_bias, (rows,)))
        _require_types((x.type_name,), recurrent_bias)
        return self._sequence(rows, x, weights, recurrent, hidden, bias, lengths), hidden.result()


@dataclass(frozen=True, kw_only=True)
class LstmLayer(_Recurrent):
    """The gates are input, forget, candidate and output. It gives the sequence, hidden and cell.

    cell = forget * cell + input * candidate, and hidden = projection @ (output * squash(cell)).
    `peepholes` weigh the cell into the gates; the output gate sees the new cell. With `norm`, each
    gate is normalized over the cells and scaled by it before the bias is added.
    """

    auxiliary_inputs: ClassVar[tuple[int, ...]] = (4, 5, 6, 7, 8, 10)
    auxiliary_outputs = (2,)

    gate: Nonlinearity = SIGMOID
    candidate: Nonlinearity = TANH
    squash: Nonlinearity = TANH
    coupled: Literal["input", "forget"] | None = None
    """The gate that is one less the other of the two. Its rows of the weights are not used."""
    cell_clip: float = math.inf
    projection_clip: float = math.inf

    def infer(
        self,
        x: Operand,
        weights: Operand,
        recurrent: Operand,
        hidden: Operand,
        cell: Operand,
        bias: Operand | None = None,
        lengths: Operand | None = None,
        peepholes: Operand | None = None,
        norm: Operand | None = None,
        projection: Operand | None = None,
        projection_bias: Operand | None = None,
    ) -> tuple[Operand, Operand, Operand]:
        require_rank(cell, 2, "cell state")
        cells = cell.shape[1]
        sequence = self._sequence(4 * cells, x, weights, recurrent, hidden, bias, lengths)
        batch, size = hidden.shape
        _require_shapes(
            cell_state=(cell, (batch, cells if projection else size)),
            peepholes=(peepholes, (4 * cells,)),
            norm_weights=(norm, (4 * cells,)),
            projection=(projection, (size, cells)),
            projection_bias=(projection_bias, (size,)),
        )
        if x.quantization is None:
            _require_types((x.type_name,), cell, peepholes, norm, projection, projection_bias)
        else:
            self._check_integer(x, hidden, cell, weights, recurrent, projection)
            _require_types(("qint16",), cell, peepholes, norm)
            _require_types(("int32", "qint32", "int64", "qint64"), bias, projection_bias)
        return sequence, hidden.result(), cell.result()

    def _check_integer(
        self, x: Operand, hidden: Operand, cell: Operand, *matrices: Operand | None
    ) -> None:
        require_per_tensor(x, hidden, cell)
        _require_types(("qint8", "qint16"), x, hidden)
        _require_types(("qint8",), *matrices)
        for matrix in filter(None, matrices):
            is_by_row = matrix.quantization is not None and not matrix.quantization.axis
            require(is_by_row, "the weights' scales must run along the rows")
        is_usual = (self.gate, self.candidate, self.squash) == (SIGMOID, TANH, TANH)
        require(is_usual and self.gate_clip == math.inf, "an integer LSTM has sigmoid and tanh")
        scale = cell.quantization.scale if cell.quantization else 0
        require(2**-30.5 < scale < 2**-8.5, "the cell's scale {} is not from 2^-30 to 2^-9", scale)


@dataclass(frozen=True, kw_only=True)
class Lstm(LstmLayer):
    """Long short-term memory, as `LstmLayer` describes it.

    On quantized values it is TFLite's integer LSTM, with 16-bit gates and cell, a scale for each
    row of weights, and only the default nonlinearities.
    """

    gate_scales: tuple[float, ...] = (2.0**-12,) * 4
    """The step of each quantized gate's sum."""
    unprojected: Quantization | None = None
    """How output * squash(cell) is quantized, if not as the hidden state is."""

    def __post_init__(self) -> None:
        scales = self.gate_scales
        is_sound = len(scales) == 4 and all(0 < scale < math.inf for scale in scales)
        require(is_sound, "the gates need four positive scales, not {}", scales)
