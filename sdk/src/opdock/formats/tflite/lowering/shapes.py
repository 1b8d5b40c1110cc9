"""Operators that change only a shape, and those that make a tensor from one."""

from opdock.formats.tflite.lowering.table import builtin
from opdock.formats.tflite.lowering.writer import TfliteWriter
from opdock.ir import Operand
from opdock.ops.checks import broadcast


@builtin("RESHAPE", "ReshapeOptions")
def reshape(g: TfliteWriter, x: Operand, shape: Operand | None = None) -> Operand:
    if shape is not None and shape.rank == 1 and shape.dtype.kind == "i":
        return g.reshape(x, g.integers(shape))
    sizes = list(g.options.new_shape)
    if sizes == [0] and x.size:  # how old converters wrote a scalar
        sizes = []
    return g.reshape(x, sizes if sizes or x.size == 1 else g.output.shape)


@builtin("SQUEEZE", "SqueezeOptions")
def squeeze(g: TfliteWriter, x: Operand) -> Operand:
    named = g.options.squeeze_dims
    return g.squeeze(x, *(named or [axis for axis, size in enumerate(x.shape) if size == 1]))


@builtin("EXPAND_DIMS")
def expand_dims(g: TfliteWriter, x: Operand, axis: Operand) -> Operand:
    return g.unsqueeze(x, g.integer(axis))


@builtin("TRANSPOSE")
def transpose(g: TfliteWriter, x: Operand, axes: Operand) -> Operand:
    return g.transpose(x, g.integers(axes))


@builtin("SHAPE", "ShapeOptions")
def shape_of(g: TfliteWriter, x: Operand) -> Operand:
    return g.constant(x.shape, g.output.dtype)


@builtin("RANK")
def rank_of(g: TfliteWriter, x: Operand) -> Operand:
    return g.constant(x.rank, g.output.dtype)


@builtin("BROADCAST_ARGS")
def broadcast_args(g: TfliteWriter, a: Operand, b: Operand) -> Operand:
    shape = broadcast(tuple(g.integers(a)), tuple(g.integers(b)))
    return g.constant(shape, g.output.dtype)
