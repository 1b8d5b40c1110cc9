"""Pooling and resizing. The format's kernels work on stored values, and never requantize."""

from typing import Any

from opdock import ops
from opdock.formats.tflite.lowering.convolution import is_same_padded, window_pads
from opdock.formats.tflite.lowering.table import builtin
from opdock.formats.tflite.lowering.writer import TfliteWriter
from opdock.ir import Operand
from opdock.ops.checks import require, require_rank
from opdock.ops.window import Pair


def _window(g: TfliteWriter, x: Operand) -> dict[str, Any]:
    window = g.options.filter_height, g.options.filter_width
    strides = g.options.stride_h, g.options.stride_w
    pads = window_pads(is_same_padded(g), x, window, strides)
    return {"window": window, "strides": strides, "pads": pads}


@builtin("AVERAGE_POOL_2D", "Pool2DOptions")
def average_pool(g: TfliteWriter, x: Operand) -> Operand:
    x, window = g.like_output(x), _window(g, x)
    return g.activated(lambda clamp: g.op(ops.AveragePool2D(activation=clamp, **window), x))


@builtin("MAX_POOL_2D", "Pool2DOptions")
def max_pool(g: TfliteWriter, x: Operand) -> Operand:
    x, window = g.like_output(x), _window(g, x)
    return g.activated(lambda clamp: g.op(ops.MaxPool2D(activation=clamp, **window), x))


@builtin("L2_POOL_2D", "Pool2DOptions")
def l2_pool(g: TfliteWriter, x: Operand) -> Operand:
    x = g.dequantized(x)
    mean = g.op(ops.AveragePool2D(**_window(g, x)), g.mul(x, x))
    return g.activate(g.stored(g.op(ops.Sqrt(), mean)))


def _size(g: TfliteWriter, size: Operand) -> Pair:
    require(size.size == 2, f"the size must be a height and a width, not {size}")
    height, width = g.integers(size)
    return height, width


def resize_in_fixed_point(x: Operand, size: Pair, aligns: bool, centres: bool) -> "ops.Resize":
    """For signed integers the format steps in 1024ths, and the error adds up along the image."""
    require_rank(x, 4, "input")

    def step(old: int, new: int) -> int:
        old, new = (old - 1, new - 1) if aligns and new > 1 else (old, max(new, 1))
        return (1024 * old + new // 2) // new

    rows, columns = map(step, x.shape[1:3], size)
    top, left = ((n // 2 - 512) / 1024 if centres else 0.0 for n in (rows, columns))
    return ops.Resize(size, "linear", steps=(rows / 1024, columns / 1024), shifts=(top, left))


@builtin("RESIZE_BILINEAR", "ResizeBilinearOptions")
def resize_bilinear(g: TfliteWriter, x: Operand, size: Operand) -> Operand:
    aligns, centres = g.options.align_corners, g.options.half_pixel_centers
    require(not (aligns and centres), "align_corners and half_pixel_centers exclude each other")
    if x.dtype.kind == "i":
        return g.op(resize_in_fixed_point(x, _size(g, size), aligns, centres), x)
    coordinates: Any = "align_corners" if aligns else "half_pixel" if centres else "asymmetric"
    return g.op(ops.Resize(_size(g, size), "linear", coordinates), x)


@builtin("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighborOptions")
def resize_nearest(g: TfliteWriter, x: Operand, size: Operand) -> Operand:
    aligns, centres = g.options.align_corners, g.options.half_pixel_centers
    wanted = _size(g, size)
    if aligns and centres:
        rows, columns = (
            (x.shape[1 + i] - 1) / (n - 1) if n > 1 else x.shape[1 + i]
            for i, n in enumerate(wanted)
        )
        attrs = ops.Resize(wanted, "nearest", "half_pixel", "half_up", (rows, columns), (0.5, 0.5))
    elif aligns or centres:
        attrs = ops.Resize(
            wanted, "nearest", "align_corners" if aligns else "half_pixel", "half_up"
        )
    else:
        attrs = ops.Resize(wanted, "nearest", "asymmetric", "floor")
    return g.op(attrs, x)
