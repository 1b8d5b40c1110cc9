"""Random draws."""

import numpy as np

from opdock import ops
from opdock.formats.onnx.lowering.table import Ints, lowers
from opdock.formats.writer import Writer
from opdock.ir import DType, Operand
from opdock.ops.checks import require_rank


def _draw(
    g: Writer, shape: Ints, dtype: DType, seed: float | None, *, is_normal: bool = False
) -> Operand:
    """In float64 if `dtype` is, and otherwise in float32."""
    bits = None if seed is None else int(np.float32(seed).view(np.uint32))
    drawn = np.dtype(np.float64 if dtype == np.float64 else np.float32)
    return g.op(ops.Random(tuple(shape), drawn, "normal" if is_normal else "uniform", bits))


def _type(dtype: DType | None, like: Operand | None) -> DType:
    if dtype is not None:
        return dtype
    return like.dtype if like else np.dtype(np.float32)


@lowers("RandomNormal", "RandomNormalLike")
def random_normal(
    g: Writer,
    like: Operand | None = None,
    *,
    shape: Ints = (),
    dtype: DType | None = None,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float | None = None,
) -> Operand:
    dtype = _type(dtype, like)
    drawn = _draw(g, like.shape if like else shape, dtype, seed, is_normal=True)
    return g.cast(g.add(g.scaled(drawn, scale), mean), dtype)


@lowers("RandomUniform", "RandomUniformLike")
def random_uniform(
    g: Writer,
    like: Operand | None = None,
    *,
    shape: Ints = (),
    dtype: DType | None = None,
    low: float = 0.0,
    high: float = 1.0,
    seed: float | None = None,
) -> Operand:
    dtype = _type(dtype, like)
    drawn = _draw(g, like.shape if like else shape, dtype, seed)
    return g.cast(g.add(g.scaled(drawn, high - low), low), dtype)


@lowers("Bernoulli")
def bernoulli(
    g: Writer, chances: Operand, *, dtype: DType | None = None, seed: float | None = None
) -> Operand:
    drawn = _draw(g, chances.shape, chances.dtype, seed)
    return g.cast(g.less(drawn, g.widened(chances)), _type(dtype, chances))


@lowers("Multinomial")
def multinomial(
    g: Writer,
    logits: Operand,
    *,
    dtype: DType | None = None,
    sample_size: int = 1,
    seed: float | None = None,
) -> Operand:
    """A class is the number of running totals that a draw has passed."""
    require_rank(logits, 2, "input")
    totals = g.op(ops.CumSum(1), g.op(ops.Softmax(1), g.widened(logits)))
    bounds = g.unsqueeze(g.slice(totals, {1: range(logits.shape[1] - 1)}), 1)
    drawn = _draw(g, (logits.shape[0], sample_size, 1), logits.dtype, seed)
    passed = g.cast(g.op(ops.LessEqual(), bounds, drawn), np.int32 if dtype is None else dtype)
    return g.squeeze(g.op(ops.Sum((2,)), passed), 2)
