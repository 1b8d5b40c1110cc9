"""The few forms in which TFLite's operators have pads, clamps and positions.

Each function gives `None` for a node that has no such form, which must then be decomposed.
"""

from collections.abc import Sequence
from typing import Any

from opdock import ops
from opdock.export.decompose import resizes_alike
from opdock.export.quantized import clamps_alike
from opdock.formats.tflite.lowering.image import resize_in_fixed_point
from opdock.ir import Node, Operand
from opdock.ops.window import NO_PADS, same_pads

_ACTIVATIONS = {
    "NONE": ops.Activation(),
    "RELU": ops.Activation(0),
    "RELU6": ops.Activation(0, 6),
    "RELU_N1_TO_1": ops.Activation(-1, 1),
}


def activation_name(activation: ops.Activation, y: Operand) -> str | None:
    names = (name for name, known in _ACTIVATIONS.items() if clamps_alike(known, activation, y))
    return next(names, None)


def padding_name(node: Node[Any]) -> str | None:
    attrs = node.attrs
    if attrs.pads == NO_PADS:
        return "VALID"
    image = node.outputs[0] if isinstance(attrs, ops.TransposeConv2D) else node.inputs[0]
    taps: Sequence[int] = attrs.window if len(node.inputs) == 1 else node.inputs[1].shape[1:3]
    same = tuple(map(same_pads, image.shape[1:3], taps, attrs.strides, attrs.dilations))
    return "SAME" if attrs.pads == same else None


def resize_options(node: Node[ops.Resize]) -> dict[str, bool] | None:
    (x,), size = node.inputs, node.attrs.size
    forms: Sequence[Any] = ("asymmetric", "half_pixel", "align_corners")
    for form in forms:
        aligns, centres = form == "align_corners", form == "half_pixel"
        if node.attrs.mode == "nearest":
            theirs = ops.Resize(size, "nearest", form, "half_up" if aligns or centres else "floor")
        elif x.dtype.kind == "i":
            theirs = resize_in_fixed_point(x, size, aligns, centres)
        else:
            theirs = ops.Resize(size, "linear", form)
        if resizes_alike(node, theirs):
            return {"align_corners": aligns, "half_pixel_centers": centres}
    return None
