"""Det, spelled out for the size of its matrices."""

import math
from functools import reduce

from opdock import ops
from opdock.formats.onnx.lowering.table import lowers
from opdock.formats.writer import Writer
from opdock.ir import Operand
from opdock.ops.checks import require


@lowers("Det")
def determinant(g: Writer, x: Operand) -> Operand:
    require(x.rank >= 2 and x.shape[-1] == x.shape[-2], "{} does not hold square matrices", x)
    size, batch = int(x.shape[-1]), x.shape[:-2]
    if size == 0:
        return g.full(batch, 1, x.dtype)
    # With the matrices side by side in the last axis, each step is arithmetic on long rows.
    matrices = g.move_axis(g.reshape(g.widened(x), (math.prod(batch), size, size)), 0, 2)
    return g.cast(g.reshape(_by_elimination(g, matrices), batch), x.dtype)


def _by_elimination(g: Writer, matrices: Operand) -> Operand:
    """The product of the pivots of Gaussian elimination, each the largest in its column."""
    pivots = []
    for size in reversed(g.unroll(matrices.shape[0])[1:]):
        first, rest = range(1), range(1, size + 1)
        chosen = g.op(ops.ArgMax(0), g.op(ops.Abs(), g.slice(matrices, {1: first})))
        row = g.op(ops.GatherElements(0), matrices, g.expand(chosen, (1, *matrices.shape[1:])))
        # The first row takes the place of the chosen one, which turns the sign.
        is_chosen = g.equal(chosen, g.add(g.positions(size, 0, 3), 1))
        below = g.where(is_chosen, g.slice(matrices, {0: first}), g.slice(matrices, {0: rest}))
        pivot = g.slice(row, {1: first})
        pivots.append(g.where(g.equal(chosen, 0), pivot, g.op(ops.Neg(), pivot)))
        factors = g.div(g.slice(below, {1: first}), g.where(g.equal(pivot, 0), 1, pivot))
        matrices = g.sub(g.slice(below, {1: rest}), g.mul(factors, g.slice(row, {1: rest})))
    return reduce(g.mul, pivots, matrices)
