"""RNN, GRU and LSTM, as one node for each direction."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal, TypedDict, Unpack

from opdock import ops
from opdock.errors import UnsupportedError, unknown_name
from opdock.formats.onnx.lowering.slicing import parts_of
from opdock.formats.onnx.lowering.table import lowers
from opdock.formats.writer import Writer
from opdock.ir import Operand, Operator, Quantization
from opdock.ops.checks import require, require_rank
from opdock.records import dataclass

_NONLINEARITIES: dict[str, tuple[Any, ...]] = {
    # The IR's name, then the default of each parameter that it takes.
    "affine": ("affine", 1.0, 0.0),
    "elu": ("elu", 1.0),
    "hardsigmoid": ("hard_sigmoid", 0.2, 0.5),
    "leakyrelu": ("leaky_relu", 0.01),
    "relu": ("relu",),
    "scaledtanh": ("scaled_tanh", 1.0, 1.0),
    "sigmoid": ("sigmoid",),
    "softplus": ("softplus",),
    "softsign": ("softsign",),
    "tanh": ("tanh",),
    "thresholdedrelu": ("thresholded_relu", 1.0),
}


class Options(TypedDict, total=False):
    activation_alpha: Sequence[float]
    activation_beta: Sequence[float]
    activations: Sequence[str]
    clip: float
    direction: Literal["forward", "reverse", "bidirectional"]
    hidden_size: int
    layout: Literal[0, 1]
    output_sequence: int


@dataclass(frozen=True)
class _Direction:
    """One direction's share of the parameters."""

    index: int
    functions: Sequence[ops.Nonlinearity]
    attributes: dict[str, Any]
    weights: Operand
    recurrent: Operand
    biases: Sequence[Operand]
    """For the input and for the state, or none."""
    states: Sequence[Operand]


_Layer = Callable[[_Direction], tuple[Operator, Sequence[Operand | None], Sequence[Operand | None]]]
"""Gives the operator, and its inputs between `x` and `lengths`, and after."""


def _nonlinearities(names: Sequence[str], options: Options) -> list[ops.Nonlinearity]:
    """Each function takes the next alpha and beta, if it has any."""
    given = iter(options.get("activation_alpha", ())), iter(options.get("activation_beta", ()))
    functions = []
    for name in names:
        if name.lower() not in _NONLINEARITIES:
            raise UnsupportedError(unknown_name("activation", name, _NONLINEARITIES))
        own_name, *defaults = _NONLINEARITIES[name.lower()]
        functions.append(ops.Nonlinearity(own_name, *map(next, given, defaults)))
    return functions


def _both_ways(
    g: Writer,
    layer: _Layer,
    default_functions: Sequence[str],
    inputs: Sequence[Any],
    options: Options,
) -> list[Operand]:
    x, weights, recurrent, bias, lengths, *states = inputs
    direction, is_batch_first = options.get("direction", "forward"), options.get("layout", 0)
    count = 2 if direction == "bidirectional" else 1
    each = len(default_functions)
    for role, operand in ("input", x), ("weights", weights), ("recurrent weights", recurrent):
        require_rank(operand, 3, role)
    g.builder.renumber_if_open(weights.shape)
    if is_batch_first:
        x, *states = (operand and g.move_axis(operand, 1, 0) for operand in (x, *states))
    require(options.get("clip", 1) > 0, "clip must be positive")
    size = recurrent.shape[2]
    require(options.get("hidden_size", size) == size, f"hidden_size does not fit {recurrent}")
    states = [state or g.full((count, x.shape[1], size), 0, x.dtype) for state in states]
    for operand in filter(None, (weights, recurrent, bias, *states)):
        require(operand.shape[:1] == (count,), f"{operand} does not have {count} direction(s)")
    functions = _nonlinearities(options.get("activations") or [*default_functions] * count, options)
    require(len(functions) >= each * count, f"it must have {each * count} activations")

    results = []
    for index in range(count):
        share = _Direction(
            index,
            functions[index * each :],
            {
                "reverse": bool(index) or direction == "reverse",
                "gate_clip": options.get("clip", math.inf),
            },
            g.pick(weights, 0, index),
            g.pick(recurrent, 0, index),
            parts_of(g, g.pick(bias, 0, index), 0, [weights.shape[1]] * 2) if bias else (),
            [g.pick(state, 0, index) for state in states],
        )
        attrs, before, after = layer(share)
        results.append(g.op_outputs(attrs, x, *before, lengths, *after))
    sequences, *finals = zip(*results, strict=True)
    sequence = g.move_axis(g.stack(sequences, 1), 2, 0 if is_batch_first else 2)
    return [sequence, *(g.stack(final, is_batch_first) for final in finals)]


