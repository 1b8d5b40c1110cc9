"""The types that the native loops know, and the steps that run a loop over elements."""

from collections.abc import Sequence

from opdock import Operand
from opdock_neon import _native
from opdock_neon.sizes import at_rank
from opdock_neon.steps import Step

INTEGERS = ("int8", "uint8", "int16", "int32", "int64")
FLOATS = ("float32", "float64")
NUMBERS = (*INTEGERS, *FLOATS)
STORED = ("bool", *NUMBERS, "qint8", "quint8", "qint16")
"""For operators that work on the values as they are stored."""


def loop_type(x: Operand) -> str:
    return "uint8" if x.dtype.kind == "b" else x.dtype.name


def looping(loop: _native.ElementLoop, inputs: Sequence[Operand], result: Operand) -> Step:
    sizes = [size for x in inputs for size in at_rank(x.shape, result.rank)]
    return Step(_native.elementwise(loop, result.shape, sizes), tuple(inputs), result)


def applying(op: str, inputs: Sequence[Operand], result: Operand) -> Step:
    return looping(_native.ElementLoop(op, loop_type(inputs[0])), inputs, result)


def casting(x: Operand, result: Operand) -> Step:
    """To any type but bool."""
    if loop_type(x) == loop_type(result):
        return Step(None, (x,), result)
    return looping(_native.ElementLoop.cast(loop_type(x), loop_type(result)), (x,), result)
