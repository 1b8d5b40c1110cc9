"""Recurrent layers, written out step by step in plain operators."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from opdock import ops
from opdock.export.quantized import quantized_like, scaled_bias
from opdock.export.translate import Results
from opdock.formats.writer import Writer
from opdock.ir import Node, Operand

_Step: TypeAlias = Callable[[Operand, Sequence[Operand]], list[Operand]]
"""From the input's share of the gates and the state to the next state, the hidden one first."""

_NORM_EPSILON = 1e-8

_NONLINEARITIES: dict[str, Callable[[Writer, Operand, float, float], Operand]] = {
    "affine": lambda g, x, alpha, beta: g.add(g.mul(x, alpha), beta),
    "clip": lambda g, x, alpha, beta: g.op(ops.Clip(alpha, beta), x),
    "elu": lambda g, x, alpha, _: g.op(ops.Elu(alpha), x),
    "hard_sigmoid": lambda g, x, alpha, beta: g.op(ops.Clip(0, 1), g.add(g.mul(x, alpha), beta)),
    "leaky_relu": lambda g, x, alpha, _: g.op(ops.LeakyRelu(alpha), x),
    "relu": lambda g, x, *_: g.op(ops.Relu(), x),
    "scaled_tanh": lambda g, x, alpha, beta: g.mul(g.op(ops.Tanh(), g.mul(x, beta)), alpha),
    "sigmoid": lambda g, x, *_: g.op(ops.Sigmoid(), x),
    "softplus": lambda g, x, *_: g.op(ops.Softplus(), x),
    "softsign": lambda g, x, *_: g.div(x, g.add(g.op(ops.Abs(), x), 1)),
    "tanh": lambda g, x, *_: g.op(ops.Tanh(), x),
    "thresholded_relu": lambda g, x, alpha, _: g.where(g.less(alpha, x), x, 0),
}


def unroll(g: Writer, node: Node[Any]) -> Results:
    """An integer LSTM is computed in floats, with its hidden state quantized at each step."""
    layer = _Layer(g, node)
    if isinstance(node.attrs, ops.Rnn):
        return layer.rnn(*node.inputs)
    if isinstance(node.attrs, ops.Gru):
        return layer.gru(*node.inputs)
    x, weights, *_, norm, projection, _ = inputs = list(node.inputs)
    if x.quantization is not None:
        # These have a meaning only in fixed-point arithmetic.
        if norm or projection or node.attrs.gate_scales != ops.Lstm().gate_scales:
            return None
        inputs[5] = inputs[5] and scaled_bias(g, inputs[5], x, weights)
    results = layer.lstm(*(g.dequantized(x) if x and x.quantization else x for x in inputs))
    return [quantized_like(g, *pair) for pair in zip(results, node.outputs, strict=True)]


