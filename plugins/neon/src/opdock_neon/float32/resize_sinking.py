"""Pointwise convolutions of enlarged images, moved to where the image is still small.

Resizing mixes pixels and a pointwise convolution mixes channels, so the two commute. Where the
enlarged image is one part of a Concat, its share of the sums is moved, and added afterwards.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from opdock import Node, Operand, Uses, ops
from opdock_neon.float32.convolution import Convolution
from opdock_neon.float32.elementwise import Binary
from opdock_neon.float32.unary import Unary
from opdock_neon.kernel import NodeKernel
from opdock_neon.steps import temporary

_LEAST_ENLARGEMENT = 3

_SoleWriter = Callable[[Operand], NodeKernel | None]
"""The kernel that writes a tensor, if that is read only once."""

_Rewrite = tuple[list[NodeKernel], list[NodeKernel]]
"""The writers that are no longer needed, and what takes the convolution's place."""


def convolve_before_enlarging(kernels: Sequence[NodeKernel], uses: Uses) -> list[NodeKernel]:
    by_result: dict[str, NodeKernel] = {}

    def sole_writer(x: Operand) -> NodeKernel | None:
        return by_result.get(x.name) if uses.private_writer(x) else None

    for kernel in kernels:
        dropped, added = _rewritten(kernel, sole_writer) or ([], [kernel])
        for writer in dropped:
            del by_result[writer.node.outputs[0].name]
        by_result |= {new.node.outputs[0].name: new for new in added}
    return list(by_result.values())


def _rewritten(kernel: NodeKernel, sole_writer: _SoleWriter) -> _Rewrite | None:
    if not isinstance(kernel, Convolution) or not kernel.is_pointwise:
        return None
    writer = sole_writer(kernel.node.inputs[0])
    if writer is None:
        return None
    if _is_worth_passing(writer.node, kernel):
        return [writer], _whole(kernel, writer)
    if isinstance(writer.node.attrs, ops.Concat) and writer.node.attrs.axis == 3:
        for position, part in enumerate(writer.node.inputs):
            resize = sole_writer(part)
            if resize and len(writer.node.inputs) > 1 and _is_worth_passing(resize.node, kernel):
                return [writer, resize], _in_parts(kernel, writer, position, resize)
    return None


def _is_worth_passing(writer: Node[Any], convolution: Convolution) -> bool:
    """Whether `writer` enlarges an image, and would have no more channels to enlarge."""
    if not isinstance(writer.attrs, ops.Resize):
        return False
    small, large = writer.inputs[0], writer.outputs[0]
    if convolution.node.outputs[0].shape[3] > large.shape[3]:
        return False
    return large.size >= _LEAST_ENLARGEMENT * small.size and convolution.may_regroup


def _whole(convolution: Convolution, resize: NodeKernel) -> list[NodeKernel]:
    node = convolution.node
    bounds = node.attrs.activation
    if bounds == ops.Activation():
        return _then_resized(convolution.linear(), resize, node.outputs[0])
    sums = temporary(node.outputs[0], "sums", node.outputs[0].shape)
    clip = Unary.of(replace(node, attrs=ops.Clip(*bounds), inputs=(sums,)))
    return [*_then_resized(convolution.linear(), resize, sums), clip]


def _in_parts(
    convolution: Convolution, concat: NodeKernel, position: int, resize: NodeKernel
) -> list[NodeKernel]:
    node, parts = convolution.node, concat.node.inputs
    (result,) = node.outputs
    is_enlarged = np.repeat(np.arange(len(parts)) == position, [part.shape[3] for part in parts])
    enlarged_sums = temporary(result, "enlarged sums", result.shape)
    kernels = _then_resized(convolution.linear(is_enlarged), resize, enlarged_sums)

    rest, *more = others = (*parts[:position], *parts[position + 1 :])
    if more:
        rest = temporary(result, "rest", (*result.shape[:3], sum(x.shape[3] for x in others)))
        kernels.append(type(concat).of(replace(concat.node, inputs=others, outputs=(rest,))))
    other_sums = temporary(result, "other sums", result.shape)
    kernels.append(_moved(convolution.linear(~is_enlarged, biased=False), rest, other_sums))
    add = replace(node, attrs=ops.Add(node.attrs.activation), inputs=(other_sums, enlarged_sums))
    return [*kernels, Binary.of(add)]


def _then_resized(
    convolution: Convolution, resize: NodeKernel, result: Operand
) -> list[NodeKernel]:
    (x,) = resize.node.inputs
    small = temporary(result, "small", (*x.shape[:3], result.shape[3]))
    return [_moved(convolution, x, small), _moved(resize, small, result)]


def _moved(kernel: NodeKernel, x: Operand, result: Operand) -> NodeKernel:
    moved = copy.copy(kernel)
    moved.node = replace(kernel.node, inputs=(x, *kernel.node.inputs[1:]), outputs=(result,))
    return moved
