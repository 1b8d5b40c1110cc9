"""Quantized operands as the native kernels see them, and the way through float32 for the rest."""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from opdock import Node, Operand, Quantization, ops
from opdock_neon import _native
from opdock_neon.generic.loops import retyped
from opdock_neon.kernel import NodeKernel
from opdock_neon.steps import Step, constant, image_shape

BYTE_TYPES = ("qint8", "quint8")
_UNBOUNDED = ops.Activation()


def parameters(operand: Operand) -> Quantization:
    """The quantization of an operand whose type says that it has one."""
    return cast(Quantization, operand.quantization)


def encoding(operand: Operand, activation: ops.Activation = _UNBOUNDED) -> _native.Encoding:
    scale, zero_point = parameters(operand).scale, parameters(operand).zero_point
    is_signed = operand.dtype.kind == "i"
    low, high = (-128, 127) if is_signed else (0, 255)
    if activation != _UNBOUNDED:
        low, high = map(int, activation.stored_bounds(operand))
    return _native.Encoding(scale, zero_point, is_signed, low, high)


def output_encoding(node: Node[Any]) -> _native.Encoding:
    return encoding(node.outputs[0], getattr(node.attrs, "activation", _UNBOUNDED))


def per_tensor_refusal(node: Node[Any]) -> str | None:
    for operand in (*node.variable_inputs, *node.outputs):
        if operand.quantization is not None and operand.quantization.axis is not None:
            return "an activation is quantized per channel"
    return None


class ByteKernel(NodeKernel):
    """A kernel that learns from the encodings of its operands how their bytes are to be read."""

    takes_either_sign = True
    refusal = staticmethod(per_tensor_refusal)


def quantizing(x: Operand, result: Operand) -> Step:
    return Step(_native.quantize(image_shape(x.shape), encoding(result)), (x,), result)


def dequantizing(x: Operand, result: Operand) -> Step:
    return Step(_native.dequantize(image_shape(x.shape), encoding(x)), (x,), result)


def with_real_inputs(node: Node[Any]) -> tuple[list[Step], Node[Any]]:
    """The steps that turn a node's inputs into float32, and the node that reads those."""
    steps: list[Step] = []

    def real_input(x: Operand) -> Operand:
        if x.data is not None:
            return constant(parameters(x).dequantize(x.data))
        reals = retyped(node.outputs[0], f"real input {len(steps)}", x, np.float32)
        steps.append(dequantizing(x, reals))
        return reals

    return steps, node.with_inputs(real_input)


def through_floats(kernel_type: type[NodeKernel], node: Node[Any]) -> list[Step]:
    """A quantized node as its float32 kernel between conversions."""
    (result,) = node.outputs
    steps, on_reals = with_real_inputs(node)
    reals = retyped(result, "real result", result, np.float32)
    on_reals = replace(on_reals, outputs=(reals,))
    return [*steps, *kernel_type.of(on_reals).steps(), quantizing(reals, result)]
