"""One step of TFLite's integer LSTM: 8-bit weights, and gates and a cell of 16 bits."""

import math
from typing import Any

import numpy as np

from opdock import Node, ops
from opdock_cpu.fixed_point import (
    ONE,
    Multiplier,
    saturated,
    shifted_down,
    sigmoid_table,
    tanh_table,
)
from opdock_cpu.formulas import Array

_X, _WEIGHTS, _RECURRENT, _HIDDEN, _CELL, _PEEPHOLES, _NORM, _PROJECTION = 0, 1, 2, 3, 4, 7, 8, 9
_GATE_WHOLE_BITS = 3
_NORM_BITS = 10


def _product(x: Array, zero_point: int, weights: Array) -> Array:
    """Exact, and on BLAS."""
    return np.asarray((x.astype(np.float64) - zero_point) @ weights.T, np.int64)


def _toward_zero(x: Any, divisor: int) -> Any:
    return np.sign(x) * (np.abs(x) // divisor)


class IntegerLstm:
    def __init__(
        self,
        node: Node[ops.Lstm],
        recurrent: Array,
        bias: Array | None,
        peepholes: Array | None,
        norm: Array | None,
        projection: Array | None,
        projection_bias: Array | None,
    ) -> None:
        self._node, self._attrs = node, node.attrs
        self._size = node.inputs[_CELL].shape[1]
        self._recurrent = recurrent.astype(np.float64)
        self._bias = np.zeros(4 * self._size, np.int64) if bias is None else bias.astype(np.int64)
        self._peepholes, self._norm = peepholes, norm
        self._projection, self._projection_bias = projection, projection_bias
        self._hidden = node.inputs[_HIDDEN].quantization
        self._unprojected = node.attrs.unprojected or self._hidden
        self._cell_bits = -round(math.log2(node.inputs[_CELL].quantization.scale))
        self._steps = np.repeat(np.array(node.attrs.gate_scales, np.float32), self._size)
        self._recall = self._to_gates(_RECURRENT, self._hidden.scale)
        self._narrow = Multiplier(np.float32(2.0**-30 / self._unprojected.scale))

    def driven(self, x: Array, weights: Array) -> Array:
        """The inputs' share of the gates at every time."""
        quantization = self._node.inputs[_X].quantization
        sums = _product(x, quantization.zero_point, weights)
        if self._norm is None:  # otherwise the bias is added after normalizing
            sums += self._bias
        return np.asarray(saturated(self._to_gates(_WEIGHTS, quantization.scale)(sums)))

    def step(self, driven: Array, hidden: Array, cell: Array) -> list[Array]:
        recalled = self._recall(_product(hidden, self._hidden.zero_point, self._recurrent))
        sums, cell = saturated(driven + recalled), cell.astype(np.int64)
        admit, forget = (sigmoid_table()[self._gate(index, sums, cell)] for index in range(2))
        if coupled := self._attrs.coupled:
            admit, forget = (ONE - forget, forget) if coupled == "input" else (admit, ONE - admit)
        candidate = tanh_table(_GATE_WHOLE_BITS)[self._gate(2, sums, cell)]
        admitted = shifted_down(admit * candidate, 30 - self._cell_bits)
        cell = saturated(shifted_down(forget * cell, 15) + admitted)
        cell = self._clipped(cell, self._attrs.cell_clip, _CELL)
        emit = sigmoid_table()[self._gate(3, sums, cell)]
        emitted = self._narrow(emit * tanh_table(15 - self._cell_bits)[cell])
        dtype = self._node.inputs[_HIDDEN].dtype
        hidden = saturated(emitted + self._unprojected.zero_point, dtype)
        if self._projection is not None:
            hidden = saturated(self._projected(hidden, self._projection), dtype)
            hidden = self._clipped(hidden, self._attrs.projection_clip, _HIDDEN)
        return [hidden, cell]

    def _scales(self, position: int) -> Array:
        operand = self._node.inputs[position]
        return np.broadcast_to(operand.quantization.scales, operand.shape[:1])

    def _to_gates(self, position: int, scale: float, rows: slice = slice(None)) -> Multiplier:
        return Multiplier(self._scales(position)[rows] * np.float32(scale) / self._steps[rows])

    def _clipped(self, x: Array, bound: float, position: int) -> Array:
        scale = self._node.inputs[position].quantization.scales[0]
        steps = int(min(np.float32(bound) / scale, ONE))
        return np.clip(x, -steps, steps) if 0 < steps < ONE else x

    def _gate(self, index: int, all_sums: Array, cell: Array) -> Any:
        rows = slice(index * self._size, (index + 1) * self._size)
        sums = all_sums[:, rows]
        if self._peepholes is not None:
            peep = self._to_gates(_PEEPHOLES, 2.0**-self._cell_bits, rows)
            sums = saturated(sums + peep(self._peepholes[rows] * cell))
        return sums if self._norm is None else self._normalized(sums, self._norm[rows], rows)

    def _normalized(self, sums: Array, weights: Array, rows: slice) -> Any:
        """The mean and the normalized values have `_NORM_BITS` bits of fraction."""
        unit, scales = 1 << _NORM_BITS, self._scales(_NORM)[rows].astype(np.float64)
        mean = _toward_zero(sums.sum(1, keepdims=True) * unit, self._size)
        mean_square = np.square(sums).sum(1, keepdims=True) * (unit**2 // self._size)
        variance = (mean_square - np.square(mean)) // unit**2
        variance = np.where(variance < 1, int(np.clip(10000 * scales[0], 1, 2**31 - 1)), variance)
        normalized = Multiplier(1 / np.sqrt(variance))(sums * unit - mean)
        scaled = shifted_down(normalized * weights + self._bias[rows], _NORM_BITS)
        return saturated(Multiplier(scales * 2 ** (15 - _GATE_WHOLE_BITS))(scaled))

    def _projected(self, emitted: Array, projection: Array) -> Any:
        sums = _product(emitted, self._unprojected.zero_point, projection)
        if self._projection_bias is not None:
            sums += self._projection_bias
        factors = self._scales(_PROJECTION) * self._unprojected.scales / self._hidden.scales
        return Multiplier(factors)(sums) + self._hidden.zero_point
