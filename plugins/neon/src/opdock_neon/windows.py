"""What operators with a sliding window share, whatever their type."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from opdock import Node, ops
from opdock_neon import _native
from opdock_neon.sizes import is_unpadded

_MOST_PADDING = 1024


def geometry(node: Node[Any], window: Sequence[int]) -> _native.Geometry:
    attrs = node.attrs
    y, x = (
        _native.Slide(window[axis], attrs.strides[axis], attrs.dilations[axis], attrs.pads[axis][0])
        for axis in range(2)
    )
    return _native.Geometry(node.inputs[0].shape, node.outputs[0].shape, y, x)


def _pads_too_much(pads: Sequence[Sequence[int]]) -> bool:
    return any(size > _MOST_PADDING for pair in pads for size in pair)


def window_refusal(node: Node[Any]) -> str | None:
    """Padding is stored in full, so a window that lies mostly outside the image is not worth it."""
    if _pads_too_much(node.attrs.pads):
        return f"it pads by more than {_MOST_PADDING}"
    return None


def weights_refusal(node: Node[Any]) -> str | None:
    if any(operand is not None and operand.data is None for operand in node.inputs[1:]):
        return "its weights or its bias are not constant"
    return None


def pads_with_zeros(node: Node[Any]) -> bool:
    """Whether `node` is a Pad whose fill stands for the real number zero."""
    if not isinstance(node.attrs, ops.Pad) or node.attrs.mode != "constant":
        return False
    quantization = node.outputs[0].quantization
    return node.attrs.value == (quantization.zero_point if quantization else 0)


def folded_padding(convolution: Node[Any], writer: Node[Any]) -> dict[str, Any] | None:
    """The fields of a convolution that does the work of `writer`, a Pad of its image, itself."""
    if writer.outputs[0].name != convolution.inputs[0].name or not pads_with_zeros(writer):
        return None
    batch, *spatial, channels = writer.attrs.pads
    if not is_unpadded([batch, channels]) or _pads_too_much(spatial):
        return None
    pairs = zip(convolution.attrs.pads, spatial, strict=True)
    pads = tuple((own[0] + added[0], own[1] + added[1]) for own, added in pairs)
    inputs = (writer.inputs[0], *convolution.inputs[1:])
    return {"attrs": replace(convolution.attrs, pads=pads), "inputs": inputs}
