"""What TFLite has no one operator for."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from opdock import ops
from opdock.export import decompose
from opdock.export.quantized import scaled_bias
from opdock.export.recurrent import unroll
from opdock.export.tflite import quantized
from opdock.export.tflite.options import activation_name, padding_name, resize_options
from opdock.export.translate import Decompositions, Results
from opdock.formats.writer import Writer
from opdock.ir import Node, Operand, Operator
from opdock.ops.layers import LAYERS
from opdock.ops.reduction import Reduction
from opdock.ops.window import NO_PADS, extent
from opdock.records import dataclass


@dataclass(frozen=True)
class SegmentMax(Operator):
    """TFLite's UNSORTED_SEGMENT_MAX of vectors, into which `ScatterNd` is decomposed."""

    count: int

    def infer(self, values: Operand, segments: Operand) -> Operand:
        return values.result((self.count,))


def _activation(g: Writer, node: Node[Any]) -> Results:
    if hasattr(node.attrs, "activation") and not activation_name(
        node.attrs.activation, node.outputs[0]
    ):
        return decompose.split_off_activation(g, node)
    return None


def _bias(g: Writer, node: Node[Any]) -> Results:
    """A layer must have one, and a quantized one must state its scales."""
    x, weights, given = node.inputs
    dtype = x.dtype if x.quantization is None else np.dtype(np.int32)
    bias = given or g.constant(np.zeros(weights.shape[0], dtype))
    if x.quantization is not None:
        if x.dtype == np.int16 and bias.dtype != np.int64:
            bias = g.cast(bias, np.int64) if bias.data is None else g.constant(bias.data, np.int64)
        bias = scaled_bias(g, bias, x, weights)
    return None if bias is given else decompose.like(g, node, node.attrs, x, weights, bias)


def _padded_window(g: Writer, node: Node[Any]) -> Results:
    if padding_name(node):
        return None
    is_pool = len(node.inputs) == 1
    return decompose.pool_after_padding(g, node) if is_pool else decompose.without_pads(g, node)


def _transposed_convolution(g: Writer, node: Node[ops.TransposeConv2D]) -> Results:
    attrs, (x, weights, bias) = node.attrs, node.inputs
    if attrs.groups == 1 and attrs.dilations == (1, 1) and min(map(min, attrs.pads)) >= 0:
        if padding_name(node):
            return None
        whole = decompose.like(g, node, replace(attrs, pads=NO_PADS), x, weights, bias)
        return _cropped(g, whole, [(-before, -after) for before, after in attrs.pads])

    # It is a convolution, by the mirrored weights, of the input with zeros between its elements.
    batch, height, width, channels = x.shape
    down, across = attrs.strides
    if attrs.strides != (1, 1):
        x = g.pad(g.reshape(x, (batch * height, 1, width, channels)), {1: (0, down - 1)})
        x = g.pad(g.reshape(x, (-1, 1, channels)), {1: (0, across - 1)})
        x = g.reshape(x, (batch, height * down, width * across, channels))
    margins = []
    for axis, (before, after) in enumerate(attrs.pads):
        reach = extent(weights.shape[1 + axis], attrs.dilations[axis]) - 1
        margins.append((reach - before, reach - after - (attrs.strides[axis] - 1)))
    if weights.data is None:
        mirrored = g.relabelled(g.flip(g.flip(g.plain(weights), 1), 2), weights.quantization)
    else:
        mirrored = g.constant(weights.data[:, ::-1, ::-1], quantization=weights.quantization)
    plain = ops.Conv2D(dilations=attrs.dilations, activation=attrs.activation, groups=attrs.groups)
    return decompose.like(g, node, plain, _cropped(g, x, margins), mirrored, bias)


def _cropped(g: Writer, image: Operand, margins: list[tuple[int, int]]) -> Operand:
    """With so many more rows and columns on each side, or fewer where a margin is negative."""
    by_axis = dict(enumerate(margins, start=1))
    image = g.pad(image, {axis: (max(a, 0), max(b, 0)) for axis, (a, b) in by_axis.items()})
    kept = {
        axis: range(max(-a, 0), image.shape[axis] + min(b, 0)) for axis, (a, b) in by_axis.items()
    }
    return g.slice(image, kept)


def _clip(g: Writer, node: Node[Any]) -> Results:
    (x,), (y,) = node.inputs, node.outputs
    clip = node.attrs if isinstance(node.attrs, ops.Clip) else ops.Clip(0)
    is_real = x.dtype.kind == "f" or x.quantization is not None
    if is_real and activation_name(ops.Activation(clip.low, clip.high), y) not in (None, "NONE"):
        return None
    x = g.requantize(x, y.quantization)
    low, high = (
        g.constant(bound, None, y.quantization) for bound in decompose.stored_bounds(clip, y)
    )
    x = x if clip.low == -math.inf else g.op(ops.Maximum(), x, low)
    return x if clip.high == math.inf else g.op(ops.Minimum(), x, high)


def _pad(g: Writer, node: Node[ops.Pad]) -> Results:
    mode = node.attrs.mode
    if mode == "constant" or (mode in ("reflect", "symmetric") and decompose.reflects_once(node)):
        return None
    return decompose.pad_by_gathering(g, node)