def _filled(inputs: Sequence[Operand | None], count: int) -> list[Operand | None]:
    return [*inputs, *[None] * (count - len(inputs))]


@lowers("RNN")
def rnn(g: Writer, *inputs: Operand | None, **options: Unpack[Options]) -> list[Operand]:
    def layer(way: _Direction) -> Any:
        bias = g.add(*way.biases) if way.biases else None
        attrs = ops.Rnn(nonlinearity=way.functions[0], **way.attributes)
        return attrs, [way.weights, way.recurrent, *way.states, bias], []

    return _both_ways(g, layer, ["tanh"], _filled(inputs, 6), options)


@lowers("GRU")
def gru(
    g: Writer, *inputs: Operand | None, linear_before_reset: int = 0, **options: Unpack[Options]
) -> list[Operand]:
    def layer(way: _Direction) -> Any:
        gate, candidate = way.functions[:2]
        reset_after = bool(linear_before_reset)
        attrs = ops.Gru(gate=gate, candidate=candidate, reset_after=reset_after, **way.attributes)
        bias, recurrent_bias = _filled(way.biases, 2)
        return attrs, [way.weights, way.recurrent, *way.states, bias], [recurrent_bias]

    return _both_ways(g, layer, ["sigmoid", "tanh"], _filled(inputs, 6), options)


@lowers("LSTM")
def lstm(
    g: Writer, *inputs: Operand | None, input_forget: int = 0, **options: Unpack[Options]
) -> list[Operand]:
    return lstm_layers(g, inputs, input_forget, options)


def in_gate_order(g: Writer, gates: Operand) -> Operand:
    """The rows of an LSTM's four gates, from ONNX's order to the IR's."""
    admit, output, forget, candidate = parts_of(g, gates, 0, [gates.shape[0] // 4] * 4)
    return g.concat([admit, forget, candidate, output], 0)


def lstm_layers(
    g: Writer,
    inputs: Sequence[Operand | None],
    input_forget: int,
    options: Options,
    quantizations: Sequence[Sequence[Quantization]] = (),
) -> list[Operand]:
    """If the two matrices are int8, each direction has their `quantizations`, in the IR's order."""
    *common, peepholes = _filled(inputs, 8)
    reordered = partial(in_gate_order, g)

    def layer(way: _Direction) -> Any:
        gate, candidate, squash = way.functions[:3]
        coupled: Any = "forget" if input_forget else None
        attrs = (ops.HybridLstm if quantizations else ops.Lstm)(
            gate=gate, candidate=candidate, squash=squash, coupled=coupled, **way.attributes
        )
        bias = reordered(g.add(*way.biases)) if way.biases else None
        no_candidate = {0: (0, way.recurrent.shape[1])}
        own = peepholes and reordered(g.pad(g.pick(peepholes, 0, way.index), no_candidate))
        matrices = [reordered(way.weights), reordered(way.recurrent)]
        if quantizations:
            matrices = [*map(g.relabelled, matrices, quantizations[way.index])]
        return attrs, [*matrices, *way.states, bias], [own]

    return _both_ways(g, layer, ["sigmoid", "tanh", "tanh"], common, options)
