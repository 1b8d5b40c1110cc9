"""Rewrites that a backend can opt into, as in `backend.rewrite("Mean")(rewrites.mean_as_pool)`.

Each gives the result of the node that it replaces, apart from rounding, or leaves the node alone.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from opdock import ops
from opdock.compiler.rewrites.editor import Editor
from opdock.ir import Array, Layout, Node, Operand, Quantization
from opdock.ir.sizes import same
from opdock.ops.window import extent

__all__ = [
    "dilated_as_dense",
    "fully_connected_as_convolution",
    "hard_swish_in_parts",
    "mean_as_pool",
    "uint8_as_int8",
]

_INT8 = np.dtype(np.int8)
_SIGN_BIT = np.uint8(0x80)
_MOST_GROWTH = 1024
"""A file may state any dilation, and the dense weights must still fit in memory."""
_ON_STORED_VALUES = (ops.Bitcast, ops.Cast, ops.Custom, ops.Lstm)


def uint8_as_int8(graph: Editor, node: Node[Any]) -> list[Operand] | None:
    """Any operator on int8 values that are 128 lower, as are their zero points. This is exact.

    The conversions between two such nodes cancel. Weights keep a zero point, which is seldom 0.
    """
    has_uint8 = any(x and x.type_name == "quint8" for x in (*node.inputs, *node.outputs))
    if not has_uint8 or isinstance(node.attrs, _ON_STORED_VALUES):
        return None
    attrs = node.attrs
    if isinstance(attrs, ops.Pad) and attrs.value is not None:
        attrs = replace(attrs, value=attrs.value - 128)
    elif isinstance(attrs, ops.Quantize) and attrs.dtype == np.uint8:
        attrs = ops.Quantize(_INT8, _lowered(attrs.quantization))

    def signed(x: Operand | None) -> Operand | None:
        if x is None or x.quantization is None or x.dtype != np.uint8:
            return x
        if x.data is None:
            return graph.add(ops.Quantize(_INT8, _lowered(x.quantization)), x)
        codes = graph.derive(
            "int8", lambda codes: np.asarray(codes ^ _SIGN_BIT).view(_INT8), x.data
        )
        return graph.retagged(codes, quantization=_lowered(x.quantization))

    def restored(y: Operand, own: Operand) -> Operand:
        if own.quantization is None or y.dtype == own.dtype:
            return y
        return graph.add(ops.Quantize(own.dtype, own.quantization), y)

    outputs = [
        replace(y, quantization=_lowered(y.quantization))
        if y.quantization and y.dtype == np.uint8
        else y
        for y in node.outputs
    ]
    like = replace(node, outputs=tuple(outputs))
    results = graph.copy_multiple(like, *map(signed, node.inputs), attrs=attrs)
    return list(map(restored, results, node.outputs))


def _lowered(quantization: Quantization) -> Quantization:
    return Quantization(quantization.scales, quantization.zero_points - 128, quantization.axis)


def fully_connected_as_convolution(graph: Editor, node: Node[Any]) -> Operand | None:
    """A 1x1 `Conv2D` over one image, whose height is the number of rows."""
    (x, weights, bias), (y,) = node.inputs, node.outputs
    if not weights.size:
        return None
    rows, (count, depth) = math.prod(x.shape[:-1]), weights.shape
    image = _as_image(graph, x, (1, rows, 1, depth))
    kernel = _as_image(graph, weights, (count, 1, 1, depth))
    attrs = ops.Conv2D(activation=node.attrs.activation)
    sums = graph.add(attrs, image, kernel, bias, quantization=y.quantization)
    if not same(rows, 1):
        sums = graph.transpose(sums, graph.layout.axes_to(Layout.NHWC))
    return graph.reshape(sums, y.shape)


def _as_image(graph: Editor, x: Operand, shape: tuple[int, ...]) -> Operand:
    """`x` taken in `shape` under NHWC, and then put in the model's layout."""
    axes = Layout.NHWC.axes_to(graph.layout)
    if same(shape[1], 1):  # no element moves
        return graph.reshape(x, [shape[axis] for axis in axes])
    return graph.transpose(graph.reshape(x, shape), axes)


