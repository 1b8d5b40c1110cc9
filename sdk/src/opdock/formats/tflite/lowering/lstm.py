"""The LSTM operators, whose inputs hold each gate's weights apart."""

import math
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any, NamedTuple

import numpy as np

from opdock import ops
from opdock.errors import UnsupportedError
from opdock.formats.tflite.lowering.recurrent import (
    both_directions,
    nonlinearity,
    present,
    time_first,
)
from opdock.formats.tflite.lowering.table import builtin
from opdock.formats.tflite.lowering.writer import TfliteWriter
from opdock.ir import Operand, Quantization
from opdock.ops.checks import require
from opdock.ops.hybrid import are_hybrid
from opdock.ops.recurrent import LstmLayer

Gates = Sequence[Operand | None]

_GATE_INTERMEDIATES = 5


class _Layer(NamedTuple):
    """Each group has the gates in the order input, forget, candidate, output."""

    weights: Gates
    recurrent: Gates
    peepholes: Gates
    biases: Gates
    projection: Operand | None
    projection_bias: Operand | None
    norms: Gates

    @classmethod
    def of(cls, inputs: Gates, norms: Gates = ()) -> "_Layer":
        """From the seventeen inputs that describe one direction."""
        inputs = [present(x) for x in inputs]
        peepholes = [*inputs[8:10], None, inputs[10]]
        for gates in (inputs[1:4], inputs[5:8], inputs[12:15]):
            require(None not in gates, "a gate lacks its weights or its bias")
        norms = [present(x) for x in norms]
        return cls(inputs[:4], inputs[4:8], peepholes, inputs[11:15], inputs[15], inputs[16], norms)


def _stacked(g: TfliteWriter, gates: Gates, *, as_real: bool) -> Operand | None:
    """The gates' rows in one tensor, with zeros for an absent gate. Each row keeps its scale."""
    like = next(filter(None, gates), None)
    if like is None:
        return None
    if as_real:
        zeros = g.full_view(like.shape, 0, g.dequantized(like).dtype)
        return g.concat([g.dequantized_weights(x) if x else zeros for x in gates], 0)
    zeros = g.full_view(like.shape, 0, like.dtype)
    stack = g.concat([g.plain(x) if x else zeros for x in gates], 0)
    quantizations = [(x or like).quantization for x in gates]
    if like.dtype.itemsize > 2 or None in quantizations:
        return stack
    scales = [np.broadcast_to(q.scales, like.shape[:1]) for q in quantizations if q]
    return g.relabelled(stack, Quantization(np.concatenate(scales), 0, axis=0))


def _attributes(g: TfliteWriter, layer: _Layer, *, is_integer: bool) -> ops.Lstm:
    options = g.options
    attrs = ops.Lstm(
        coupled=None if layer.weights[0] else "input",
        cell_clip=options.cell_clip if options.cell_clip > 0 else math.inf,
        projection_clip=options.proj_clip if options.proj_clip > 0 else math.inf,
    )
    if not is_integer:
        return replace(attrs, candidate=nonlinearity(g), squash=nonlinearity(g))
    if len(g.intermediates) != _GATE_INTERMEDIATES:
        raise UnsupportedError("an integer LSTM must have 16-bit gates, and so five intermediates")
    *gates, unprojected = (tensor.per_tensor_quantization() for tensor in g.intermediates)
    if unprojected is not None and layer.projection is not None:
        # LiteRT subtracts this zero point, which shows only in where the values saturate.
        unprojected = Quantization(unprojected.scale, -unprojected.zero_point)
    attrs = replace(attrs, unprojected=unprojected)
    if not any(layer.norms):
        return attrs
    return replace(attrs, gate_scales=tuple(gate.scale if gate else 1.0 for gate in gates))


def _run(
    g: TfliteWriter, x: Operand, layer: _Layer, state: Sequence[Any], *, reverse: bool = False
) -> tuple[Operand, ...]:
    """The sequence, and the new hidden and cell states in the shapes of the old."""
    is_integer = x.quantization is not None
    attrs: LstmLayer = replace(_attributes(g, layer, is_integer=is_integer), reverse=reverse)
    if getattr(g.options, "diagonal_recurrent_tensors", False):
        layer = layer._replace(recurrent=[x and _diagonal(g, x) for x in layer.recurrent])
    matrices = [[w and g.hybrid_weights(w) for w in gates] for gates in layer[:2]]
    if is_hybrid := all(are_hybrid(x, w) and _is_centred(w) for ws in matrices for w in ws if w):
        attrs = ops.HybridLstm(**{x.name: getattr(attrs, x.name) for x in fields(ops.HybridLstm)})
    weights, recurrent = (
        _stacked(g, gates, as_real=not (is_integer or is_hybrid)) for gates in matrices
    )
    bias, peepholes, norm = (
        _stacked(g, gates, as_real=not is_integer)
        for gates in (layer.biases, layer.peepholes, layer.norms)
    )
    projection = [layer.projection, layer.projection and layer.projection_bias]
    if not is_integer:
        projection = [operand and g.dequantized_weights(operand) for operand in projection]
    hidden, cell = (g.reshape(old, (x.shape[1], -1)) for old in state)
    sequence, *new_state = g.op_outputs(
        attrs, x, weights, recurrent, hidden, cell, bias, None, peepholes, norm, *projection
    )
    return sequence, *map(g.reshape, new_state, (old.shape for old in state))


