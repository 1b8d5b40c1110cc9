"""Random draws. They have the format's distributions, but are not LiteRT's numbers."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from opdock import ops
from opdock.formats.tflite.lowering.table import builtin
from opdock.formats.tflite.lowering.writer import TfliteWriter
from opdock.ir import Operand
from opdock.ops.checks import require_rank


def _drawn(
    g: TfliteWriter, shape: Sequence[int], distribution: Literal["normal", "uniform"]
) -> Operand:
    """Two seeds of zero mean none."""
    seed = g.options.seed % 2**64 << 64 | g.options.seed2 % 2**64
    return g.op(ops.Random(tuple(shape), np.dtype(np.float32), distribution, seed or None))


@builtin("RANDOM_UNIFORM", "RandomOptions")
def uniform(g: TfliteWriter, shape: Operand) -> Operand:
    return _drawn(g, g.integers(shape), "uniform")


@builtin("RANDOM_STANDARD_NORMAL", "RandomOptions")
def normal(g: TfliteWriter, shape: Operand) -> Operand:
    return _drawn(g, g.integers(shape), "normal")


@builtin("MULTINOMIAL", "RandomOptions")
def multinomial(g: TfliteWriter, logits: Operand, count: Operand) -> Operand:
    """The best class after Gumbel noise is a draw from the softmax."""
    require_rank(logits, 2, "logits")
    shape = (logits.shape[0], g.integer(count))
    draws = _drawn(g, (*shape, logits.shape[1]), "uniform")
    noise = g.op(ops.Log(), g.op(ops.Neg(), g.op(ops.Log(), draws)))
    scores = g.sub(g.unsqueeze(logits, 1), noise)
    return g.reshape(g.op(ops.ArgMax(2, g.output.dtype), scores), shape)
