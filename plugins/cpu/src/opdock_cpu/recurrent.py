"""Recurrent layers. The inputs' share of every step is one matrix product, made beforehand."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from opdock import InputError, Node, ops
from opdock_cpu.formulas import Array, clip, on_stored
from opdock_cpu.integer_lstm import IntegerLstm

_Step = Callable[..., Sequence[Array]]
"""From one time's driving values and the state to the next state, the hidden one first."""

_NONLINEARITIES: dict[str, Callable[[Array, float, float], Any]] = {
    "affine": lambda x, alpha, beta: alpha * x + beta,
    "clip": clip,
    "elu": lambda x, alpha, _: np.where(x > 0, x, alpha * np.expm1(x)),
    "hard_sigmoid": lambda x, alpha, beta: clip(alpha * x + beta, 0, 1),
    "leaky_relu": lambda x, alpha, _: np.where(x > 0, x, alpha * x),
    "relu": lambda x, *_: np.maximum(x, 0),
    "scaled_tanh": lambda x, alpha, beta: alpha * np.tanh(beta * x),
    "sigmoid": lambda x, *_: 1 / (1 + np.exp(-x)),
    "softplus": lambda x, *_: np.logaddexp(x, 0),
    "softsign": lambda x, *_: x / (1 + np.abs(x)),
    "tanh": lambda x, *_: np.tanh(x),
    "thresholded_relu": lambda x, alpha, _: np.where(x > alpha, x, 0),
}


def _apply(function: ops.Nonlinearity, x: Array, bound: float = np.inf) -> Any:
    return _NONLINEARITIES[function.name](_bounded(x, bound), function.alpha, function.beta)


def _bounded(x: Array, bound: float) -> Array:
    return x if bound == np.inf else clip(x, -bound, bound)


def _affine(x: Array, weights: Array, bias: Array | None) -> Any:
    return x @ weights.T if bias is None else x @ weights.T + bias


def _unroll(
    node: Node[Any], step: _Step, driven: Array, lengths: Array | None, *first: Array
) -> tuple[Array, ...]:
    """The hidden state at every time, and then the last state."""
    if lengths is not None and ((lengths < 0) | (lengths > len(driven))).any():
        raise InputError(f"a sequence length is not between 0 and {len(driven)}")
    output = node.outputs[0]
    zero = output.quantization.zero_point if output.quantization else 0
    sequence = np.empty(output.shape, output.dtype)
    state: Sequence[Array] = first
    for time in range(len(driven))[:: -1 if node.attrs.reverse else 1]:
        following = step(driven[time], *state)
        if lengths is None:
            state, sequence[time] = following, following[0]
        else:
            is_running = (time < lengths)[:, None]
            state = [np.where(is_running, *pair) for pair in zip(following, state, strict=True)]
            sequence[time] = np.where(is_running, following[0], zero)
    return sequence, *state


@on_stored("Rnn")
def rnn(
    node: Node[ops.Rnn],
    x: Array,
    weights: Array,
    recurrent: Array,
    hidden: Array,
    bias: Array | None,
    lengths: Array | None,
) -> tuple[Array, ...]:
    def step(driven: Array, hidden: Array) -> list[Array]:
        sums = driven + hidden @ recurrent.T
        return [_apply(node.attrs.nonlinearity, sums, node.attrs.gate_clip)]

    return _unroll(node, step, _affine(x, weights, bias), lengths, hidden)


@on_stored("Gru")
def gru(
    node: Node[ops.Gru],
    x: Array,
    weights: Array,
    recurrent: Array,
    hidden: Array,
    bias: Array | None,
    lengths: Array | None,
    recurrent_bias: Array | None,
) -> tuple[Array, ...]:
    attrs, size = node.attrs, hidden.shape[1]
    gates, last = slice(2 * size), slice(2 * size, None)

    def recalled(hidden: Array, rows: slice) -> Any:
        own_bias = None if recurrent_bias is None else recurrent_bias[rows]
        return _affine(hidden, recurrent[rows], own_bias)

    def step(driven: Array, hidden: Array) -> list[Array]:
        opened = _apply(attrs.gate, driven[:, gates] + recalled(hidden, gates), attrs.gate_clip)
        update, reset = opened[:, :size], opened[:, size:]
        if attrs.reset_after:
            memory = reset * recalled(hidden, last)
        else:
            memory = recalled(reset * hidden, last)
        candidate = _apply(attrs.candidate, driven[:, last] + memory, attrs.gate_clip)
        return [update * hidden + (1 - update) * candidate]

    return _unroll(node, step, _affine(x, weights, bias), lengths, hidden)


@on_stored("Lstm")
def lstm(
    node: Node[ops.Lstm],
    x: Array,
    weights: Array,
    recurrent: Array,
    hidden: Array,
    cell: Array,
    bias: Array | None,
    lengths: Array | None,
    peepholes: Array | None,
    norm: Array | None,
    projection: Array | None,
    projection_bias: Array | None,
) -> tuple[Array, ...]:
    if node.inputs[0].quantization is not None:
        layer = IntegerLstm(node, recurrent, bias, peepholes, norm, projection, projection_bias)
        return _unroll(node, layer.step, layer.driven(x, weights), lengths, hidden, cell)
    attrs, size = node.attrs, cell.shape[1]

    def gate(index: int, function: ops.Nonlinearity, all_sums: Array, cell: Array) -> Any:
        rows = slice(index * size, (index + 1) * size)
        sums = all_sums[:, rows]
        if peepholes is not None:
            sums = sums + peepholes[rows] * cell
        if norm is not None:
            centred = sums - sums.mean(1, keepdims=True)
            deviation = np.sqrt(np.square(centred).mean(1, keepdims=True) + 1e-8)
            sums = centred / deviation * norm[rows] + (0 if bias is None else bias[rows])
        return _apply(function, sums, attrs.gate_clip)

    def step(driven: Array, hidden: Array, cell: Array) -> list[Array]:
        sums = driven + hidden @ recurrent.T
        admit, forget = gate(0, attrs.gate, sums, cell), gate(1, attrs.gate, sums, cell)
        if attrs.coupled:
            admit, forget = (1 - forget, forget) if attrs.coupled == "input" else (admit, 1 - admit)
        cell = forget * cell + admit * gate(2, attrs.candidate, sums, cell)
        cell = _bounded(cell, attrs.cell_clip)
        hidden = gate(3, attrs.gate, sums, cell) * _apply(attrs.squash, cell)
        if projection is not None:
            hidden = _bounded(_affine(hidden, projection, projection_bias), attrs.projection_clip)
        return [hidden, cell]

    driven = _affine(x, weights, bias if norm is None else None)
    return _unroll(node, step, driven, lengths, hidden, cell)
