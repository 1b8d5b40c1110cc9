"""What operators with a sliding window share, whatever their type."""

from collections.abc import Sequence
from typing import Any

from opdock import Node
from opdock_neon import _native

MOST_PADDING = 1024


def geometry(node: Node[Any], window: Sequence[int]) -> _native.Geometry:
    attrs = node.attrs
    y, x = (
        _native.Slide(window[axis], attrs.strides[axis], attrs.dilations[axis], attrs.pads[axis][0])
        for axis in range(2)
    )
    return _native.Geometry(node.inputs[0].shape, node.outputs[0].shape, y, x)


def window_refusal(node: Node[Any]) -> str | None:
    """Padding is stored in full, so a window that lies mostly outside the image is not worth it."""
    if any(size > MOST_PADDING for pair in node.attrs.pads for size in pair):
        return f"it pads by more than {MOST_PADDING}"
    return None


def weights_refusal(node: Node[Any]) -> str | None:
    if any(operand is not None and operand.data is None for operand in node.inputs[1:]):
        return "its weights or its bias are not constant"
    return None
