"""Decompositions that serve both formats."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from opdock import ops
from opdock.export.translate import Results
from opdock.formats.writer import Writer
from opdock.ir import Array, Node, Operand, Operator, resized
from opdock.ops.activation import NO_ACTIVATION
from opdock.ops.binary import Binary
from opdock.ops.reduction import Reduction
from opdock.ops.unary import Unary
from opdock.ops.window import NO_PADS

ARITHMETIC = (Unary, Binary, Reduction, ops.CumSum)


def like(g: Writer, node: Node[Any], attrs: Operator, *inputs: Operand | None) -> Operand:
    """A node whose result is quantized as `node`'s is."""
    return g.builder.add_multiple(attrs, *inputs, quantizations=[node.outputs[0].quantization])[0]


def split_off_activation(g: Writer, node: Node[Any]) -> Results:
    activation = getattr(node.attrs, "activation", NO_ACTIVATION)
    if activation == NO_ACTIVATION:
        return None
    plain = like(g, node, replace(node.attrs, activation=NO_ACTIVATION), *node.inputs)
    return g.op(ops.Relu() if activation == ops.Activation(0) else ops.Clip(*activation), plain)


def widen_integers(g: Writer, node: Node[Any]) -> Results:
    """A format has no arithmetic on narrow integers, or takes them to be quantized."""
    if not any(map(_is_narrow, node.data_operands())):
        return None
    if (clamped := split_off_activation(g, node)) is not None:  # results wrap around first
        return clamped
    wide = [g.cast(x, np.int32) if x and _is_narrow(x) else x for x in node.inputs]
    return g.cast(g.op(node.attrs, *wide), node.outputs[0].dtype)


def _is_narrow(x: Operand) -> bool:
    return x.dtype.kind in "iu" and x.dtype.itemsize < 4 and x.quantization is None


def flatten_rows(g: Writer, node: Node[ops.FullyConnected]) -> Results:
    """The input of a fully connected layer as a matrix."""
    x, *others = node.inputs
    if x.rank == 2:
        return None
    rows = g.reshape(x, (math.prod(x.shape[:-1]), x.shape[-1]))
    return g.reshape(like(g, node, node.attrs, rows, *others), node.outputs[0].shape)


def reduce_no_axis(g: Writer, node: Node[Any]) -> Results:
    """To a file, no axes may mean all of them."""
    (x,) = node.inputs
    return None if node.attrs.axes else g.requantize(x, node.outputs[0].quantization)


def expand_for_prelu(g: Writer, node: Node[ops.PRelu]) -> Results:
    """In a file, only the slopes broadcast."""
    x, slopes = node.inputs
    shape = node.outputs[0].shape
    return None if x.shape == shape else g.op(node.attrs, g.expand(x, shape), slopes)


def pad_by_gathering(g: Writer, node: Node[ops.Pad]) -> Operand:
    """For any mode that copies elements."""
    x: Operand = node.inputs[0]
    for axis, pair in enumerate(node.attrs.pads):
        if any(pair):
            sources = np.pad(np.arange(x.shape[axis]), pair, node.attrs.mode)
            x = g.op(ops.Gather(axis), x, g.constant(sources, np.int32))
    return x


def reflects_once(node: Node[ops.Pad]) -> bool:
    """Whether a mirroring pad stays within one mirror image, as the formats demand."""
    spare = 1 if node.attrs.mode == "reflect" else 0
    pairs = zip(node.inputs[0].shape, node.attrs.pads, strict=True)
    return all(max(pair) <= size - spare for size, pair in pairs)


def resize_by_gathering(g: Writer, node: Node[ops.Resize]) -> Operand:
    """For any positions. A linear one must be of floats."""
    x: Operand = node.inputs[0]
    for number, axis in enumerate(map(node.layout.index, "HW")):
        taps = node.attrs.taps(number, x.shape[axis])
        lower = g.op(ops.Gather(axis), x, g.constant(taps.lower))
        if taps.weight.any():
            upper = g.op(ops.Gather(axis), x, g.constant(taps.upper))
            weights = g.along(g.constant(taps.weight, x.dtype), axis, 4)
            lower = g.add(lower, g.mul(g.sub(upper, lower), weights))
        x = lower
    return x


def resizes_alike(node: Node[ops.Resize], other: ops.Resize) -> bool:
    """Whether `other` reads the very same positions of the node's input."""
    sizes = [node.inputs[0].shape[node.layout.index(letter)] for letter in "HW"]
    return all(
        all(map(np.array_equal, node.attrs.taps(axis, size), other.taps(axis, size)))
        for axis, size in enumerate(sizes)
    )


def without_pads(g: Writer, node: Node[Any], fill: float | None = None) -> Operand:
    """A node with a window, as a `Pad` and the node with no pads."""
    x, *others = node.inputs
    padded = g.pad(x, dict(zip(map(node.layout.index, "HW"), node.attrs.pads, strict=True)), fill)
    return like(g, node, replace(node.attrs, pads=NO_PADS), padded, *others)


def pool_after_padding(g: Writer, node: Node[Any]) -> Operand:
    """An average must be of floats. It counts the zeros, so it is then scaled by their share."""
    (x,), attrs = node.inputs, node.attrs
    if isinstance(attrs, ops.MaxPool2D):
        return without_pads(g, node, -math.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min)
    factors = np.ones(())
    for number, axis in enumerate(map(node.layout.index, "HW")):
        starts = np.arange(node.outputs[0].shape[axis]) * attrs.strides[number]
        taps = np.arange(attrs.window[number]) * attrs.dilations[number] - attrs.pads[number][0]
        positions = starts[:, None] + taps
        inside = ((positions >= 0) & (positions < x.shape[axis])).sum(1)
        factors = factors * (len(taps) / inside.clip(1)).reshape(resized((1,) * 4, axis, -1))
    means = without_pads(g, replace(node, attrs=replace(attrs, activation=NO_ACTIVATION)))
    return g.binary(ops.Mul(attrs.activation), means, g.constant(factors, x.dtype))


def stored_bounds(clip: ops.Clip, x: Operand) -> list[Array]:
    """The bounds as scalars of the type of `x`."""
    bounds = ops.Activation(clip.low, clip.high).stored_bounds(x)
    if x.dtype.kind in "iu":
        limits = np.iinfo(x.dtype)
        return [np.array(min(max(bound, limits.min), limits.max), x.dtype) for bound in bounds]
    return [np.array(bound, x.dtype) for bound in bounds]
