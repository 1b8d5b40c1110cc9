"""Convolutions, and the geometry that they share with pooling."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from opdock.ir import Operand
from opdock.ops.window import Pair, extent, same_pads
from opdock.testing.cases.catalog import cases_of
from opdock.testing.cases.sketch import Sketch
from opdock.testing.cases.values import REALS
from opdock.testing.cases.weights import layer

_COUNT = 64
_WINDOWS = ((1, 1), (1, 1), (1, 2), (2, 2), (3, 1), (2, 3), *[(3, 3)] * 4, (5, 5), (4, 7))
_STRIDES = ((1, 1), (1, 1), (1, 1), (1, 2), (2, 1), (2, 2), (2, 2), (3, 2))
_DILATIONS = ((1, 1), (1, 1), (1, 1), (1, 1), (1, 2), (2, 2), (3, 2))
_UNEVEN_PADS = ((2, 0), (1, 3))
_MOST_PRODUCTS = 4_000_000


class _Real(NamedTuple):
    """A layer as real networks have it."""

    image: tuple[int, int, int, int]
    """Batch, height, width and channels."""
    outputs: int
    taps: int
    stride: int = 1
    dilation: int = 1
    groups: int = 1


_REAL_LAYERS = {
    "Conv2D": (
        _Real((1, 7, 7, 96), 1283, taps=1),
        _Real((1, 7, 7, 1155), 130, taps=1),
        _Real((1, 1, 1, 72), 2051, taps=1),
        _Real((1, 5, 5, 523), 40, taps=3),
        _Real((1, 7, 7, 24), 523, taps=3),
        _Real((1, 56, 56, 16), 24, taps=3),
        _Real((1, 261, 270, 3), 4, taps=3, stride=2),
        _Real((1, 261, 270, 2), 2, taps=1),
        _Real((1, 3, 1100, 4), 8, taps=3),
        _Real((1, 67, 67, 3), 16, taps=11, stride=4),
        _Real((1, 33, 33, 8), 8, taps=3, dilation=12),
        _Real((1, 14, 14, 128), 128, taps=3, groups=32),
        _Real((19, 8, 8, 8), 16, taps=3),
        _Real((1, 64, 64, 3), 32, taps=7, stride=2),
        _Real((1, 16, 16, 128), 256, taps=1),
        _Real((1, 8, 8, 64), 64, taps=3),
    ),
    "DepthwiseConv2D": (
        _Real((1, 7, 7, 1155), 1155, taps=3),
        _Real((1, 14, 14, 291), 291, taps=5, stride=2),
        _Real((1, 56, 56, 24), 24, taps=3),
        _Real((1, 261, 270, 2), 2, taps=3, stride=2),
        _Real((1, 3, 1100, 8), 8, taps=3),
        _Real((1, 19, 19, 16), 16, taps=13),
        _Real((1, 33, 33, 24), 24, taps=3, dilation=12),
        _Real((1, 49, 40, 1), 8, taps=8, stride=2),
        _Real((19, 8, 8, 16), 16, taps=3),
        _Real((1, 16, 16, 128), 128, taps=7),
    ),
    "TransposeConv2D": (
        _Real((1, 7, 7, 523), 24, taps=2, stride=2),
        _Real((1, 5, 5, 16), 523, taps=4, stride=2),
        _Real((1, 131, 140, 4), 1, taps=2, stride=2),
        _Real((1, 9, 9, 5), 5, taps=16, stride=8),
        _Real((19, 4, 4, 8), 8, taps=3, stride=2),
    ),
}


def window_of(case: Sketch) -> tuple[Pair, dict[str, Any]]:
    """A window's size, and the options that every operator with a window has but the pads."""
    options = {
        "strides": case.pick("strides", _STRIDES),
        "dilations": case.pick("dilations", _DILATIONS),
        "activation": case.activation(),
    }
    return case.pick("window", _WINDOWS), options


