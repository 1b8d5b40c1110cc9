"""The operators that ONNX Runtime's optimizer fuses others into."""

import math
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any, Literal, TypedDict, Unpack

import numpy as np

from opdock import ops
from opdock.errors import UnsupportedError, unknown_name
from opdock.formats.onnx.lowering.activation import (
    elu,
    hard_sigmoid,
    leaky_relu,
    selu,
    softsign,
    thresholded_relu,
)
from opdock.formats.onnx.lowering.convolution import conv
from opdock.formats.onnx.lowering.experimental import (
    parametric_softplus,
    scaled_tanh,
)
from opdock.formats.onnx.lowering.matrix import gemm, matmul
from opdock.formats.onnx.lowering.normalization import layer_normalization
from opdock.formats.onnx.lowering.table import Lower, lowers, lowers_without_schema
from opdock.formats.onnx.lowering.window import Geometry
from opdock.formats.onnx.lowering.writer import OnnxWriter
from opdock.formats.writer import Writer
from opdock.ir import Operand, Operator
from opdock.ops.checks import checked_axis, require, require_rank


@lowers("com.microsoft.BiasGelu")
def bias_gelu(g: OnnxWriter, x: Operand, bias: Operand) -> Operand:
    return g.op(ops.Gelu(), g.add(x, bias))


@lowers("com.microsoft.FastGelu")
def fast_gelu(g: OnnxWriter, x: Operand, bias: Operand | None = None) -> Operand:
    return g.op(ops.Gelu(approximate=True), g.biased(x, bias))


@lowers("com.microsoft.QuickGelu")
def quick_gelu(g: Writer, x: Operand, *, alpha: float = 1.702) -> Operand:
    return g.mul(x, g.op(ops.Sigmoid(), g.scaled(x, alpha)))


def _celu(g: OnnxWriter, x: Operand, *, alpha: float = 1.0) -> Operand:
    return g.mul(g.op(ops.Elu(), g.div(x, alpha)), alpha)


def _clip(g: OnnxWriter, x: Operand, *, low: float = -math.inf, high: float = math.inf) -> Operand:
    return g.op(ops.Clip(low, high), x)


def _plain(attrs: Operator) -> Lower:
    return lambda g, x: g.op(attrs, x)


# Each with the names of its parameters, in the order in which a convolution lists them.
_ACTIVATIONS: dict[str, tuple[Lower, tuple[str, ...]]] = {
    "": (lambda g, x: x, ()),
    "Celu": (_celu, ("alpha",)),
    "Clip": (_clip, ("low", "high")),
    "Elu": (elu, ("alpha",)),
    "HardSigmoid": (hard_sigmoid, ("alpha", "beta")),
    "HardSwish": (_plain(ops.HardSwish()), ()),
    "LeakyRelu": (leaky_relu, ("alpha",)),
    "ParametricSoftplus": (parametric_softplus, ("alpha", "beta")),
    "Relu": (_plain(ops.Relu()), ()),
    "ScaledTanh": (scaled_tanh, ("alpha", "beta")),
    "Selu": (selu, ("alpha", "gamma")),
    "Sigmoid": (_plain(ops.Sigmoid()), ()),
    "Softplus": (_plain(ops.Softplus()), ()),
    "Softsign": (softsign, ()),
    "Tanh": (_plain(ops.Tanh()), ()),
    "ThresholdedRelu": (thresholded_relu, ("alpha",)),
}


def _activation(name: str) -> tuple[Lower, tuple[str, ...]]:
    if name not in _ACTIVATIONS:
        raise UnsupportedError(unknown_name("activation", name, filter(None, _ACTIVATIONS)))
    return _ACTIVATIONS[name]


@lowers("com.microsoft.FusedConv")
def fused_conv(
    g: OnnxWriter,
    x: Operand,
    weights: Operand,
    bias: Operand | None = None,
    residual: Operand | None = None,
    *,
    activation: str = "",
    activation_params: Sequence[float] = (),
    group: int = 1,
    **geometry: Unpack[Geometry],
) -> Any:
    activate, names = _activation(activation)
    fits = not names or len(activation_params) == len(names)
    require(fits, f"{activation} takes {len(names)} parameter(s), not {len(activation_params)}")
    y = g.biased(conv(g, x, weights, bias, group=group, **geometry), residual)
    return activate(g, y, **dict(zip(names, activation_params, strict=False)))


class _Parameters(TypedDict, total=False):
    activation_alpha: float
    activation_beta: float
    activation_gamma: float


@lowers("com.microsoft.FusedGemm", least_inputs=2)
def fused_gemm(
    g: OnnxWriter,
    *inputs: Any,
    activation: str = "",
    alpha: float = 1.0,
    beta: float = 1.0,
    trans_a: int = 0,
    trans_b: int = 0,
    **parameters: Unpack[_Parameters],
) -> Any:
    activate, names = _activation(activation)
    given = {name.removeprefix("activation_"): value for name, value in parameters.items()}
    y = gemm(g, *inputs, alpha=alpha, beta=beta, trans_a=trans_a, trans_b=trans_b)
    return activate(g, y, **{name: given[name] for name in names if name in given})


@lowers("com.microsoft.FusedMatMul", "com.microsoft.TransposeMatMul")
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


@lowers_without_schema("SimplifiedLayerNormalization")
@lowers("RMSNormalization")
def root_mean_square_norm(
    g: OnnxWriter,
    x: Operand,
    scale: Operand,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: Literal[1] = 1,
) -> Operand:
    g.builder.renumber()
    axis = checked_axis(axis, x.rank)
    if axis == x.rank - 1 and scale.shape == x.shape[-1:] and scale.dtype == x.dtype:
        return g.op(ops.RmsNorm(epsilon), x, scale)
    rows = g.reshape(g.widened(x), (*x.shape[:axis], math.prod(x.shape[axis:])))
    normal = g.reshape(g.op(ops.RmsNorm(epsilon), rows), x.shape)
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
    lookups = [(token_table, tokens), (position_table, positions), (segment_table, segments)]
    rows = (g.op(ops.Gather(), table, indices) for table, indices in lookups if table and indices)
    return embeddings_normalized(g, rows, gamma, beta, mask, epsilon)


def embeddings_normalized(
    g: OnnxWriter,
    rows: Iterable[Operand],
    gamma: Operand,
    beta: Operand,
    mask: Operand | None,
    epsilon: float,
) -> list[Operand]:
    """The normalized sum of the rows, the length of each sequence, and the sum itself."""
    total = reduce(g.add, rows)
    mask = mask or g.full(total.shape[:2], 0, np.int32)
    lengths = g.squeeze(g.op(ops.Sum((1,)), g.cast(g.equal(mask, 1), np.int32)), 1)
    return [g.op(ops.LayerNorm(epsilon), total, gamma, beta), lengths, total]


@lowers("com.microsoft.CDist")
def distances(
    g: OnnxWriter,
    a: Operand,
    b: Operand,
    *,
    metric: Literal["euclidean", "sqeuclidean"] = "sqeuclidean",
) -> Operand:
    """Between the rows of two matrices, as skl2onnx writes nearest neighbours."""
    require(a.rank == b.rank == 2, f"{a} and {b} must be matrices")
    own, others = (g.op(ops.Sum((1,)), g.mul(x, x)) for x in (a, b))
    products = g.mul(matmul(g, a, g.transpose(b, (1, 0))), -2)
    squares = g.add(g.add(products, own), g.transpose(others, (1, 0)))
    return squares if metric == "sqeuclidean" else g.op(ops.Sqrt(), g.op(ops.Relu(), squares))
