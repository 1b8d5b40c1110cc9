"""A mixture of experts, of which a router picks a few for each token.

Each expert is a loop over the tokens that have picked it, and takes a group of them in each turn.
All groups have one size, and the spare places of the last are wasted. So no size depends on the
routing, and the whole mixture can be one backend's program. An expert that no token picks has no
turns, and its weights are not read.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal, TypeAlias, TypedDict, Unpack

import numpy as np

from opdock import ops
from opdock.errors import UnsupportedError
from opdock.formats.builder import Builder
from opdock.formats.loop import Loop
from opdock.formats.onnx.lowering.fused import quick_gelu
from opdock.formats.onnx.lowering.packed import matmul_n_bits
from opdock.formats.onnx.lowering.table import lowers
from opdock.formats.onnx.lowering.writer import OnnxWriter
from opdock.formats.source import SourceGraph
from opdock.formats.writer import Writer
from opdock.ir import Operand
from opdock.ir.sizes import least
from opdock.ops.checks import require, require_rank

_Layer: TypeAlias = Callable[[OnnxWriter, int, Operand], Operand]
"""From the number of an expert and its input to one of its two dense layers' results."""

_ACTIVATIONS = {"relu": ops.Relu(), "gelu": ops.Gelu(approximate=True)}
_FEWEST_IN_GROUP, _MOST_IN_GROUP = 4, 96


class _Options(TypedDict, total=False):
    k: int
    normalize_routing_weights: int
    use_sparse_mixer: Literal[0]
    activation_type: Literal["relu", "gelu", "silu", "swiglu", "identity"]
    activation_alpha: float
    activation_beta: float
    swiglu_fusion: Literal[0, 1]
    swiglu_limit: float
    swiglu_limit_after_activation: Literal[0]


@lowers("com.microsoft.GatedAdd")
def gated_add(
    g: Writer, x: Operand, y: Operand, gate: Operand, projection: Operand | None = None
) -> Operand:
    require(projection is None, "the input gate_weight is not supported")
    return g.add(x, g.mul(y, gate))


@lowers("com.microsoft.MoE")
def mixture(
    g: OnnxWriter,
    x: Operand,
    scores: Operand,
    first: Operand,
    first_bias: Operand | None,
    second: Operand,
    second_bias: Operand | None = None,
    *others: Operand | None,
    **options: Unpack[_Options],
) -> Operand:
    def dense(parts: Sequence[Operand | None], g: OnnxWriter, expert: int, x: Operand) -> Operand:
        return g.op(ops.FullyConnected(), x, *_of_expert(g, parts, expert))

    layers = [partial(dense, parts) for parts in ((first, first_bias), (second, second_bias))]
    return _mixed(g, x, scores, first, layers, others, options)


@lowers("com.microsoft.QMoE")
def quantized_mixture(
    g: OnnxWriter,
    x: Operand,
    scores: Operand,
    first: Operand,
    *inputs: Operand | None,
    expert_weight_bits: Literal[2, 4, 8] = 4,
    block_size: int = 0,
    accuracy_level: int = 0,
    quant_type: Literal["int"] = "int",
    weights_prepacked: Literal[-1, 0] = 0,
    **options: Unpack[_Options],
) -> Operand:
    """Each of three layers has codes, scales and a bias. The zero points of each come after."""
    if not options.get("normalize_routing_weights"):  # ONNX Runtime normalizes them all the same
        raise UnsupportedError("only normalize_routing_weights=1 is supported")
    given = [first, *inputs, *[None] * 12]

    def dense(layer: int, g: OnnxWriter, expert: int, x: Operand) -> Operand:
        parts = *given[3 * layer : 3 * layer + 3], given[9 + layer]
        codes, scales, bias, zero_points = _of_expert(g, parts, expert)
        require(codes and scales, "an expert has no weights, or no scales")
        return matmul_n_bits(
            g,
            *(x, codes, scales, zero_points, None, bias),
            k=x.shape[1],
            n=codes.shape[0],
            block_size=block_size or x.shape[1],
            bits=expert_weight_bits,
            accuracy_level=accuracy_level,
        )

    layers = [partial(dense, layer) for layer in range(2)]
    return _mixed(g, x, scores, first, layers, [*given[6:9], *given[11:]], options)


def _of_expert(g: Writer, stacks: Sequence[Operand | None], expert: int) -> list[Any]:
    """Views of constants, where a `Slice` would copy them."""
    if any(x and x.data is None for x in stacks):
        raise UnsupportedError("the experts' weights must be constant")
    return [x and g.constant(g.values(x)[expert]) for x in stacks]


