"""What operators with a sliding window share, whatever their type."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

from opdock import Node
from opdock_neon import _native

MOST_PADDING = 1024


def geometry(node: Node[Any], window: Sequence[int]) -> _native.Geometry:
    attrs = node.attrs
    (top, _), (left, _) = attrs.pads
    slides = zip(window, attrs.strides, attrs.dilations, (top, left), strict=True)
    # The native records are tuples, and to call their makers would take as long as the kernel's.
    return cast(_native.Geometry, (node.inputs[0].shape, node.outputs[0].shape, *slides))


def window_refusal(node: Node[Any]) -> str | None:
    """Padding is stored in full, so a window that lies mostly outside the image is not worth it."""
    for before, after in node.attrs.pads:
        if before > MOST_PADDING or after > MOST_PADDING:
            return f"it pads by more than {MOST_PADDING}"
    return None


def weights_refusal(node: Node[Any]) -> str | None:
    for operand in node.inputs[1:]:
        if operand is not None and operand.data is None:
            return "its weights or its bias are not constant"
    return None
