"""Normalizations."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from opdock import ops
from opdock.errors import ModelError, UnsupportedError
from opdock.formats.onnx.lowering.reduction import norm
from opdock.formats.onnx.lowering.table import Ints, lowers, lowers_without_schema
from opdock.formats.onnx.lowering.writer import OnnxWriter
from opdock.formats.writer import Writer
from opdock.ir import Array, Operand
from opdock.ops.checks import broadcast, checked_axis, require


def _by_channel(g: Writer, vector: Operand, x: Operand) -> Operand:
    """`vector` shaped to broadcast along the channels of `x`, and of its type."""
    channels = x.shape[1:2] or (1,)
    if vector.shape != channels:
        raise ModelError(f"{vector} does not have one value for each channel of {x}")
    return g.along(g.cast(vector, x.dtype), min(1, x.rank - 1), x.rank)


def _gain_and_offset(g: Writer, parameters: Sequence[Operand], epsilon: float) -> list[Operand]:
    """Folding the formula node by node would take a fifth of such a model's load."""

    def both(scale: Array, bias: Array, mean: Array, variance: Array) -> Array:
        gain = scale / np.sqrt(variance + variance.dtype.type(epsilon))
        return np.stack([gain, bias - mean * gain])

    g.reserve((2, *parameters[0].shape), parameters[0].dtype)
    derive = g.builder.setup.constants.derive
    return list(map(g.constant, derive(("batch norm", epsilon), both, *map(g.values, parameters))))


@lowers("BatchNormalization")
def batch_normalization(
    g: OnnxWriter,
    x: Operand,
    scale: Operand,
    bias: Operand,
    mean: Operand,
    variance: Operand,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
    spatial: Literal[0, 1] = 1,
    is_test: int = 1,
) -> list[Operand]:
    if any(g.wanted[1:]) and not training_mode:
        raise UnsupportedError("the outputs for training are not supported")
    wide = g.widened(x)

    def spread(values: Operand) -> Operand:
        """Without `spatial` there may be a value for each element of a sample."""
        if not spatial and values.shape == x.shape[1:]:
            return g.cast(values, wide.dtype)
        return _by_channel(g, values, wide)

    parameters = scale, bias, mean, variance
    are_known = all(p.data is not None and p.dtype == wide.dtype for p in parameters)
    if are_known and not training_mode and len({p.shape for p in parameters}) == 1:
        gain, offset = map(spread, _gain_and_offset(g, parameters, epsilon))
        return [g.cast(g.add(g.mul(wide, gain), offset), x.dtype)]

    running = [spread(mean), spread(variance)]
    used = running
    if training_mode:
        over_batch = ops.Mean((0, *range(2, x.rank)))
        centre = g.op(over_batch, wide)
        used = [centre, g.op(over_batch, g.op(ops.SquaredDifference(), wide, centre))]
    gain = g.div(spread(scale), g.op(ops.Sqrt(), g.add(used[1], epsilon)))
    offset = g.sub(spread(bias), g.mul(used[0], gain))
    results = [g.cast(g.add(g.mul(wide, gain), offset), x.dtype)]
    if training_mode:
        for old, new in zip(running, used, strict=True):
            blended = g.add(g.mul(old, momentum), g.mul(new, 1 - momentum))
            results.append(g.cast(g.reshape(blended, mean.shape), mean.dtype))
    return results


