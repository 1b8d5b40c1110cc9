"""Matrix products."""

from opdock import ops
from opdock.formats.onnx.lowering.table import lowers
from opdock.formats.writer import Writer
from opdock.ir import Operand
from opdock.ops.checks import broadcast, require


def _is_weights(b: Operand) -> bool:
    is_real = b.dtype.kind == "f" or b.quantization is not None
    return b.data is not None and b.rank == 2 and b.size > 0 and is_real


@lowers("MatMul")
def matmul(g: Writer, a: Operand, b: Operand) -> Operand:
    require(a.rank and b.rank, f"{a} and {b} must both have an axis")
    if _is_weights(b):
        return g.op(ops.FullyConnected(), a, g.transpose(b, (1, 0)))
    rows = g.unsqueeze(a, 0) if a.rank == 1 else a
    columns = g.unsqueeze(b, 1) if b.rank == 1 else b
    added = [axis for axis, x in ((-2, a), (-1, b)) if x.rank == 1]
    return g.squeeze(g.op(ops.BatchMatMul(), rows, columns), *added)


@lowers("Gemm")
def gemm(
    g: Writer,
    a: Operand,
    b: Operand,
    c: Operand | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    trans_a: int = 0,
    trans_b: int = 0,
    broadcast: int = 0,
) -> Operand:
    require(b.rank == 2, f"{b} is not a matrix")
    if trans_a and a.rank > 1:
        a = g.move_axis(a, -1, -2)
    b = g.transpose(b, (1, 0)) if trans_b else b
    if c and alpha == beta == 1 and _is_weights(b) and c.shape in (b.shape[1:], (1, b.shape[1])):
        return g.op(ops.FullyConnected(), a, g.transpose(b, (1, 0)), g.reshape(c, b.shape[1:]))
    is_whole = float(alpha).is_integer() and float(beta).is_integer()
    require(a.dtype.kind == "f" or is_whole, f"{a} cannot be scaled by a fraction")
    y = g.scaled(matmul(g, g.widened(a), g.widened(b)), alpha)
    if c and beta:
        y = _with_bias(g, y, g.scaled(g.widened(c), beta))
    return g.cast(y, a.dtype)


def _with_bias(g: Writer, y: Operand, bias: Operand) -> Operand:
    require(broadcast(y.shape, bias.shape) == y.shape, f"the bias {bias} does not fit {y}")
    return g.add(y, bias)
