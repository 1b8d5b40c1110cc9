"""Quantized operands as the native kernels see them, and the way through float32 for the rest."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from opdock import Node, Operand, Quantization, ops
from opdock_neon import _native
from opdock_neon.kernel import NodeKernel
from opdock_neon.steps import Step, constant, image_shape, retyped

BYTE_TYPES = ("qint8", "quint8")
WIDE_TYPES = ("qint16", "quint16")
_UNBOUNDED = ops.Activation()


def parameters(operand: Operand) -> Quantization:
    """The quantization of an operand whose type says that it has one."""
    assert operand.quantization is not None
    return operand.quantization


def encoding(operand: Operand, activation: ops.Activation = _UNBOUNDED) -> _native.Encoding:
    steps, is_signed = parameters(operand), operand.dtype.kind == "i"
    low, high = (-128, 127) if is_signed else (0, 255)
    if activation != _UNBOUNDED:
        low, high = map(int, activation.stored_bounds(operand))
    return _native.Encoding(steps.scale, steps.zero_point, is_signed, low, high)


def output_encoding(node: Node[Any]) -> _native.Encoding:
    return encoding(node.outputs[0], getattr(node.attrs, "activation", _UNBOUNDED))


def has_wide_activations(node: Node[Any]) -> bool:
    return any(x.type_name in WIDE_TYPES for x in (*node.variable_inputs, *node.outputs))


def per_tensor_refusal(node: Node[Any]) -> str | None:
    for operand in (*node.variable_inputs, *node.outputs):
        if operand.quantization is not None and operand.quantization.axis is not None:
            return "an activation is quantized per channel"
    return None


class ByteKernel(NodeKernel):
    """A kernel that learns from the encodings of its operands how their bytes are to be read."""

    takes_either_sign = True
    refusal = staticmethod(per_tensor_refusal)


def _wide_encoding(operand: Operand) -> _native.WideEncoding:
    steps = parameters(operand)
    return _native.WideEncoding(steps.scale, steps.zero_point, operand.dtype.kind == "i")


def quantizing(x: Operand, result: Operand) -> Step:
    shape = image_shape(x.shape)
    if result.dtype.itemsize == 2:
        return Step(_native.quantize_wide(shape, _wide_encoding(result)), (x,), result)
    return Step(_native.quantize(shape, encoding(result)), (x,), result)


def dequantizing(x: Operand, result: Operand) -> Step:
    shape = image_shape(x.shape)
    if x.dtype.itemsize == 2:
        return Step(_native.dequantize_wide(shape, _wide_encoding(x)), (x,), result)
    return Step(_native.dequantize(shape, encoding(x)), (x,), result)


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
