"""Recurrent operators other than the LSTMs, and what they share with those."""

from collections.abc import Sequence

import numpy as np

from opdock import ops
from opdock.errors import UnsupportedError
from opdock.formats.tflite.lowering.table import builtin
from opdock.formats.tflite.lowering.writer import CLAMPS, TfliteWriter
from opdock.ir import Operand, Quantization
from opdock.ops.checks import require, require_rank
from opdock.ops.hybrid import are_hybrid


def nonlinearity(g: TfliteWriter) -> ops.Nonlinearity:
    name = g.options.fused_activation_function
    if name in CLAMPS:
        return ops.Nonlinearity("clip", *CLAMPS[name])
    if name != "TANH":
        raise UnsupportedError(f"the activation {name} is not supported")
    return ops.Nonlinearity("tanh")


def time_first(g: TfliteWriter, x: Operand) -> Operand:
    """From the operator's order of time and batch to the IR's, or back."""
    require_rank(x, 3, "input")
    return x if g.options.time_major else g.transpose(x, (1, 0, 2))


def present(x: Operand | None) -> Operand | None:
    """Some converters write an absent input as an empty tensor."""
    return x if x is not None and x.size else None


def both_directions(g: TfliteWriter, forward: Operand, backward: Operand) -> list[Operand]:
    sequences = [time_first(g, forward), time_first(g, backward)]
    return [g.concat(sequences, 2)] if g.options.merge_outputs else sequences


def _rnn(
    g: TfliteWriter, x: Operand, layer: Sequence[Operand], *, reverse: bool = False
) -> tuple[Operand, ...]:
    weights, recurrent = map(g.hybrid_weights, layer[:2])
    is_hybrid = are_hybrid(x, weights, recurrent)
    if is_hybrid:
        g.builder.skip_name()
        g.builder.skip_name()
    else:
        weights, recurrent = g.dequantized(weights), g.dequantized(recurrent)
    bias, hidden = map(g.dequantized, layer[2:])
    attrs = (ops.HybridRnn if is_hybrid else ops.Rnn)(nonlinearity=nonlinearity(g), reverse=reverse)
    return g.op_outputs(attrs, x, weights, recurrent, hidden, bias)


def _stored_as(g: TfliteWriter, x: Operand, state: Operand) -> Operand:
    if state.quantization is None:
        return x
    return g.op(ops.Quantize(state.dtype, state.quantization), x)


@builtin("RNN", "RNNOptions", state=(4,))
def rnn(
    g: TfliteWriter,
    x: Operand,
    weights: Operand,
    recurrent: Operand,
    bias: Operand,
    hidden: Operand,
) -> list[Operand]:
    step = g.unsqueeze(g.dequantized(x), 0)
    _, last = _rnn(g, step, (weights, recurrent, bias, hidden))
    return [g.stored(last), _stored_as(g, last, hidden)]


@builtin("UNIDIRECTIONAL_SEQUENCE_RNN", "SequenceRNNOptions", state=(4,))
def sequence_rnn(
    g: TfliteWriter,
    x: Operand,
    weights: Operand,
    recurrent: Operand,
    bias: Operand,
    hidden: Operand,
) -> list[Operand]:
    x = time_first(g, g.dequantized(x))
    sequence, last = _rnn(g, x, (weights, recurrent, bias, hidden))
    return [g.stored(time_first(g, sequence)), _stored_as(g, last, hidden)]


@builtin("BIDIRECTIONAL_SEQUENCE_RNN", "BidirectionalSequenceRNNOptions", state=(4, 8))
def bidirectional_rnn(g: TfliteWriter, x: Operand, *inputs: Operand) -> list[Operand]:
    """An auxiliary input joins the input if it has weights, and else feeds the backward layer."""
    require(len(inputs) >= 8 and None not in inputs[:8], "a required input is absent")
    auxiliary, *extra_weights = map(present, (*inputs[8:], None, None, None)[:3])
    results = []
    for direction, extra in enumerate(extra_weights):
        weights, *rest = inputs[4 * direction :][:4]
        source = x
        if auxiliary is not None and extra is not None:
            source = g.concat([x, auxiliary], 2)
            weights = g.concat([g.dequantized_weights(weights), g.dequantized_weights(extra)], 1)
        elif auxiliary is not None and direction:
            source = auxiliary
        layer = (weights, *rest)
        results.append(_rnn(g, time_first(g, source), layer, reverse=bool(direction)))
    (forward, forward_state), (backward, backward_state) = results
    return [*both_directions(g, forward, backward), forward_state, backward_state]


@builtin("GRU", "GRUOptions")
def gru(
    g: TfliteWriter,
    x: Operand,
    recurrent: Operand,
    recurrent_bias: Operand | None,
    weights: Operand,
    bias: Operand | None,
    hidden: Operand,
) -> Operand:
    """Circle's, as Keras defines it. The state is an ordinary input, and is not kept."""
    if (name := g.options.fused_activation_function) not in ("NONE", "TANH"):
        raise UnsupportedError(f"the activation {name} is not supported")
    x = time_first(g, g.dequantized(x))
    hidden = g.reshape(hidden, (x.shape[1], -1))
    inputs = (weights, recurrent, hidden, bias, None, recurrent_bias)
    sequence, last = g.op_outputs(
        ops.Gru(reset_after=True), x, *(operand and g.dequantized(operand) for operand in inputs)
    )
    result = sequence if g.options.return_sequences else g.unsqueeze(last, 0)
    return g.stored(time_first(g, result))


@builtin("SVDF", "SVDFOptions", state=(4,))
def svdf(
    g: TfliteWriter,
    x: Operand,
    feature_weights: Operand,
    time_weights: Operand,
    bias: Operand | None,
    state: Operand,
) -> list[Operand]:
    """Each filter's latest responses are weighed over time, and `rank` filters make a unit."""
    require_rank(x, 2, "input")
    require_rank(time_weights, 2, "time weights")
    rank = g.options.rank
    batch, (filters, memory) = x.shape[0], time_weights.shape
    require(rank > 0 and filters % rank == 0, f"{filters} filters do not make units of {rank}")
    newest = g.op(ops.FullyConnected(), g.dequantized(x), g.dequantized_weights(feature_weights))
    newest = g.unsqueeze(_stored_as(g, newest, state), 2)
    older = g.slice(g.reshape(state, (batch, filters, memory)), {2: range(1, memory)})
    history = g.concat([older, newest], 2)
    weighed = g.mul(g.dequantized(history), g.dequantized_weights(time_weights))
    by_unit = g.reshape(weighed, (batch, filters // rank, rank * memory))
    sums = g.reshape(g.op(ops.Sum((2,)), by_unit), (batch, filters // rank))
    if bias is not None:
        if state.quantization is not None and time_weights.quantization is not None:
            step = np.float32(state.quantization.scale * time_weights.quantization.scale)
            bias = g.relabelled(bias, Quantization(step))
        sums = g.add(sums, g.dequantized(bias))
    # The integer kernel asks for RELU, and then leaves it to the output's range.
    result = g.stored(sums) if x.quantization else g.activate(sums)
    return [result, g.reshape(history, state.shape)]