def _normalized_groups(g: Writer, x: Operand, groups: int, epsilon: float) -> Operand:
    require(
        x.rank > 1 and groups > 0 and x.shape[1] % groups == 0, "{} has no {} groups", x, groups
    )
    rows = g.reshape(x, (x.shape[0], groups, math.prod(x.shape[1:]) // groups))
    return g.reshape(g.op(ops.LayerNorm(epsilon), rows), x.shape)


@lowers("InstanceNormalization")
def instance_normalization(
    g: Writer, x: Operand, scale: Operand, bias: Operand, *, epsilon: float = 1e-5
) -> Operand:
    return group_normalization(g, x, scale, bias, num_groups=scale.size, epsilon=epsilon)


@lowers("GroupNormalization")
def group_normalization(
    g: Writer,
    x: Operand,
    scale: Operand,
    bias: Operand,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: Literal[1] = 1,
) -> Operand:
    g.builder.renumber_if_open(x.shape[1:2])
    y = _normalized_groups(g, g.widened(x), num_groups, epsilon)
    if scale.shape == (num_groups,):  # opset 18 has one value a group
        grid = (num_groups, x.shape[1] // num_groups)
        scale, bias = (g.reshape(g.expand(g.unsqueeze(v, 1), grid), [-1]) for v in (scale, bias))
    return g.cast(g.add(g.mul(y, _by_channel(g, scale, y)), _by_channel(g, bias, y)), x.dtype)


@lowers("LayerNormalization")
@lowers_without_schema("LayerNormalization")  # ONNX Runtime's optimizer writes it in any opset
def layer_normalization(
    g: OnnxWriter,
    x: Operand,
    scale: Operand,
    bias: Operand | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: Literal[1] = 1,
) -> list[Operand]:
    axis = checked_axis(axis, x.rank)
    rows = g.reshape(x, (*x.shape[:axis], math.prod(x.shape[axis:])))
    g.builder.renumber_if_open((*x.shape[axis:], *scale.shape))
    given = list(filter(None, (scale, bias)))
    if all(vector.shape == x.shape[axis:] for vector in given):
        flat = [g.reshape(vector, rows.shape[-1:]) for vector in given]
        y = g.reshape(g.op(ops.LayerNorm(epsilon), rows, *flat), x.shape)
    else:
        require(broadcast(x.shape, *(v.shape for v in given)) == x.shape, "{} is too large", scale)
        y = g.mul(g.reshape(g.op(ops.LayerNorm(epsilon), rows), x.shape), scale)
        y = g.biased(y, bias)
    if not any(g.wanted[1:]):
        return [y]
    average, wide = ops.Mean(tuple(range(axis, x.rank))), g.cast(x, np.float32)
    mean = g.op(average, wide)
    variance = g.op(average, g.op(ops.SquaredDifference(), wide, mean))
    return [y, mean, g.op(ops.Rsqrt(), g.add(variance, epsilon))]


@lowers("MeanVarianceNormalization")
def mean_variance_normalization(
    g: Writer, x: Operand, *, axes: Ints = (0, 2, 3), epsilon: float = 1e-9
) -> Operand:
    wide, mean = g.widened(x), ops.Mean(tuple(axes or range(x.rank)))
    centred = g.sub(wide, g.op(mean, wide))
    deviation = g.op(ops.Sqrt(), g.op(mean, g.mul(centred, centred)))
    return g.cast(g.div(centred, g.add(deviation, epsilon)), x.dtype)


@lowers("LpNormalization")
def lp_normalization(g: Writer, x: Operand, *, axis: int = -1, p: Literal[1, 2] = 2) -> Operand:
    wide = g.widened(x)
    length = norm(g, wide, (axis,), p)
    return g.cast(g.div(wide, g.where(g.equal(length, 0), 1, length)), x.dtype)


@lowers("LRN")
def local_response_normalization(
    g: Writer, x: Operand, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Operand:
    require(x.rank > 2 and size > 0, "{} has no window of {} channels", x, size)
    wide = g.widened(x)
    squares = g.reshape(g.mul(wide, wide), (x.shape[0], 1, x.shape[1], math.prod(x.shape[2:])))
    mean = g.op(ops.AveragePool2D((size, 1)), g.pad(squares, {2: ((size - 1) // 2, size // 2)}))
    divisor = g.binary(ops.Pow(), g.add(g.mul(mean, alpha), bias), beta)
    return g.cast(g.div(wide, g.reshape(divisor, x.shape)), x.dtype)
