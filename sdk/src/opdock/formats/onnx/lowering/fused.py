"""The operators that ONNX Runtime's optimizer fuses others into."""

from collections.abc import Sequence
from typing import Any, Literal, Unpack

import numpy as np

from opdock import ops
from opdock.formats.onnx.lowering.activation import hard_sigmoid
from opdock.formats.onnx.lowering.convolution import conv
from opdock.formats.onnx.lowering.matrix import gemm, matmul
from opdock.formats.onnx.lowering.normalization import layer_normalization
from opdock.formats.onnx.lowering.table import lowers
from opdock.formats.onnx.lowering.window import Geometry
from opdock.formats.onnx.lowering.writer import OnnxWriter
from opdock.ir import Operand
from opdock.ops.catalog import OPERATORS
from opdock.ops.checks import checked_axis, require, require_rank


@lowers("com.microsoft.BiasGelu")
def bias_gelu(g: OnnxWriter, x: Operand, bias: Operand) -> Operand:
    return g.op(ops.Gelu(), g.add(x, bias))


@lowers("com.microsoft.FastGelu")
def fast_gelu(g: OnnxWriter, x: Operand, bias: Operand | None = None) -> Operand:
    return g.op(ops.Gelu(approximate=True), g.biased(x, bias))


@lowers("com.microsoft.QuickGelu")
def quick_gelu(g: OnnxWriter, x: Operand, *, alpha: float = 1.702) -> Operand:
    return g.mul(x, g.op(ops.Sigmoid(), g.scaled(x, alpha)))


def _activated(g: OnnxWriter, y: Operand, activation: str, *parameters: float) -> Operand:
    match activation:
        case "Clip":
            return g.op(ops.Clip(*parameters), y)
        case "HardSigmoid":
            return hard_sigmoid(g, y, alpha=parameters[0], beta=parameters[1])
        case "LeakyRelu":
            return g.op(ops.LeakyRelu(parameters[0]), y)
    return g.op(OPERATORS[activation](), y)


@lowers("com.microsoft.FusedConv")
def fused_conv(
    g: OnnxWriter,
    x: Operand,
    weights: Operand,
    bias: Operand | None = None,
    residual: Operand | None = None,
    *,
    activation: Literal["Clip", "HardSigmoid", "LeakyRelu", "Relu", "Sigmoid", "Tanh"],
    activation_params: Sequence[float] = (),
    group: int = 1,
    **geometry: Unpack[Geometry],
) -> Operand:
    y = conv(g, x, weights, bias, group=group, **geometry)
    require(activation != "Clip" or len(activation_params) == 2, "Clip must have two bounds")
    return _activated(g, g.biased(y, residual), activation, *activation_params)


@lowers("com.microsoft.FusedGemm")
def fused_gemm(
    g: OnnxWriter,
    *inputs: Any,
    activation: Literal["HardSigmoid", "LeakyRelu", "Relu", "Sigmoid", "Tanh"],
    activation_alpha: float = 0.0,
    activation_beta: float = 0.0,
    alpha: float = 1.0,
    beta: float = 1.0,
    trans_a: int = 0,
    trans_b: int = 0,
) -> Operand:
    y = gemm(g, *inputs, alpha=alpha, beta=beta, trans_a=trans_a, trans_b=trans_b)
    return _activated(g, y, activation, activation_alpha, activation_beta)


@lowers("com.microsoft.FusedMatMul")
def fused_matmul(
    g: OnnxWriter,
    a: Operand,
    b: Operand,
    *,
    alpha: float = 1.0,
    trans_a: int = 0,
    trans_b: int = 0,
    trans_batch_a: int = 0,
    trans_batch_b: int = 0,
) -> Operand:
    def turned(x: Operand, batch: int, matrix: int) -> Operand:
        x = g.move_axis(x, 0, -2) if batch else x
        return g.move_axis(x, -1, -2) if matrix and x.rank > 1 else x

    a, b = turned(a, trans_batch_a, trans_a), turned(b, trans_batch_b, trans_b)
    return g.scaled(matmul(g, a, b), alpha)


@lowers("SimplifiedLayerNormalization")
def root_mean_square_norm(
    g: OnnxWriter,
    x: Operand,
    scale: Operand,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: Literal[1] = 1,
) -> Operand:
    wide = g.widened(x)
    mean = g.op(ops.Mean(tuple(range(checked_axis(axis, x.rank), x.rank))), g.mul(wide, wide))
    normal = g.mul(wide, g.op(ops.Rsqrt(), g.add(mean, epsilon)))
    return g.mul(g.cast(normal, scale.dtype), scale)


@lowers("com.microsoft.SkipLayerNormalization")
def skip_layer_norm(
    g: OnnxWriter,
    x: Operand,
    skip: Operand,
    gamma: Operand,
    beta: Operand | None = None,
    bias: Operand | None = None,
    *,
    epsilon: float = 1e-12,
) -> list[Operand | None]:
    total = g.add(g.biased(x, bias), skip)
    y, *statistics = layer_normalization(g, total, gamma, beta, epsilon=epsilon)
    return [y, *statistics, total] if statistics else [y, None, None, total]


@lowers("com.microsoft.SkipSimplifiedLayerNormalization")
def skip_root_mean_square_norm(
    g: OnnxWriter,
    x: Operand,
    skip: Operand,
    gamma: Operand,
    bias: Operand | None = None,
    *,
    epsilon: float = 1e-12,
) -> list[Operand | None]:
    total = g.add(g.biased(x, bias), skip)
    return [root_mean_square_norm(g, total, gamma, epsilon=epsilon), None, None, total]


@lowers("com.microsoft.EmbedLayerNormalization")
def embed_layer_norm(
    g: OnnxWriter,
    tokens: Operand,
    segments: Operand | None,
    token_table: Operand,
    position_table: Operand,
    segment_table: Operand | None,
    gamma: Operand,
    beta: Operand,
    mask: Operand | None = None,
    positions: Operand | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,
) -> list[Operand]:
    require_rank(tokens, 2, "input_ids")
    positions = positions or g.positions(tokens.shape[1], 1, 2)
    total = g.op(ops.Gather(), token_table, tokens)
    total = g.add(total, g.op(ops.Gather(), position_table, positions))
    if segments and segment_table:
        total = g.add(total, g.op(ops.Gather(), segment_table, segments))
    mask = mask or g.full(tokens.shape, 0, np.int32)
    lengths = g.squeeze(g.op(ops.Sum((1,)), g.cast(g.equal(mask, 1), np.int32)), 1)
    return [g.op(ops.LayerNorm(epsilon), total, gamma, beta), lengths, total]
