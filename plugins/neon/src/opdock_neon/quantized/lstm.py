"""The integer LSTM, which is the float32 one's walk over whole numbers held as floats."""

from __future__ import annotations

import copy
import math
from dataclasses import replace
from typing import Any

import numpy as np

from opdock import Node
from opdock_neon import _native
from opdock_neon.float32.recurrent import Lstm, packed
from opdock_neon.generic.loops import casting
from opdock_neon.plugin import backend
from opdock_neon.quantized.encoding import dequantizing, parameters, quantizing
from opdock_neon.quantized.unit_scale import with_unit_scale
from opdock_neon.quantized.weights import WIDEST_VALUE, channel_scales
from opdock_neon.steps import Step, retyped

_LARGEST_EXACT_SUM = 2**24
_LARGEST_CELL = 2**15 - 1


@backend.kernel("Lstm", dtypes=["qint8"])
class IntegerLstm(Lstm):
    handled_attributes = ("reverse", "cell_clip", "projection_clip", "gate_scales", "unprojected")

    @classmethod
    def refusal(cls, node: Node[Any]) -> str | None:
        if refusal := super().refusal(node):
            return refusal
        _, weights, recurrent, hidden, _, bias, *_ = *node.inputs, None
        if bias is not None and bias.dtype != np.int32:
            return "its bias is not int32"
        if (
            parameters(hidden).zero_point
            != (node.attrs.unprojected or parameters(hidden)).zero_point
        ):
            return "its output gate and its hidden state differ in zero point"
        for matrix in weights, recurrent:
            magnitudes = np.abs(matrix.data, dtype=np.int16).sum(1, np.int64)
            if magnitudes.max() * WIDEST_VALUE > _LARGEST_EXACT_SUM:
                return "its sums might not fit 24 bits"
        return None

    def pack(self, node: Node[Any]) -> None:
        x, weights, recurrent, hidden, cell, *_ = node.inputs
        self.weights, self.recurrent = packed(weights.data), packed(recurrent.data)
        self.bias = np.zeros(weights.shape[0], np.float32)  # the true one might not fit a float

        gate_steps = np.repeat(np.array(node.attrs.gate_scales, np.float32), recurrent.shape[1])
        input_factors, hidden_factors = (
            channel_scales(matrix) * np.float32(parameters(values).scale) / gate_steps
            for matrix, values in ((weights, x), (recurrent, hidden))
        )
        cell_scale, zero_point = parameters(cell).scales[0], parameters(hidden).zero_point
        clip = int(min(np.float32(node.attrs.cell_clip) / cell_scale, _LARGEST_CELL))
        is_clipped = 0 < clip < _LARGEST_CELL
        self.scaling = _native.LstmScaling(
            self.bias_at(self.biases[0]).astype(np.int32).tolist(),
            input_factors.tolist(),
            hidden_factors.tolist(),
            cell_bits=-round(math.log2(cell_scale)),
            cell_bounds=(-clip, clip) if is_clipped else (-_LARGEST_CELL - 1, _LARGEST_CELL),
            output_factor=2.0**-30 / (node.attrs.unprojected or parameters(hidden)).scale,
            hidden_bounds=(-128 - zero_point, 127 - zero_point),
        )

    def walk(self, times: int, batch: int, layer: _native.RecurrentLayer) -> _native.Kernel:
        assert isinstance(self.recurrent, _native.ConvWeights)
        return _native.integer_lstm(times, batch, layer, self.recurrent, self.scaling)

    def steps(self) -> list[Step]:
        x, weights, recurrent, hidden, cell, *rest = self.node.inputs
        sequence, last_hidden, last_cell = self.node.outputs
        floats = [
            retyped(sequence, f"whole {at}", operand, np.float32)
            for at, operand in enumerate((x, hidden, cell, *self.node.outputs))
        ]
        on_floats = copy.copy(self)
        inputs = floats[0], weights, recurrent, floats[1], floats[2], *rest
        on_floats.node = replace(self.node, inputs=inputs, outputs=tuple(floats[3:]))
        return [
            dequantizing(with_unit_scale(x), floats[0]),
            dequantizing(with_unit_scale(hidden), floats[1]),
            casting(cell, floats[2]),
            *Lstm.steps(on_floats),
            quantizing(floats[3], with_unit_scale(sequence)),
            quantizing(floats[4], with_unit_scale(last_hidden)),
            casting(floats[5], last_cell),
        ]
