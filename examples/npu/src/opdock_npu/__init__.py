"""A backend for a simulated int8 accelerator: what it takes, and how that gets to the device."""

from typing import Any

import opdock
from opdock import rewrites
from opdock_npu.device import Device, Program, Repack
from opdock_npu.selection import select

_LARGEST_SIZE = 1 << 16
_LARGEST_WINDOW = 1 << 10
_OPERATORS = ("Conv2D", "DepthwiseConv2D", "AveragePool2D", "MaxPool2D", "Add", "Mul")

# The version is that of the programs' format.
backend = opdock.Backend("npu", "NCHW", context=Device, version="1")


def fits(node: opdock.Node[Any]) -> bool | str:
    images = [*node.variable_inputs, *node.outputs]
    if any(x.rank != 4 or x.shape[0] != 1 for x in images):
        return "it works on one image at a time"
    if not all(0 < size <= _LARGEST_SIZE for x in images for size in x.shape):
        return "the image is empty, or too large"
    if node.op in ("Add", "Mul"):
        return True
    attrs, (x, *constants) = node.attrs, node.inputs
    if x.data is not None or any(c and c.data is None for c in constants):
        return "the weights must be constant, and the image must not"
    if any(c and c.dtype.itemsize > 4 for c in constants):
        return "the bias has more than 32 bits"
    if getattr(attrs, "groups", 1) != 1 or attrs.dilations != (1, 1):
        return "it has no groups and no dilations"
    window = constants[0].shape[2:] if constants else attrs.window
    if any(max(pads) >= taps for pads, taps in zip(attrs.pads, window, strict=True)):
        return "a window lies wholly in the padding"
    return max(*window, *attrs.strides) <= _LARGEST_WINDOW or "the window is too large"


backend.accept("Conv2D", "DepthwiseConv2D", "MaxPool2D", "Add", "Mul", dtypes=["qint8"], when=fits)
backend.accept("AveragePool2D", dtypes=["qint8"], when=fits, tolerance_steps=2)  # it rounds down

backend.rewrite(*_OPERATORS, dtypes=["quint8", "qint8"])(rewrites.uint8_as_int8)
backend.rewrite("Conv2D", "DepthwiseConv2D")(rewrites.dilated_as_dense)
backend.rewrite("FullyConnected")(rewrites.fully_connected_as_convolution)
backend.rewrite("Mean")(rewrites.mean_as_pool)
backend.rewrite("HardSwish")(rewrites.hard_swish_in_parts)

backend.select(select)
backend.permute(Repack)
backend.load(Program)


@backend.compile
def compile_partition(partition: opdock.Partition, settings: opdock.BackendSettings) -> bytes:
    import npu_compiler  # a board does not have it

    return npu_compiler.compile_onnx(partition.to_onnx())
