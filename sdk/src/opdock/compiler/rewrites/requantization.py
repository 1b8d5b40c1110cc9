"""Tensors stay quantized between quantized operators.

A Dequantize cancels with the Quantize after it, also across operators that only move elements.
So does a Bitcast that takes a tensor's scale off with the one that attaches it again, as happens
between ONNX's quantized operators, since its tensors have no scales.
"""

from __future__ import annotations

from typing import Any

from opdock import ops
from opdock.compiler.rewrites.editor import Editor, rewriting
from opdock.ir import Node, Operand

_LONGEST_WAY = 32
_WIDEST_SCALE = 1e30
"""Below this, and above its reciprocal, a normal float32 holds every step of 16 bits."""


@rewriting(ops.Quantize, ops.Bitcast)
def skip_dequantization(graph: Editor, node: Node[Any]) -> Operand | None:
    (y,) = node.outputs
    if y.quantization is None:
        return None
    moves: list[Node[Any]] = []
    writer = graph.uses.writer(node.inputs[0])
    while writer and _only_moves(writer) and len(moves) < _LONGEST_WAY:
        moves.append(writer)
        writer = graph.uses.writer(writer.inputs[0])
    if writer is None or not _is_reversible(writer):
        return None
    x: Operand = writer.inputs[0]
    is_same = (x.dtype, x.quantization) == (y.dtype, y.quantization)
    is_requantized = isinstance(node.attrs, ops.Quantize)
    if is_requantized != isinstance(writer.attrs, ops.Dequantize):
        return None
    if is_requantized and x.dtype.itemsize > 2:
        is_same = False  # float32 does not hold every value, and a Quantize rounds as it would
    if not is_same and not is_requantized:
        return None
    for move in reversed(moves):
        x = graph.copy(move, x)
    return x if is_same else graph.copy(node, x)


def _only_moves(node: Node[Any]) -> bool:
    if not node.attrs.moves_data or len(node.inputs) != 1 or len(node.outputs) != 1:
        return False
    fills_with_a_float = isinstance(node.attrs, ops.Pad) and node.outputs[0].dtype.kind == "f"
    return not fills_with_a_float


def _is_reversible(node: Node[Any]) -> bool:
    """Whether `node` takes a tensor's one scale off, with no value out of range."""
    if not isinstance(node.attrs, ops.Dequantize | ops.Bitcast):
        return False
    (x,), (y,) = node.inputs, node.outputs
    if x.quantization is None or x.quantization.axis is not None or y.quantization:
        return False
    if isinstance(node.attrs, ops.Bitcast):
        return bool(x.dtype == y.dtype)
    return bool(1 / _WIDEST_SCALE < x.quantization.scale < _WIDEST_SCALE)