def _is_centred(weights: Operand) -> bool:
    return weights.quantization is not None and not weights.quantization.zero_points.any()


def _diagonal(g: TfliteWriter, vector: Operand) -> Operand:
    vector = g.dequantized(vector)
    g.reserve((vector.size, vector.size), vector.dtype)
    return g.mul(g.constant(np.eye(vector.size), vector.dtype), vector)


@builtin("UNIDIRECTIONAL_SEQUENCE_LSTM", "UnidirectionalSequenceLSTMOptions", state=(18, 19))
def sequence_lstm(g: TfliteWriter, x: Operand, *inputs: Operand | None) -> list[Operand]:
    require(len(inputs) in (19, 23), f"the operator cannot take {1 + len(inputs)} inputs")
    layer = _Layer.of(inputs[:17], inputs[19:])
    sequence, *state = _run(g, time_first(g, x), layer, inputs[17:19])
    return [time_first(g, sequence), *state]


@builtin("LSTM", "LSTMOptions", state=(18, 19))
def lstm(g: TfliteWriter, x: Operand, *inputs: Any) -> list[Operand]:
    if g.options.kernel_type == "BASIC":
        require(len(inputs) == 4 and None not in inputs, "the basic kernel takes five inputs")
        return _basic(g, x, *inputs)
    require(len(inputs) in (19, 23), f"the operator cannot take {1 + len(inputs)} inputs")
    layer = _Layer.of(inputs[:17], inputs[19:])
    sequence, *state = _run(g, g.unsqueeze(x, 0), layer, inputs[17:19])
    return [g.reshape(sequence, sequence.shape[1:]), *state]


def _basic(
    g: TfliteWriter, x: Operand, hidden: Operand, weights: Operand, bias: Operand, cell: Operand
) -> list[Operand]:
    """One matrix for all gates, in the order input, candidate, forget, output.

    It gives the new hidden and cell states, and then its two scratch tensors.
    """
    require(len(g.outputs) == 4, "the basic kernel has four outputs")
    joined = g.concat([g.dequantized(x), g.dequantized(hidden)], -1)
    sums = g.op(ops.FullyConnected(), joined, g.dequantized(weights), g.dequantized(bias))
    size = sums.shape[-1] // 4
    parts = [g.slice(sums, {sums.rank - 1: range(n * size, (n + 1) * size)}) for n in range(4)]
    admit, forget, emit = (g.op(ops.Sigmoid(), parts[gate]) for gate in (0, 2, 3))
    admitted = g.mul(admit, g.op(ops.Tanh(), parts[1]))
    cell = g.add(admitted, g.mul(forget, g.dequantized(cell)))
    hidden = g.mul(emit, g.op(ops.Tanh(), cell))
    return list(map(g.stored, (hidden, cell, joined, sums), g.outputs))


@builtin("BIDIRECTIONAL_SEQUENCE_LSTM", "BidirectionalSequenceLSTMOptions", state=(35, 36, 37, 38))
def bidirectional_lstm(g: TfliteWriter, x: Operand, *inputs: Operand | None) -> list[Operand]:
    """An auxiliary input joins the input if it has weights, and else feeds the backward layer."""
    require(len(inputs) == 47, f"the operator takes 48 inputs, not {1 + len(inputs)}")
    auxiliary = present(inputs[38])
    results = []
    for direction in range(2):
        layer, source = _Layer.of(inputs[17 * direction :][:17]), x
        extras = [present(extra) for extra in inputs[39 + 4 * direction :][:4]]
        if auxiliary is not None and any(extras):
            source = g.concat([x, auxiliary], 2)
            weights = [
                own and extra and g.concat([*map(g.dequantized_weights, (own, extra))], 1)
                for own, extra in zip(layer.weights, extras, strict=True)
            ]
            layer = layer._replace(weights=weights)
        elif auxiliary is not None and direction:
            source = auxiliary
        state = inputs[34 + 2 * direction :][:2]
        results.append(_run(g, time_first(g, source), layer, state, reverse=bool(direction)))
    (forward, *forward_state), (backward, *backward_state) = results
    return [*both_directions(g, forward, backward), *forward_state, *backward_state]
