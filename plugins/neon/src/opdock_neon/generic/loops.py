"""The types that the native loops know, and the steps that run a loop over elements."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from opdock import Node, Operand, ops
from opdock_neon import _native
from opdock_neon.kernel import NodeKernel
from opdock_neon.sizes import at_rank
from opdock_neon.steps import Step, constant, temporary

COMPARISONS = ("Equal", "Greater", "GreaterEqual", "Less", "LessEqual", "NotEqual")
INTEGERS = ("int8", "uint8", "int16", "int32", "int64")
FLOATS = ("float32", "float64")
NUMBERS = (*INTEGERS, *FLOATS)
STORED = ("bool", *NUMBERS, "qint8", "quint8", "qint16")
"""For operators that work on the values as they are stored."""


def loop_type(x: Operand) -> str:
    return "uint8" if x.dtype.kind == "b" else x.dtype.name


def scalar(value: float, like: Operand) -> Operand:
    return constant(np.array(value).astype(like.dtype))


def looping(loop: _native.ElementLoop, inputs: Sequence[Operand], result: Operand) -> Step:
    sizes = [size for x in inputs for size in at_rank(x.shape, result.rank)]
    return Step(_native.elementwise(loop, result.shape, sizes), tuple(inputs), result)


def applying(op: str, inputs: Sequence[Operand], result: Operand) -> Step:
    return looping(_native.ElementLoop(op, loop_type(inputs[0])), inputs, result)


def casting(x: Operand, result: Operand) -> Step:
    if result.dtype.kind == "b" and x.dtype.kind != "b":
        return applying("NotEqual", (x, scalar(0, x)), result)
    if loop_type(x) == loop_type(result):
        return Step(None, (x,), result)
    return looping(_native.ElementLoop.cast(loop_type(x), loop_type(result)), (x,), result)


def with_bias_and_activation(
    adder: type[NodeKernel], layer: Node[Any], summing: Callable[[Operand], list[Step]]
) -> list[Step]:
    """A layer whose sums `summing` writes to a given tensor, and `adder` finishes if need be."""
    (_, _, bias, *_), (result,) = (*layer.inputs, None), layer.outputs
    if bias is None and layer.attrs.activation == ops.Activation():
        return summing(result)
    sums = temporary(result, "sums", result.shape)
    terms = sums, bias or scalar(-0.0, sums)
    add = replace(layer, attrs=ops.Add(layer.attrs.activation), inputs=terms)
    return [*summing(sums), *adder.of(add).steps()]
