"""Each node as an ONNX operator."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from opdock import ops
from opdock.export.decompose import stored_bounds
from opdock.export.onnx.decompositions import DECOMPOSITIONS
from opdock.export.onnx.detection import write_detection
from opdock.export.onnx.file import OnnxFile, Tensor, element_type, integers
from opdock.export.onnx.recurrent import is_standard, write_recurrent
from opdock.export.translate import translate
from opdock.export.writers import Writers
from opdock.ir import Array, Graph, Layout, Node, Operand

_Write: TypeAlias = Callable[[OnnxFile, Node[Any]], str | Sequence[str]]

_SAME_NAMES = """
    Abs Acos Acosh Add Asin Asinh Atan Atanh Ceil Cos Cosh Div Equal Erf Exp Floor Greater HardSwish
    Less Log Mul Neg Pow PRelu Relu Round Sigmoid Sign Sin Sinh Softplus Sqrt Sub Tan Tanh
"""
_WITHOUT_ATTRIBUTES = {
    **{name: name for name in _SAME_NAMES.split()},
    "BatchMatMul": "MatMul",
    "GreaterEqual": "GreaterOrEqual",
    "LessEqual": "LessOrEqual",
    "Maximum": "Max",
    "Minimum": "Min",
    "Select": "Where",
}
_REDUCTIONS = {"Mean": "ReduceMean", "Sum": "ReduceSum"}
_OPSET_FOR_16_BITS = 21
_WRITERS = Writers[_Write]("ONNX")


def to_onnx(
    inputs: tuple[Operand, ...], nodes: tuple[Node[Any], ...], outputs: tuple[Operand, ...]
) -> bytes:
    graph = translate(Graph(inputs, nodes, outputs, Layout.NCHW), DECOMPOSITIONS)
    file = OnnxFile(graph, [y.name for y in outputs])
    for node in graph.nodes:
        file.label = node.name
        names = _WRITERS.find(node)(file, node)
        for y, name in zip(node.outputs, [names] if isinstance(names, str) else names, strict=True):
            file.define(y, name)
    return file.content()


@_WRITERS.of(*_WITHOUT_ATTRIBUTES)
def _plain(file: OnnxFile, node: Node[Any]) -> str:
    return file.add(_WITHOUT_ATTRIBUTES[node.op], *node.inputs)


@_WRITERS.of("And", "Not", "Or", "Xor")
def _logical(file: OnnxFile, node: Node[Any]) -> str:
    is_bool = node.inputs[0].dtype == np.bool_
    return file.add(node.op if is_bool else f"Bitwise{node.op}", *node.inputs)


@_WRITERS.of("Elu", "LeakyRelu")
def _with_alpha(file: OnnxFile, node: Node[Any]) -> str:
    return file.add(node.op, *node.inputs, alpha=float(node.attrs.alpha))


@_WRITERS.of("Concat", "GatherElements", "LogSoftmax", "Softmax")
def _along_axis(file: OnnxFile, node: Node[Any]) -> str:
    return file.add(node.op, *node.inputs, axis=node.attrs.axis)


@_WRITERS.of("Gelu")
def _gelu(file: OnnxFile, node: Node[ops.Gelu]) -> str:
    return file.add("Gelu", *node.inputs, approximate="tanh" if node.attrs.approximate else "none")


@_WRITERS.of("Clip")
def _clip(file: OnnxFile, node: Node[ops.Clip]) -> str:
    (x,) = node.inputs
    return file.add("Clip", x, *stored_bounds(node.attrs, x))


@_WRITERS.of("Cast", "Bitcast")
def _cast(file: OnnxFile, node: Node[Any]) -> str:
    (x,), (y,) = node.inputs, node.outputs
    keeps_bits = x.dtype.kind in "iu" and y.dtype.kind in "iu" and x.nbytes == y.nbytes
    if node.op == "Bitcast" and not (x.dtype == y.dtype or (keeps_bits and x.shape == y.shape)):
        raise _WRITERS.lacking(node, f"from {x.dtype} to {y.dtype}")
    if x.dtype == y.dtype:
        return file.add("Identity", x)
    return file.add("Cast", x, to=element_type(y.dtype))


@_WRITERS.of("Quantize", "Dequantize")
def _linear(file: OnnxFile, node: Node[Any]) -> str:
    stored = node.outputs[0] if node.op == "Quantize" else node.inputs[0]
    if node.op == "Quantize" and stored.dtype.itemsize > 2:
        raise _WRITERS.lacking(node, f"to {stored.dtype}")
    if stored.dtype.itemsize == 2:
        file.opset = max(file.opset, _OPSET_FOR_16_BITS)
    axis = stored.quantization and stored.quantization.axis
    return file.add(f"{node.op}Linear", *node.inputs, *_parameters(stored), axis=axis)


def _parameters(stored: Operand) -> tuple[Array, Array]:
    quantization = stored.quantization
    assert quantization is not None
    shape = () if quantization.axis is None else (-1,)
    zero_points = quantization.zero_points.astype(stored.dtype)
    return quantization.scales.reshape(shape), zero_points.reshape(shape)


def _window(attrs: Any) -> dict[str, Any]:
    (top, bottom), (left, right) = attrs.pads
    pads = top, left, bottom, right
    # ONNX Runtime fails to fuse a quantized pool that states dilations, even of 1.
    dilations = None if attrs.dilations == (1, 1) else attrs.dilations
    return {"strides": attrs.strides, "dilations": dilations, "pads": pads}


@_WRITERS.of("Conv2D", "DepthwiseConv2D")
def _convolution(file: OnnxFile, node: Node[Any]) -> str:
    x, weights, _ = node.inputs
    options = {"group": x.shape[1] // weights.shape[1], "kernel_shape": weights.shape[2:]}
    return file.add("Conv", *node.inputs, **options, **_window(node.attrs))


@_WRITERS.of("TransposeConv2D")
def _transposed_convolution(file: OnnxFile, node: Node[ops.TransposeConv2D]) -> str:
    """ONNX has the input channels first in the weights, and no negative pads."""
    (x, weights, bias), groups = node.inputs, node.attrs.groups
    outputs, depth, *taps = weights.shape
    grouped, order = (groups, outputs // groups, depth, *taps), (0, 2, 1, 3, 4)
    shape = (groups * depth, outputs // groups, *taps)
    swapped: Tensor
    if weights.data is not None:
        swapped = weights.data.reshape(grouped).transpose(order).reshape(shape)
    else:
        swapped = file.add("Transpose", _reshaped(file, weights, grouped), perm=order)
        swapped = _reshaped(file, swapped, shape)

    options: dict[str, Any] = {"group": groups, "kernel_shape": taps, **_window(node.attrs)}
    if min(pads := options["pads"]) >= 0:
        return file.add("ConvTranspose", x, swapped, bias, **options)
    options["pads"] = [max(pad, 0) for pad in pads]
    y = file.add("ConvTranspose", x, swapped, **options)
    y = file.add("Pad", y, integers(*(max(-pad, 0) for pad in pads)), None, integers(2, 3))
    return y if bias is None else file.add("Add", y, _reshaped(file, bias, (outputs, 1, 1)))


@_WRITERS.of("AveragePool2D", "MaxPool2D")
def _pool(file: OnnxFile, node: Node[Any]) -> str:
    if node.inputs[0].dtype.kind != "f":
        raise _WRITERS.lacking(node, "of plain integers")
    op, window = node.op.removesuffix("2D"), node.attrs.window
    return file.add(op, *node.inputs, kernel_shape=window, **_window(node.attrs))


@_WRITERS.of("Resize")
def _resize(file: OnnxFile, node: Node[ops.Resize]) -> str:
    return file.add(
        "Resize",
        *(node.inputs[0], None, None, integers(*node.outputs[0].shape)),
        mode=node.attrs.mode,
        coordinate_transformation_mode=node.attrs.coordinates,
        nearest_mode="floor",
    )


@_WRITERS.of("FullyConnected")
def _fully_connected(file: OnnxFile, node: Node[ops.FullyConnected]) -> str:
    return file.add("Gemm", *node.inputs, transB=1)


@_WRITERS.of("DynamicFullyConnected")
def _dynamic_fully_connected(file: OnnxFile, node: Node[ops.DynamicFullyConnected]) -> str:
    x, weights, bias = node.inputs
    stored, scale, zero_point = file.add_multiple("DynamicQuantizeLinear", 3, x)
    if weights.data is None:
        raise _WRITERS.lacking(node, "with weights that are not constant")
    scales, zero_points = _parameters(weights)
    columns = weights.data.T
    if weights.dtype == np.int8:  # on x86, engines let the products with signed weights saturate
        columns, zero_points = (
            np.asarray(v.view(np.uint8) ^ np.uint8(128)) for v in (columns, zero_points)
        )
    sums = file.add("MatMulInteger", stored, columns, zero_point, zero_points)
    real = file.add("Cast", sums, to=element_type(np.float32))
    y = file.add("Mul", real, file.add("Mul", scale, scales))
    return y if bias is None else file.add("Add", y, bias)


@_WRITERS.of("Gru", "Lstm", "Rnn")
def _recurrent(file: OnnxFile, node: Node[Any]) -> Sequence[str]:
    if not is_standard(node):
        raise _WRITERS.lacking(node, "in integers of this form")
    return write_recurrent(file, node)


@_WRITERS.of("DetectionPostProcess")
def _detection(file: OnnxFile, node: Node[ops.DetectionPostProcess]) -> Sequence[str]:
    if node.inputs[0].shape[0] != 1 or node.attrs.classes_per_box != 1:
        raise _WRITERS.lacking(node, "for several images, or several classes of a box")
    return write_detection(file, node)


@_WRITERS.of("LayerNorm")
def _layer_norm(file: OnnxFile, node: Node[ops.LayerNorm]) -> str:
    x, scale, bias = node.inputs
    scale = scale or np.ones(x.shape[-1], x.dtype)
    return file.add("LayerNormalization", x, scale, bias, epsilon=float(node.attrs.epsilon))


@_WRITERS.of("Mean", "ReduceMax", "ReduceMin", "ReduceProd", "Sum")
def _reduce(file: OnnxFile, node: Node[Any]) -> str:
    return file.add(_REDUCTIONS.get(node.op, node.op), *node.inputs, integers(*node.attrs.axes))


@_WRITERS.of("CumSum")
def _running_sum(file: OnnxFile, node: Node[ops.CumSum]) -> str:
    options = {"exclusive": int(node.attrs.exclusive), "reverse": int(node.attrs.reverse)}
    return file.add("CumSum", *node.inputs, np.array(node.attrs.axis, np.int64), **options)


@_WRITERS.of("ArgMax", "ArgMin")
def _arg_extreme(file: OnnxFile, node: Node[Any]) -> str:
    attrs = node.attrs
    y = file.add(node.op, *node.inputs, axis=attrs.axis, select_last_index=int(attrs.last))
    return y if attrs.dtype == np.int64 else file.add("Cast", y, to=element_type(attrs.dtype))


@_WRITERS.of("Reshape")
def _reshape(file: OnnxFile, node: Node[ops.Reshape]) -> str:
    return _reshaped(file, node.inputs[0], node.attrs.shape)


def _reshaped(file: OnnxFile, x: Tensor, shape: Sequence[int]) -> str:
    return file.add("Reshape", x, integers(*shape), allowzero=int(0 in shape))


@_WRITERS.of("Transpose")
def _transpose(file: OnnxFile, node: Node[ops.Transpose]) -> str:
    return file.add("Transpose", *node.inputs, perm=node.attrs.axes)


@_WRITERS.of("Tile")
def _tile(file: OnnxFile, node: Node[ops.Tile]) -> str:
    return file.add("Tile", *node.inputs, integers(*node.attrs.repeats))


@_WRITERS.of("Pad")
def _pad(file: OnnxFile, node: Node[ops.Pad]) -> str:
    (x,), attrs = node.inputs, node.attrs
    pads = np.array(attrs.pads, np.int64).T.reshape(-1)
    return file.add("Pad", x, pads, np.array(attrs.value, x.dtype), mode=attrs.mode)


@_WRITERS.of("Slice")
def _slice(file: OnnxFile, node: Node[ops.Slice]) -> str:
    (x,), ranges = node.inputs, node.attrs.ranges
    starts, steps = [taken.start for taken in ranges], [taken.step for taken in ranges]
    # A stop of -1 would count from the end.
    stops = [r.stop if r.stop >= 0 else -size - 1 for r, size in zip(ranges, x.shape, strict=True)]
    return file.add("Slice", x, *(integers(*v) for v in (starts, stops, range(x.rank), steps)))


@_WRITERS.of("Gather")
def _gather(file: OnnxFile, node: Node[ops.Gather]) -> str:
    if node.attrs.batch_axes:
        raise _WRITERS.lacking(node, "with batch axes")
    return file.add("Gather", *node.inputs, axis=node.attrs.axis)


@_WRITERS.of("GatherNd")
def _gather_nd(file: OnnxFile, node: Node[ops.GatherNd]) -> str:
    x, indices = node.inputs
    return file.add("GatherND", x, _as_int64(file, indices), batch_dims=node.attrs.batch_axes)


@_WRITERS.of("ScatterElements", "ScatterNd")
def _scatter(file: OnnxFile, node: Node[Any]) -> str:
    (x, indices, updates), combine = node.inputs, node.attrs.combine
    return file.add(
        node.op.replace("Nd", "ND"),
        *(x, _as_int64(file, indices), updates),
        reduction="none" if combine == "replace" else combine,
        axis=getattr(node.attrs, "axis", None),
    )


def _as_int64(file: OnnxFile, indices: Operand) -> Tensor:
    if indices.data is not None:
        return indices.data.astype(np.int64)
    is_wide = indices.dtype == np.int64
    return indices if is_wide else file.add("Cast", indices, to=element_type(np.int64))