def image_for(case: Sketch, window: Pair, options: dict[str, Any]) -> tuple[list[int], Any]:
    """A height and a width in which the window fits, and the pads."""
    padding = case.pick("padding", ("none", "same", "same", "uneven", "around"))
    rooms = (case.pick("height", (0, 1, 2, 4, 7, 18)), case.pick("width", (0, 1, 3, 5, 8, 16, 34)))
    sizes, pads = [], []
    for axis, room in enumerate(rooms):
        taps, stride, dilation = window[axis], options["strides"][axis], options["dilations"][axis]
        reach = extent(taps, dilation)
        pair = {
            "none": (0, 0),
            "same": same_pads(room + 1, taps, stride, dilation),
            "uneven": tuple(min(pad, reach - 1) for pad in _UNEVEN_PADS[axis]),
            "around": (1, 1),
        }[padding]
        sizes.append(room + 1 if padding == "same" else max(reach - sum(pair), 1) + room)
        pads.append(pair)
    return sizes, tuple(pads)


def _channels(case: Sketch, work: int) -> tuple[int, int, dict[str, int]]:
    """Input channels, output channels and the `groups` option, for `work` taps in all."""
    if case.op == "DepthwiseConv2D":
        channels = case.long_size("channels", most=67)
        return channels, channels * case.pick("multiplier", (1, 1, 1, 2, 3)), {}
    groups = case.pick("groups", (1, 1, 1, 1, 2, 3))
    depth, outputs = case.long_size("channels", most=67), case.long_size("outputs", most=67)
    depth = max(min(depth, _MOST_PRODUCTS // max(work * outputs * groups, 1)), 1)
    return depth * groups, outputs * groups, {"groups": groups}


def _convolve(
    case: Sketch, sizes: Sequence[int], window: Pair, options: dict[str, Any]
) -> Sequence[Operand]:
    batch, (height, width) = case.batch(), sizes
    channels, outputs, grouping = _channels(case, batch * height * width * window[0] * window[1])
    depth = channels // grouping.get("groups", channels)
    x_shape = case.image(batch, height, width, channels)
    weights_shape = case.image(outputs, *window, depth)
    *operands, result = layer(case, x_shape, weights_shape)
    return case.add(case.attrs(**options, **grouping), *operands, quantization=result)


def _convolve_as_real(case: Sketch, real: _Real) -> Sequence[Operand]:
    _, height, width, channels = real.image
    if case.op == "TransposeConv2D":
        height, width = height * real.stride, width * real.stride
    options: dict[str, Any] = {
        "strides": (real.stride, real.stride),
        "dilations": (real.dilation, real.dilation),
        "pads": tuple(same_pads(n, real.taps, real.stride, real.dilation) for n in (height, width)),
        "activation": case.activation(),
    }
    depth = 1
    if case.op != "DepthwiseConv2D":
        depth, options["groups"] = channels // real.groups, real.groups
    weights_shape = case.image(real.outputs, real.taps, real.taps, depth)
    *operands, result = layer(case, case.image(*real.image), weights_shape)
    return case.add(case.attrs(**options), *operands, quantization=result)


@cases_of("Conv2D", "DepthwiseConv2D", types=REALS, count=_COUNT)
def convolution(case: Sketch) -> Sequence[Operand]:
    if real := case.real_size(_REAL_LAYERS[case.op]):
        return _convolve_as_real(case, real)
    window, options = window_of(case)
    sizes, pads = image_for(case, window, options)
    return _convolve(case, sizes, window, {**options, "pads": pads})


@cases_of("TransposeConv2D", types=REALS, count=_COUNT)
def transposed_convolution(case: Sketch) -> Sequence[Operand]:
    if real := case.real_size(_REAL_LAYERS[case.op]):
        return _convolve_as_real(case, real)
    window, options = window_of(case)
    sizes = (case.size("height"), case.long_size("width", most=17))
    cropping = case.pick("cropping", ("none", "same", "same", "uneven", "extended"))
    pads = []
    for axis, size in enumerate(sizes):
        stride, reach = options["strides"][axis], extent(window[axis], options["dilations"][axis])
        excess, spare = reach - stride, (size - 1) * stride + reach - 1
        before, after = {
            "none": (0, 0),
            "same": (max(excess, 0) // 2, excess - max(excess, 0) // 2),
            "uneven": _UNEVEN_PADS[axis],
            "extended": (-axis, -1),
        }[cropping]
        pads.append((before, after) if before + after <= spare else (0, 0))
    return _convolve(case, sizes, window, {**options, "pads": tuple(pads)})