def mean_as_pool(graph: Editor, node: Node[Any]) -> Operand | None:
    """An `AveragePool2D`, for a mean over the height of an image, its width, or both."""
    (x,), (y,) = node.inputs, node.outputs
    spatial = [graph.layout.index(axis) for axis in "HW"]
    is_real = x.dtype.kind == "f" or x.quantization is not None
    if x.rank != 4 or not is_real or not set(node.attrs.axes) <= set(spatial) or x.size == 0:
        return None
    height, width = (x.shape[axis] if axis in node.attrs.axes else 1 for axis in spatial)
    return graph.add(ops.AveragePool2D((height, width)), x, quantization=y.quantization)


def hard_swish_in_parts(graph: Editor, node: Node[Any]) -> Operand | None:
    """An `Add` with a clamp, and two `Mul`s.

    The gate between them is rounded. So a quantized node is rewritten only if, for every value
    that its input can have, that moves the result by less than half a step.
    """
    (x,), (y,) = node.inputs, node.outputs
    if x.dtype.kind == "f":
        three, sixth = graph.constant(3, x.dtype), graph.constant(1 / 6, x.dtype)
        of_sum = of_gate = None
    elif x.dtype.itemsize <= 2 and y.quantization is not None:
        bounds = np.iinfo(x.dtype)
        reals = x.quantization.dequantize(np.arange(bounds.min, bounds.max + 1))
        sums = np.clip(reals + 3, 0, 6)
        step = sums.max() / (bounds.max - bounds.min)
        of_sum, of_gate = Quantization(step, bounds.min), Quantization(step / 6, bounds.min)
        rounding = of_sum.dequantize(of_sum.quantize(sums, x.dtype)) - sums
        if np.abs(reals * rounding / 6).max() >= y.quantization.scale / 2:
            return None
        three, sixth = (
            graph.constant(bounds.max, x.dtype, Quantization(value / bounds.max))
            for value in (3, 1 / 6)
        )
    else:
        return None
    clamped = graph.add(ops.Add(ops.Activation(0, 6)), x, three, quantization=of_sum)
    gate = graph.add(ops.Mul(), clamped, sixth, quantization=of_gate)
    return graph.add(ops.Mul(), x, gate, quantization=y.quantization)


def dilated_as_dense(graph: Editor, node: Node[Any], *, floats: bool = False) -> Operand | None:
    """A convolution of any kind, with zeros between the taps of its constant weights.

    Zero times infinity is NaN. So float nodes are rewritten only with `floats`, which calls for
    `finite_only=True`.
    """
    (x, weights, bias), dilations = node.inputs, node.attrs.dilations
    quantization = weights.quantization
    if dilations == (1, 1) or weights.data is None or not (quantization or floats):
        return None
    steps, shape = [1] * 4, list(weights.shape)
    for letter, dilation in zip("HW", dilations, strict=True):
        axis = graph.layout.index(letter)
        steps[axis], shape[axis] = dilation, extent(shape[axis], dilation)

    def spread(taps: Array) -> Array:
        dense = np.zeros(shape, taps.dtype)
        if quantization is not None:
            dense[...] = quantization.zero_points.reshape(-1, 1, 1, 1)
        dense[tuple(slice(None, None, step) for step in steps)] = taps
        return dense

    if math.prod(shape) > _MOST_GROWTH * weights.size:
        return None
    dense = graph.derive(("dense", *steps, quantization), spread, weights.data)
    dense = graph.retagged(dense, quantization=quantization)
    return graph.copy(node, x, dense, bias, attrs=replace(node.attrs, dilations=(1, 1)))
