"""Recurrent layers. Sequences are short, so that rounding errors have no time to grow."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from opdock import ops
from opdock.ir import Operand, Quantization, Shape
from opdock.ops import Nonlinearity
from opdock.testing.cases.catalog import cases_of
from opdock.testing.cases.hybrid import hybrid_weights
from opdock.testing.cases.sketch import Sketch
from opdock.testing.cases.values import FLOATS, Values

_COUNT = 32
_REAL_SIZES = (72, 131)
_STATE = Values(-1, 1, patterns=())
_GATES = (Nonlinearity("sigmoid"), Nonlinearity("sigmoid"), Nonlinearity("hard_sigmoid", 0.2, 0.5))
_SQUASHES = (
    *[Nonlinearity("tanh")] * 4,
    Nonlinearity("relu"),
    Nonlinearity("sigmoid"),
    Nonlinearity("softplus"),
    Nonlinearity("softsign"),
    Nonlinearity("affine", 0.5, 0.1),
    Nonlinearity("clip", -0.5, 1.0),
    Nonlinearity("elu", 0.7),
    Nonlinearity("leaky_relu", 0.1),
    Nonlinearity("scaled_tanh", 1.5, 0.6),
    Nonlinearity("thresholded_relu", 0.0),
)


class _Layer:
    """The operands that every recurrent layer has."""

    def __init__(self, case: Sketch, rows: int, size: int) -> None:
        self._case = case
        time, self.batch = case.pick("time", (1, 2, 3, 5)), case.pick("batch", (1, 1, 2, 3))
        if case.is_of_real_size:
            time, depth = 17, 291
        else:
            depth = case.long_size("depth", most=33)
        self.x = case.tensor("x", (time, self.batch, depth), _STATE, quantization=self._unit(-3))
        matrix = partial(hybrid_weights, case) if case.op.startswith("Hybrid") else self.matrix
        self.weights = matrix("weights", (rows, depth))
        self.recurrent = matrix("recurrent", (rows, size))
        self.hidden = case.tensor("hidden", (self.batch, size), _STATE, quantization=self._unit(5))
        self.bias = self.vector("bias", rows)
        self.lengths = None
        if case.flag("has lengths", one_in=3):
            lengths = case.random.integers(0, time, self.batch, np.int32, endpoint=True)
            self.lengths = case.given("lengths", lengths)
        self.options: dict[str, Any] = {"reverse": case.flag("reverse")}
        if not case.is_quantized:
            self.options["gate_clip"] = case.pick("gate clip", (math.inf, math.inf, 0.4))

    def matrix(self, name: str, shape: Shape) -> Operand:
        reach = math.sqrt(2 / shape[1])
        return self._case.tensor(
            name,
            shape,
            Values(-reach, reach, patterns=()),
            quantization=Quantization(reach / 127) if self._case.is_quantized else None,
            constant=True,
        )

    def vector(self, name: str, size: int, integer_type: str = "int32") -> Operand | None:
        case = self._case
        if not case.flag(f"has {name}"):
            return None
        type_name = integer_type if case.is_quantized else case.type_name
        values = Values(-1, 1, patterns=(), whole=(-5000, 5000))
        quantization = Quantization(2.0**-15) if type_name == "qint16" else None
        return case.tensor(
            name, (size,), values, type_name=type_name, quantization=quantization, constant=True
        )

    def _unit(self, zero_point: int) -> Quantization | None:
        return Quantization(1 / 120, zero_point) if self._case.is_quantized else None


def _width(case: Sketch) -> int:
    return case.real_size(_REAL_SIZES) or case.long_size("width", most=33)


@cases_of("HybridRnn", types=("float32",))
@cases_of("Rnn", types=FLOATS, count=_COUNT)
def rnn(case: Sketch) -> Sequence[Operand]:
    size = _width(case)
    layer = _Layer(case, size, size)
    attrs = case.attrs(nonlinearity=case.pick("nonlinearity", _SQUASHES), **layer.options)
    inputs = layer.x, layer.weights, layer.recurrent, layer.hidden, layer.bias, layer.lengths
    return case.add(attrs, *inputs)


@cases_of("Gru", types=FLOATS, count=_COUNT)
def gru(case: Sketch) -> Sequence[Operand]:
    size = _width(case)
    layer = _Layer(case, 3 * size, size)
    attrs = ops.Gru(
        gate=case.pick("gate", _GATES),
        candidate=case.pick("candidate", _SQUASHES),
        reset_after=case.flag("reset after"),
        **layer.options,
    )
    inputs = layer.x, layer.weights, layer.recurrent, layer.hidden, layer.bias, layer.lengths
    return case.add(attrs, *inputs, layer.vector("recurrent_bias", 3 * size))


@cases_of("HybridLstm", types=("float32",))
@cases_of("Lstm", types=(*FLOATS, "qint8"), count=_COUNT)
def lstm(case: Sketch) -> Sequence[Operand]:
    cells, is_projected = _width(case), case.flag("projected", one_in=3)
    size = case.size("size") if is_projected else cells
    layer = _Layer(case, 4 * cells, size)
    options = layer.options | {
        "coupled": case.pick("coupled", (None, None, "input", "forget")),
        "cell_clip": case.pick("cell clip", (math.inf, 0.5)),
    }
    cell_type, cell_quantization = case.type_name, None
    if case.is_quantized:
        cell_type, cell_quantization = "qint16", Quantization(2.0**-14)
        exponents = case.pick("gate scales", ((12, 12, 12, 12), (11, 12, 10, 13)))
        options["gate_scales"] = tuple(2.0**-exponent for exponent in exponents)
    else:
        options["gate"] = case.pick("gate", _GATES)
        options |= {name: case.pick(name, _SQUASHES) for name in ("candidate", "squash")}
    cell = case.tensor(
        "cell", (layer.batch, cells), _STATE, type_name=cell_type, quantization=cell_quantization
    )
    peepholes = layer.vector("peepholes", 4 * cells, "qint16")
    # Fewer cells may lie so close that their variance is all rounding.
    norm = layer.vector("norm", 4 * cells, "qint16") if cells >= 8 else None
    projection = []
    if is_projected:
        options["projection_clip"] = case.pick("projection clip", (math.inf, 0.2))
        if case.is_quantized:
            options["unprojected"] = Quantization(1 / 128)
        projection = [layer.matrix("projection", (size, cells)), layer.vector("offsets", size)]
    inputs = layer.x, layer.weights, layer.recurrent, layer.hidden, cell, layer.bias, layer.lengths
    return case.add(case.attrs(**options), *inputs, peepholes, norm, *projection)