def _resize(g: Writer, node: Node[ops.Resize]) -> Results:
    return None if resize_options(node) else decompose.resize_by_gathering(g, node)


def _softmax(g: Writer, node: Node[Any]) -> Results:
    (x,), axis = node.inputs, node.attrs.axis
    if axis == x.rank - 1:
        return None
    last = decompose.like(g, node, replace(node.attrs, axis=-1), g.move_axis(x, axis, -1))
    return g.move_axis(last, -1, axis)


def _arg_extreme(g: Writer, node: Node[Any]) -> Results:
    (x,), attrs = node.inputs, node.attrs
    if not attrs.last:
        return None
    from_the_end = g.op(replace(attrs, last=False), g.flip(x, attrs.axis))
    return g.sub(x.shape[attrs.axis] - 1, from_the_end)


def _layer_norm(g: Writer, node: Node[ops.LayerNorm]) -> Results:
    (x, scale, bias), mean = node.inputs, ops.Mean((-1,))
    centred = g.sub(x, g.op(mean, x))
    variance = g.op(mean, g.mul(centred, centred))
    y = g.mul(centred, g.op(ops.Rsqrt(), g.add(variance, node.attrs.epsilon)))
    return g.biased(y if scale is None else g.mul(y, scale), bias)


def _elu(g: Writer, node: Node[ops.Elu]) -> Results:
    (x,), alpha = node.inputs, node.attrs.alpha
    return None if alpha == 1 else g.where(g.less(0, x), x, g.mul(g.op(ops.Elu(), x), alpha))


def _softplus(g: Writer, node: Node[ops.Softplus]) -> Results:
    """In the form that does not overflow."""
    (x,) = node.inputs
    rest = g.add(g.op(ops.Exp(), g.op(ops.Neg(), g.op(ops.Abs(), x))), 1)
    return g.add(g.op(ops.Relu(), x), g.op(ops.Log(), rest))


def _gather(g: Writer, node: Node[Any]) -> Results:
    (x, indices), attrs = node.inputs, node.attrs
    if not attrs.from_end:
        return None
    if isinstance(attrs, ops.Gather):
        sizes = np.array(x.shape[attrs.axis])
    else:
        sizes = np.array(x.shape[attrs.batch_axes :][: indices.shape[-1]])
    return g.op(replace(attrs, from_end=False), x, _from_the_start(g, indices, sizes))


def _from_the_start(g: Writer, indices: Operand, sizes: Any) -> Operand:
    if indices.data is not None:
        return g.constant(indices.data + sizes * (indices.data < 0), indices.dtype)
    return g.where(g.less(indices, 0), g.add(indices, g.constant(sizes, indices.dtype)), indices)


def _scatter(g: Writer, node: Node[ops.ScatterNd]) -> Results:
    """TFLite's own adds into zeros. So each slice is gathered from whatever writes it last."""
    x, indices, updates = node.inputs
    if node.attrs.combine != "replace":
        return None
    sizes, inner = x.shape[: indices.shape[-1]], x.shape[indices.shape[-1] :]
    slices, count = math.prod(sizes), math.prod(indices.shape[:-1])
    rows = g.reshape(_from_the_start(g, indices, np.array(sizes)), (count, len(sizes)))
    strides = g.constant([math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))], np.int32)
    targets = g.op(ops.Sum((1,)), g.mul(g.cast(rows, np.int32), strides))
    numbers = np.arange(slices + count, dtype=np.int32)
    writers = g.op(SegmentMax(slices), g.constant(numbers[slices:]), g.reshape(targets, (count,)))
    sources = g.op(ops.Maximum(), writers, g.constant(numbers[:slices]))
    both = g.concat([g.reshape(x, (slices, *inner)), g.reshape(updates, (count, *inner))], 0)
    return g.reshape(g.op(ops.Gather(from_end=False), both, sources), x.shape)


DECOMPOSITIONS: Decompositions = (
    (ops.FullyConnected, decompose.flatten_rows),
    (ops.ScatterNd, _scatter),
    (Reduction, decompose.reduce_no_axis),
    (Operator, quantized.compute),
    (decompose.ARITHMETIC, decompose.widen_integers),
    (Operator, _activation),
    ((ops.Rnn, ops.Gru, ops.Lstm), unroll),
    (ops.Quantize, quantized.quantize),
    (ops.Dequantize, quantized.dequantize),
    (ops.TransposeConv2D, _transposed_convolution),
    (LAYERS, _bias),
    ((ops.Conv2D, ops.DepthwiseConv2D, ops.AveragePool2D, ops.MaxPool2D), _padded_window),
    ((ops.Clip, ops.Relu), _clip),
    (ops.Pad, _pad),
    (ops.Resize, _resize),
    ((ops.LogSoftmax, ops.Softmax), _softmax),
    ((ops.ArgMax, ops.ArgMin), _arg_extreme),
    (ops.LayerNorm, _layer_norm),
    (ops.PRelu, decompose.expand_for_prelu),
    (ops.Elu, _elu),
    (ops.Softplus, _softplus),
    ((ops.Gather, ops.GatherNd), _gather),
)
