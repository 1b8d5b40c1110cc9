"""A transposed convolution as a plain one that makes a block of stride by stride pixels at once."""

from collections.abc import Callable
from typing import Any

import numpy as np

from opdock import Node
from opdock_neon import _native
from opdock_neon.steps import Array, Step, temporary
from opdock_neon.windows import weights_refusal

_LARGEST_STRIDE = 16


def transposed_refusal(node: Node[Any]) -> str | None:
    if node.attrs.groups > 1 or node.attrs.dilations != (1, 1):
        return "it is grouped or dilated"
    if max(node.attrs.strides) > _LARGEST_STRIDE:
        return f"a stride is over {_LARGEST_STRIDE}"
    if min(map(min, node.attrs.pads)) < -_LARGEST_STRIDE:
        return "it extends its result by more than a stride"
    return weights_refusal(node)


def _window(node: Node[Any]) -> list[int]:
    sizes = node.inputs[1].shape[1:3]
    return [-(-size // stride) for size, stride in zip(sizes, node.attrs.strides, strict=True)]


def block_filters(node: Node[Any], weights: Array) -> Array:
    """The plain convolution's filters. Its channels are those of each pixel of a block in turn."""
    outputs, height, width, depth = weights.shape
    (rows, columns), (block_height, block_width) = _window(node), node.attrs.strides
    whole = np.zeros((outputs, rows * block_height, columns * block_width, depth), weights.dtype)
    whole[:, :height, :width] = weights
    # Tap `t * stride + p` reaches position `p` of a block from the input `t` blocks before.
    taps = whole.reshape(outputs, rows, block_height, columns, block_width, depth)
    return taps[:, ::-1, :, ::-1].transpose(2, 4, 0, 1, 3, 5).reshape(-1, rows, columns, depth)


def block_steps(
    node: Node[Any], convolution: Callable[[_native.Geometry, int], _native.Kernel]
) -> list[Step]:
    """`convolution(geometry, pixels)` gives the kernel for blocks of so many pixels."""
    x, result, attrs = node.inputs[0], node.outputs[0], node.attrs
    slides, sizes, crops = [], [], []
    for axis, (taps, stride) in enumerate(zip(_window(node), attrs.strides, strict=True)):
        before = attrs.pads[axis][0]
        first_block = min(before // stride, taps - 1)
        crop = before - first_block * stride
        slides.append(_native.Slide(taps, padding=taps - 1 - first_block))
        sizes.append((crop + result.shape[1 + axis] + stride - 1) // stride)
        crops.append(crop)

    pixels = attrs.strides[0] * attrs.strides[1]
    blocks = temporary(result, "blocks", (x.shape[0], *sizes, pixels * result.shape[3]))
    convolve = convolution(_native.Geometry(x.shape, blocks.shape, *slides), pixels)
    spread = _native.depth_to_space(
        result.dtype.itemsize, blocks.shape, result.shape, *attrs.strides, *crops
    )
    return [Step(convolve, (x,), blocks), Step(spread, (blocks,), result)]