class _Layer:
    """The parameters of `rnn`, `gru` and `lstm` are the inputs of those operators."""

    def __init__(self, g: Writer, node: Node[Any]) -> None:
        self._g = g
        self._node = node
        self._attrs = node.attrs

    def rnn(
        self, x: Operand, weights: Operand, recurrent: Operand, hidden: Operand, *others: Any
    ) -> list[Operand]:
        bias, lengths = others

        def step(driven: Operand, state: Sequence[Operand]) -> list[Operand]:
            sums = self._g.add(driven, self._product(state[0], recurrent))
            return [self._gate(self._attrs.nonlinearity, sums)]

        return self._run(step, self._product(x, weights, bias), lengths, [hidden])

    def gru(
        self, x: Operand, weights: Operand, recurrent: Operand, hidden: Operand, *others: Any
    ) -> list[Operand]:
        g, attrs, (bias, lengths, recurrent_bias) = self._g, self._attrs, others
        matrices = self._parts(recurrent, 3, axis=0)
        biases = self._parts(recurrent_bias, 3) if recurrent_bias else [None] * 3

        def step(driven: Operand, state: Sequence[Operand]) -> list[Operand]:
            def recalled(gate: int, hidden: Operand = state[0]) -> Operand:
                return self._product(hidden, matrices[gate], biases[gate])

            shares = self._parts(driven, 3)
            update, reset = (self._gate(attrs.gate, g.add(shares[n], recalled(n))) for n in (0, 1))
            if attrs.reset_after:
                memory = g.mul(reset, recalled(2))
            else:
                memory = recalled(2, g.mul(reset, state[0]))
            candidate = self._gate(attrs.candidate, g.add(shares[2], memory))
            return [g.add(g.mul(update, state[0]), g.mul(g.sub(1, update), candidate))]

        return self._run(step, self._product(x, weights, bias), lengths, [hidden])

    def lstm(self, *inputs: Any) -> list[Operand]:
        g, attrs = self._g, self._attrs
        x, weights, recurrent, hidden, cell, bias, lengths, *others = inputs
        peepholes, norms, biases = (v and self._parts(v, 4) for v in (*others[:2], bias))
        projection, projection_bias = others[2:]

        def gate(number: int, sums: Operand, cell: Operand) -> Operand:
            if peepholes:
                sums = g.add(sums, g.mul(peepholes[number], cell))
            if norms:
                norm = ops.LayerNorm(_NORM_EPSILON)
                sums = g.op(norm, sums, norms[number], biases[number] if biases else None)
            return self._gate(attrs.candidate if number == 2 else attrs.gate, sums)

        def step(driven: Operand, state: Sequence[Operand]) -> list[Operand]:
            hidden, cell = state
            sums = self._parts(g.add(driven, self._product(hidden, recurrent)), 4)
            admit, forget, candidate = (gate(number, sums[number], cell) for number in range(3))
            if attrs.coupled == "input":
                admit = g.sub(1, forget)
            elif attrs.coupled == "forget":
                forget = g.sub(1, admit)
            cell = g.add(g.mul(forget, cell), g.mul(admit, candidate))
            cell = self._bounded(cell, attrs.cell_clip)
            hidden = g.mul(gate(3, sums[3], cell), self._apply(attrs.squash, cell))
            if projection is not None:
                hidden = self._product(hidden, projection, projection_bias)
                hidden = self._bounded(hidden, attrs.projection_clip)
            return [self._as_stored(hidden, 1), self._as_stored(cell, 2)]

        driven = self._product(x, weights, None if norms else bias)
        return self._run(step, driven, lengths, [hidden, cell])

    def _run(
        self, step: _Step, driven: Operand, lengths: Operand | None, state: list[Operand]
    ) -> list[Operand]:
        """The hidden state at every time, and then the last state."""
        g, sequence = self._g, {}
        times = g.unroll(driven.shape[0])
        for time in reversed(times) if self._attrs.reverse else times:
            following = step(g.pick(driven, 0, time), state)
            if lengths is None:
                state, sequence[time] = following, following[0]
            else:
                is_running = g.unsqueeze(g.less(time, lengths), 1)
                state = [g.where(is_running, *pair) for pair in zip(following, state, strict=True)]
                sequence[time] = g.where(is_running, following[0], 0)
        return [g.stack((sequence[time] for time in times), 0), *state]

    def _parts(self, x: Operand, count: int, axis: int = -1) -> list[Operand]:
        if x.data is not None:
            return [self._g.constant(part) for part in np.split(x.data, count, axis)]
        size = x.shape[axis] // count
        return [self._g.slice(x, {axis: range(n * size, (n + 1) * size)}) for n in range(count)]

    def _product(self, x: Operand, weights: Operand, bias: Operand | None = None) -> Operand:
        return self._g.op(ops.FullyConnected(), x, weights, bias)

    def _gate(self, function: ops.Nonlinearity, sums: Operand) -> Operand:
        return self._apply(function, self._bounded(sums, self._attrs.gate_clip))

    def _apply(self, function: ops.Nonlinearity, x: Operand) -> Operand:
        return _NONLINEARITIES[function.name](self._g, x, function.alpha, function.beta)

    def _bounded(self, x: Operand, bound: float) -> Operand:
        return x if bound == math.inf else self._g.op(ops.Clip(-bound, bound), x)

    def _as_stored(self, state: Operand, position: int) -> Operand:
        output = self._node.outputs[position]
        if output.quantization is None:
            return state
        return self._g.dequantized(quantized_like(self._g, state, output))