def _mixed(
    g: OnnxWriter,
    x: Operand,
    scores: Operand,
    weights: Operand,
    layers: Sequence[_Layer],
    unsupported: Sequence[Operand | None],
    options: _Options,
) -> Operand:
    if any(unsupported):
        raise UnsupportedError("a third layer, and separate weights for routing, are not supported")
    require_rank(scores, 2, "router's scores")
    require(scores.shape[1:] == weights.shape[:1], "{} are not the scores of {}", scores, weights)
    rows = g.reshape(x, (scores.shape[0], x.shape[-1]))
    shares, is_picked = _routed(g, g.widened(scores), options)
    (tokens, experts), k = scores.shape, options.get("k", 1)
    # Each turn reads the weights again, and half of the last group is wasted on average.
    group = least(tokens, tokens * k // (2 * experts) + _FEWEST_IN_GROUP, _MOST_IN_GROUP)
    # Each pick as an expert and a token, in the order of the experts.
    picks, _ = g.op_outputs(ops.NonZero(), g.transpose(is_picked, (1, 0)))
    ends = g.op(ops.CumSum(1), g.op(ops.Sum((0,)), g.cast(is_picked, np.int32)))
    shares = g.transpose(shares, (1, 0))

    def has_more(builder: Builder, values: Sequence[Operand]) -> list[Operand]:
        return [Writer(builder).less(values[0], values[2])]

    def add_group(expert: int, builder: Builder, values: Sequence[Operand]) -> list[Operand]:
        g, (first, total, end, rows, shares, picks) = OnnxWriter(builder, opset), values
        places = g.add(g.positions(group, dtype=np.int32), first)
        own = g.op(ops.Gather(), picks, g.binary(ops.Minimum(), places, g.sub(end, 1)))
        pickers = g.slice(own, {1: range(1, 2)})
        hidden = _activated(g, layers[0](g, expert, g.op(ops.GatherNd(), rows, pickers)), options)
        share = g.unsqueeze(g.op(ops.GatherNd(), shares, own), 1)
        y = g.mul(g.widened(layers[1](g, expert, hidden)), share)
        y = g.where(g.unsqueeze(g.less(places, end), 1), y, 0)
        following = g.add(first, g.constant(group, np.int32))
        return [following, g.op(ops.ScatterNd("add"), total, pickers, y), *values[2:]]

    total, opset, end = g.full(rows.shape, 0, shares.dtype), g.opset, g.constant([0], np.int32)
    for expert in g.unroll(weights.shape[0]):
        body = SourceGraph.written_by(partial(add_group, expert), 6, 6)
        first, end = end, g.pick(ends, 1, expert)
        loop = Loop(SourceGraph.written_by(has_more, 6, 1), body)
        total = loop(g.builder, [first, total, end, rows, shares, picks])[1]
    return g.reshape(g.cast(total, x.dtype), x.shape)


def _routed(g: Writer, scores: Operand, options: _Options) -> tuple[Operand, Operand]:
    """For each token and expert: the expert's share in the result, and whether it is picked."""
    require(options.get("k", 1) > 0, "a token must pick at least one expert")
    # Of experts with equal scores, ONNX Runtime picks the last.
    backwards = {1: range(scores.shape[1])[::-1]}
    _, picks = g.op_outputs(ops.TopK(1, k=options.get("k", 1)), g.slice(scores, backwards))
    none, each = (g.full(x.shape, x is picks, np.bool_) for x in (scores, picks))
    is_picked = g.slice(g.op(ops.ScatterElements(1), none, picks, each), backwards)
    if options.get("normalize_routing_weights"):
        scores = g.where(is_picked, scores, -math.inf)
    return g.op(ops.Softmax(), scores), is_picked


def _activated(g: Writer, x: Operand, options: _Options) -> Operand:
    kind = options.get("activation_type", "relu")
    if kind == "silu":
        return quick_gelu(g, x, alpha=1.0)
    if kind != "swiglu":
        return x if kind == "identity" else g.op(_ACTIVATIONS[kind], x)
    if not options.get("swiglu_fusion"):
        raise UnsupportedError("swiglu is supported only with its two halves interleaved")
    gate, linear = (g.slice(x, {1: range(at, x.shape[1], 2)}) for at in (0, 1))
    if (limit := options.get("swiglu_limit", math.inf)) < math.inf:
        gate, linear = g.op(ops.Clip(high=limit), gate), g.op(ops.Clip(-limit, limit), linear)
    gated = quick_gelu(g, gate, alpha=options.get("activation_alpha", 1.0))
    shift = options.get("activation_beta", 0.0)
    return g.mul(gated, g.add(linear, shift) if shift else linear)
