"""Each node as a TFLite operator."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from flatbuffers import flexbuffers

from opdock import ops
from opdock.export.tflite.decompositions import DECOMPOSITIONS, SegmentMax
from opdock.export.tflite.file import TfliteFile, integers
from opdock.export.tflite.options import activation_name, padding_name, resize_options
from opdock.export.translate import translate
from opdock.export.writers import Writers
from opdock.ir import Graph, Layout, Node, Operand

_Write: TypeAlias = Callable[[TfliteFile, Node[Any]], None]

_SAME_NAMES = """
    Abs Ceil Cos Dequantize Elu Equal Exp Floor Greater Less Log Maximum Minimum Neg Pow PRelu
    Quantize Relu Round Rsqrt Sign Sin Sqrt Tanh
"""
_WITHOUT_OPTIONS = {
    **{name: name.upper() for name in _SAME_NAMES.split()},
    "FloorDiv": "FLOOR_DIV",
    "GreaterEqual": "GREATER_EQUAL",
    "HardSwish": "HARD_SWISH",
    "LessEqual": "LESS_EQUAL",
    "LogSoftmax": "LOG_SOFTMAX",
    "NotEqual": "NOT_EQUAL",
    "Select": "SELECT_V2",
    "Sigmoid": "LOGISTIC",
    "SquaredDifference": "SQUARED_DIFFERENCE",
}
_REDUCTIONS = {
    "Mean": "MEAN",
    "ReduceMax": "REDUCE_MAX",
    "ReduceMin": "REDUCE_MIN",
    "ReduceProd": "REDUCE_PROD",
    "Sum": "SUM",
}
_OF_BOOLS = {"ReduceMax": "REDUCE_ANY", "ReduceMin": "REDUCE_ALL"}
_WRITERS = Writers[_Write]("TFLite")


def to_tflite(
    inputs: tuple[Operand, ...], nodes: tuple[Node[Any], ...], outputs: tuple[Operand, ...]
) -> bytes:
    graph = translate(Graph(inputs, nodes, outputs, Layout.NHWC), DECOMPOSITIONS)
    file = TfliteFile(graph, [y.name for y in outputs])
    for node in graph.nodes:
        _WRITERS.find(node)(file, node)
    return file.content()


@_WRITERS.of(*_WITHOUT_OPTIONS)
def _plain(file: TfliteFile, node: Node[Any]) -> None:
    file.add(_WITHOUT_OPTIONS[node.op], node.inputs, node.outputs)


@_WRITERS.of("And", "Not", "Or")
def _logical(file: TfliteFile, node: Node[Any]) -> None:
    if node.inputs[0].dtype != np.bool_:
        raise _WRITERS.lacking(node, "of integers")
    file.add(f"LOGICAL_{node.op.upper()}", node.inputs, node.outputs)


def _fused(node: Node[Any]) -> dict[str, Any]:
    return {"fused_activation_function": activation_name(node.attrs.activation, node.outputs[0])}


@_WRITERS.of("Add", "Div", "Mul", "Sub")
def _arithmetic(file: TfliteFile, node: Node[Any]) -> None:
    # Unless told, 16-bit sums are taken to have scales that are powers of two.
    scales = {"pot_scale_int16": False} if node.op in ("Add", "Sub") else {}
    options = _fused(node) | scales
    file.add(node.op.upper(), node.inputs, node.outputs, f"{node.op}Options", **options)


@_WRITERS.of("Clip")
def _clip(file: TfliteFile, node: Node[ops.Clip]) -> None:
    name = activation_name(ops.Activation(node.attrs.low, node.attrs.high), node.outputs[0])
    file.add(str(name), node.inputs, node.outputs)


@_WRITERS.of("LeakyRelu")
def _leaky_relu(file: TfliteFile, node: Node[ops.LeakyRelu]) -> None:
    file.add("LEAKY_RELU", node.inputs, node.outputs, "LeakyReluOptions", alpha=node.attrs.alpha)


@_WRITERS.of("Gelu")
def _gelu(file: TfliteFile, node: Node[ops.Gelu]) -> None:
    file.add("GELU", node.inputs, node.outputs, "GeluOptions", approximate=node.attrs.approximate)


@_WRITERS.of("Softmax")
def _softmax(file: TfliteFile, node: Node[ops.Softmax]) -> None:
    file.add("SOFTMAX", node.inputs, node.outputs, "SoftmaxOptions", beta=node.attrs.beta)


@_WRITERS.of("Bitcast", "Cast")
def _cast(file: TfliteFile, node: Node[Any]) -> None:
    if node.inputs[0].dtype == node.outputs[0].dtype:
        _reshape(file, node)
    else:
        file.add(node.op.upper(), node.inputs, node.outputs)


def _window(node: Node[Any]) -> dict[str, Any]:
    height, width = node.attrs.strides
    return {"padding": padding_name(node), "stride_h": height, "stride_w": width, **_fused(node)}


@_WRITERS.of("Conv2D", "DepthwiseConv2D")
def _convolution(file: TfliteFile, node: Node[Any]) -> None:
    (x, weights, bias), (height, width) = node.inputs, node.attrs.dilations
    options = _window(node) | {"dilation_h_factor": height, "dilation_w_factor": width}
    if node.op == "Conv2D":
        file.add("CONV_2D", node.inputs, node.outputs, "Conv2DOptions", **options)
        return
    # The format has a depthwise convolution's channels last in its weights.
    axes, options["depth_multiplier"] = (3, 1, 2, 0), weights.shape[0] // x.shape[3]
    turned = weights.transposed(axes)
    if weights.data is None:
        turned = file.temporary(turned, turned.shape)
        file.add("TRANSPOSE", [weights, integers(axes)], [turned])
    inputs = x, turned, bias
    file.add("DEPTHWISE_CONV_2D", inputs, node.outputs, "DepthwiseConv2DOptions", **options)


@_WRITERS.of("TransposeConv2D")
def _transposed_convolution(file: TfliteFile, node: Node[ops.TransposeConv2D]) -> None:
    x, weights, bias = node.inputs
    inputs = integers(node.outputs[0].shape), weights, x, bias
    file.add("TRANSPOSE_CONV", inputs, node.outputs, "TransposeConvOptions", **_window(node))


@_WRITERS.of("AveragePool2D", "MaxPool2D")
def _pool(file: TfliteFile, node: Node[Any]) -> None:
    height, width = node.attrs.window
    if node.attrs.dilations != (1, 1):
        raise _WRITERS.lacking(node, "with dilations")
    if node.inputs[0].dtype.kind != "f" and node.inputs[0].quantization is None:
        raise _WRITERS.lacking(node, "of plain integers")
    options = _window(node) | {"filter_height": height, "filter_width": width}
    op = "MAX_POOL_2D" if node.op == "MaxPool2D" else "AVERAGE_POOL_2D"
    file.add(op, node.inputs, node.outputs, "Pool2DOptions", **options)


@_WRITERS.of("Resize")
def _resize(file: TfliteFile, node: Node[ops.Resize]) -> None:
    inputs, options = (*node.inputs, integers(node.attrs.size)), resize_options(node) or {}
    if node.attrs.mode == "linear":
        op, table = "RESIZE_BILINEAR", "ResizeBilinearOptions"
    else:
        op, table = "RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighborOptions"
    file.add(op, inputs, node.outputs, table, **options)


@_WRITERS.of("FullyConnected")
def _fully_connected(file: TfliteFile, node: Node[ops.FullyConnected]) -> None:
    file.add("FULLY_CONNECTED", node.inputs, node.outputs, "FullyConnectedOptions", **_fused(node))


@_WRITERS.of("BatchMatMul")
def _batch_matmul(file: TfliteFile, node: Node[ops.BatchMatMul]) -> None:
    options = {"adj_x": node.attrs.transpose_a, "adj_y": node.attrs.transpose_b}
    file.add("BATCH_MATMUL", node.inputs, node.outputs, "BatchMatMulOptions", **options)


@_WRITERS.of(*_REDUCTIONS)
def _reduce(file: TfliteFile, node: Node[Any]) -> None:
    (x,) = node.inputs
    op = (_REDUCTIONS | _OF_BOOLS if x.dtype == np.bool_ else _REDUCTIONS)[node.op]
    file.add(op, [x, integers(node.attrs.axes)], node.outputs, "ReducerOptions", keep_dims=True)


@_WRITERS.of("CumSum")
def _running_sum(file: TfliteFile, node: Node[ops.CumSum]) -> None:
    inputs = (*node.inputs, integers(node.attrs.axis))
    options = {"exclusive": node.attrs.exclusive, "reverse": node.attrs.reverse}
    file.add("CUMSUM", inputs, node.outputs, "CumsumOptions", **options)


@_WRITERS.of("ArgMax", "ArgMin")
def _arg_extreme(file: TfliteFile, node: Node[Any]) -> None:
    (y,), axis = node.outputs, node.attrs.axis
    found = file.temporary(y, (*y.shape[:axis], *y.shape[axis + 1 :]))
    op, inputs = node.op.upper().replace("ARG", "ARG_"), (*node.inputs, integers([axis]))
    file.add(op, inputs, [found], f"{node.op}Options", output_type=y.dtype.name.upper())
    file.add("RESHAPE", [found, integers(y.shape)], [y])


@_WRITERS.of("Reshape")
def _reshape(file: TfliteFile, node: Node[Any]) -> None:
    shape = integers(node.outputs[0].shape)
    file.add("RESHAPE", [*node.inputs, shape], node.outputs, "ReshapeOptions", new_shape=shape)


@_WRITERS.of("Transpose")
def _transpose(file: TfliteFile, node: Node[ops.Transpose]) -> None:
    file.add("TRANSPOSE", [*node.inputs, integers(node.attrs.axes)], node.outputs)


@_WRITERS.of("Tile")
def _tile(file: TfliteFile, node: Node[ops.Tile]) -> None:
    file.add("TILE", [*node.inputs, integers(node.attrs.repeats)], node.outputs)


@_WRITERS.of("Concat")
def _concat(file: TfliteFile, node: Node[ops.Concat]) -> None:
    file.add(
        "CONCATENATION", node.inputs, node.outputs, "ConcatenationOptions", axis=node.attrs.axis
    )


@_WRITERS.of("Pad")
def _pad(file: TfliteFile, node: Node[ops.Pad]) -> None:
    (x,), attrs = node.inputs, node.attrs
    inputs = x, integers(attrs.pads)
    if attrs.mode != "constant":
        file.add("MIRROR_PAD", inputs, node.outputs, "MirrorPadOptions", mode=attrs.mode.upper())
    elif attrs.value == (x.quantization.zero_point if x.quantization else 0):
        file.add("PAD", inputs, node.outputs)
    else:
        fill = Operand("fill", (), x.dtype, x.quantization, np.array(attrs.value, x.dtype))
        file.add("PADV2", [*inputs, fill], node.outputs)


@_WRITERS.of("Slice")
def _slice(file: TfliteFile, node: Node[ops.Slice]) -> None:
    (x,), ranges = node.inputs, node.attrs.ranges
    starts, stops, steps = integers([(r.start, r.stop, r.step) for r in ranges]).T
    # A stop of -1 would count from the end, so the mask says to go all the way instead.
    mask = sum(1 << axis for axis, stop in enumerate(stops) if stop < 0)
    inputs = x, starts, stops, steps
    file.add("STRIDED_SLICE", inputs, node.outputs, "StridedSliceOptions", end_mask=mask)


@_WRITERS.of("Gather")
def _gather(file: TfliteFile, node: Node[ops.Gather]) -> None:
    options = {"axis": node.attrs.axis, "batch_dims": node.attrs.batch_axes}
    file.add("GATHER", node.inputs, node.outputs, "GatherOptions", **options)


@_WRITERS.of("GatherNd")
def _gather_nd(file: TfliteFile, node: Node[ops.GatherNd]) -> None:
    if node.attrs.batch_axes:
        raise _WRITERS.lacking(node, "with batch axes")
    file.add("GATHER_ND", node.inputs, node.outputs)


@_WRITERS.of("SegmentMax")
def _segment_max(file: TfliteFile, node: Node[SegmentMax]) -> None:
    file.add("UNSORTED_SEGMENT_MAX", [*node.inputs, integers(node.attrs.count)], node.outputs)


@_WRITERS.of("DetectionPostProcess")
def _detection(file: TfliteFile, node: Node[ops.DetectionPostProcess]) -> None:
    attrs = node.attrs
    if node.inputs[0].shape[0] != 1:
        raise _WRITERS.lacking(node, "for several images")
    options = {
        "num_classes": attrs.classes,
        "max_detections": attrs.most,
        "max_classes_per_detection": attrs.classes_per_box,
        "use_regular_nms": attrs.most_per_class is not None,
        "detections_per_class": attrs.most_per_class or 0,
        "nms_iou_threshold": float(attrs.iou_threshold),
        "nms_score_threshold": float(attrs.score_threshold),
        **{f"{axis}_scale": float(x) for axis, x in zip("yxhw", attrs.scales, strict=True)},
    }
    content = bytes(flexbuffers.Dumps(options))
    file.add_custom("TFLite_Detection_PostProcess", node.inputs, node.outputs, content)
