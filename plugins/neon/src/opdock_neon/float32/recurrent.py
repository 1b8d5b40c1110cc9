"""Recurrent layers."""

from __future__ import annotations

import math
from dataclasses import fields
from typing import Any

import numpy as np

from opdock import Node, Operand, ops
from opdock_neon import _native
from opdock_neon._native import UnaryOp
from opdock_neon.generic.indexing import indices_refusal
from opdock_neon.generic.loops import casting
from opdock_neon.kernel import NodeKernel
from opdock_neon.plugin import backend
from opdock_neon.steps import Array, Step, image_shape, retyped, temporary


def packed(matrix: Array) -> _native.ConvWeights:
    return _native.ConvWeights(matrix[:, None, None, :])


def _packed_matrix(matrix: Operand) -> _native.ConvWeights | _native.PackedWeights:
    """That of a hybrid layer stays in 8 bits."""
    values, (rows, depth) = np.asarray(matrix.data), matrix.shape
    if matrix.quantization is None:
        return packed(values)
    terms = matrix.quantization.scales, matrix.quantization.zero_points
    scales, zero_points = (np.broadcast_to(x, rows) for x in terms)
    return _native.PackedWeights(values.view(np.uint8), depth, 8, True, depth, scales, zero_points)


def optional_input(node: Node[Any], position: int) -> Operand | None:
    return node.inputs[position] if position < len(node.inputs) else None


def _function(nonlinearity: ops.Nonlinearity) -> _native.UnaryFunction | None:
    """The nonlinearity as a micro-kernel knows it, if one does."""
    name, alpha, beta = nonlinearity
    if name in ("elu", "leaky_relu", "sigmoid", "softplus", "tanh"):
        return _native.UnaryFunction(getattr(UnaryOp, name), alpha, 0)
    if nonlinearity == ops.Nonlinearity("affine"):
        return _native.UnaryFunction(UnaryOp.clamp, -math.inf, math.inf)
    bounds = {"relu": (0, math.inf), "clip": (alpha, beta)}.get(name)
    return None if bounds is None else _native.UnaryFunction(UnaryOp.clamp, *bounds)


class Recurrent(NodeKernel):
    """One product for the inputs of all times, and then one kernel that walks through them."""

    prepared_inputs = (1, 2)
    states: tuple[int, ...] = (3,)
    biases: tuple[int, ...] = (4,)
    lengths = 5
    """Positions among the inputs."""
    handled_attributes: tuple[str, ...] = ("reverse", "cell_clip", "reset_after")

    @classmethod
    def refusal(cls, node: Node[Any]) -> str | None:
        for field in fields(node.attrs):
            value = getattr(node.attrs, field.name)
            if isinstance(value, ops.Nonlinearity):
                if _function(value) is None:
                    return f"its {field.name} is {value.name}"
            elif field.name not in cls.handled_attributes and value != field.default:
                return f"its {field.name} is {value}"
        for position, operand in enumerate(node.inputs[1:], start=1):
            if operand is None or position in (*cls.states, cls.lengths):
                continue
            if position not in (*cls.prepared_inputs, *cls.biases):
                return "it has peepholes, normalization or a projection"
            if operand.data is None:
                return "its weights or its bias are not constant"
        lengths = optional_input(node, cls.lengths)
        return None if lengths is None else indices_refusal(lengths)

    def pack(self, node: Node[Any]) -> None:
        self.weights = _packed_matrix(node.inputs[1])
        self.bias = self.bias_at(self.biases[0])
        self.pack_recurrent(node.inputs[2])

    def pack_recurrent(self, matrix: Operand) -> None:
        self.recurrent = _packed_matrix(matrix)

    def bias_at(self, position: int) -> Array:
        bias = optional_input(self.node, position)
        if bias is None or bias.data is None:
            return np.zeros(self.node.inputs[1].shape[0], np.float32)
        return bias.data

    def functions(self, *names: str) -> list[Any]:
        return [_function(getattr(self.node.attrs, name)) for name in names]

    def walk(self, times: int, batch: int, layer: _native.RecurrentLayer) -> _native.Kernel:
        raise NotImplementedError

    def steps(self) -> list[Step]:
        x, first = self.node.inputs[0], self.node.outputs[0]
        times, batch, size = first.shape
        from_input = temporary(first, "gates", (times, batch, len(self.bias)))
        epilogue = _native.Epilogue(self.bias)
        if isinstance(self.weights, _native.PackedWeights):
            product = _native.packed_product(self.weights, times * batch, True, epilogue)
        else:
            shapes = _native.Geometry(image_shape(x.shape), image_shape(from_input.shape))
            product = _native.conv(self.weights, shapes, epilogue)
        steps = [Step(product, (x,), from_input)]

        inputs = [from_input, *(self.node.inputs[position] for position in self.states)]
        lengths = optional_input(self.node, self.lengths)
        if lengths is not None:
            inputs.append(retyped(first, "lengths", lengths, np.int64))
            steps.append(casting(lengths, inputs[-1]))
        layer = _native.RecurrentLayer(int(size), self.node.attrs.reverse, lengths is not None)
        history = temporary(first, "history", (times + len(self.states), batch, size))
        steps.append(Step(self.walk(times, batch, layer), tuple(inputs), history))

        offset = 0
        for result in self.node.outputs:
            part = _native.strided_copy(x.dtype.itemsize, history.size, offset, [result.size], [1])
            steps.append(Step(part, (history,), result))
            offset += result.size
        return steps


@backend.kernel("Rnn", "HybridRnn", dtypes=["float32"])
class Rnn(Recurrent):
    def walk(self, times: int, batch: int, layer: _native.RecurrentLayer) -> _native.Kernel:
        return _native.rnn(times, batch, layer, self.recurrent, *self.functions("nonlinearity"))


@backend.kernel("Lstm", "HybridLstm", dtypes=["float32"])
class Lstm(Recurrent):
    states = (3, 4)
    biases = (5,)
    lengths = 6

    def walk(self, times: int, batch: int, layer: _native.RecurrentLayer) -> _native.Kernel:
        gate, candidate, squash = self.functions("gate", "candidate", "squash")
        clip = self.node.attrs.cell_clip
        return _native.lstm(times, batch, layer, self.recurrent, gate, candidate, squash, clip)


@backend.kernel("Gru", dtypes=["float32"])
class Gru(Recurrent):
    biases = (4, 6)

    def pack_recurrent(self, matrix: Operand) -> None:
        gates = 2 * matrix.shape[1]
        parts = np.split(np.asarray(matrix.data), [gates])
        self.gate_weights, self.candidate_weights = map(packed, parts)
        # Only the candidate's recurrent bias can be scaled by the reset gate.
        gate_bias, self.candidate_bias = np.split(self.bias_at(self.biases[1]), [gates])
        self.bias = self.bias + np.pad(gate_bias, (0, len(self.candidate_bias)))

    def walk(self, times: int, batch: int, layer: _native.RecurrentLayer) -> _native.Kernel:
        weights = self.gate_weights, self.candidate_weights, self.candidate_bias.tolist()
        gate, candidate = self.functions("gate", "candidate")
        reset_after = self.node.attrs.reset_after
        return _native.gru(times, batch, layer, *weights, gate, candidate, reset_after)
