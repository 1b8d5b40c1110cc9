"""Pooling."""

from collections.abc import Sequence
from typing import Any

from opdock.ir import Operand, Shape
from opdock.ops.window import Pair, extent, same_pads
from opdock.testing.cases.catalog import cases_of
from opdock.testing.cases.convolution import image_for, window_of
from opdock.testing.cases.sketch import Sketch
from opdock.testing.cases.values import NUMBERS, ORDERED, REALS, Values

_AVERAGED = Values(patterns=("ties", "bounds", "high"))

# An image, a window and a stride, which is 0 where the window is the whole image.
_REAL_POOLS = (
    ((1, 7, 7, 1283), (7, 7), 0),
    ((1, 25, 5, 64), (25, 5), 0),
    ((1, 65, 65, 8), (65, 65), 0),
    ((1, 261, 270, 1), (261, 270), 0),
    ((1, 261, 270, 2), (3, 3), 2),
    ((1, 20, 20, 72), (13, 13), 1),
    ((1, 14, 14, 291), (2, 2), 2),
    ((19, 8, 8, 16), (2, 2), 2),
    ((1, 32, 32, 64), (3, 3), 2),
)


def _misses(size: int, pads: Pair, taps: int, stride: int, dilation: int) -> bool:
    """Whether a window lies wholly in the padding, for which no format defines a result."""
    reach = extent(taps, dilation)
    starts = range(-pads[0], size + pads[1] - reach + 1, stride)
    windows = (range(start, start + reach, dilation) for start in starts)
    return any(not any(0 <= index < size for index in window) for window in windows)


def _geometry(case: Sketch) -> tuple[Shape, Pair, dict[str, Any]]:
    """The input's shape, the window, and the other attributes."""
    if real := case.real_size(_REAL_POOLS):
        image, window, stride = real
        if not stride:
            return case.image(*image), window, {}
        same = (same_pads(image[1 + axis], window[axis], stride, 1) for axis in range(2))
        return case.image(*image), window, {"strides": (stride, stride), "pads": tuple(same)}
    window, options = window_of(case)
    (height, width), pads = image_for(case, window, options)
    sizes = height, width
    if any(map(_misses, sizes, pads, window, options["strides"], options["dilations"])):
        height, width = map(max, sizes, map(extent, window, options["dilations"]))
        pads = (0, 0), (0, 0)
    if case.flag("whole image", one_in=8):
        window, pads, options = (height, width), ((0, 0), (0, 0)), {**options, "dilations": (1, 1)}
    shape = case.image(case.batch(), height, width, case.long_size("channels", most=67))
    return shape, window, {**options, "pads": pads}


@cases_of("AveragePool2D", types=REALS, count=48)
@cases_of("MaxPool2D", types=NUMBERS, count=48)
def pool(case: Sketch) -> Sequence[Operand]:
    shape, window, options = _geometry(case)
    is_average = case.op == "AveragePool2D"
    patterns = ("high",) if is_average and case.is_of_real_size else ()
    x = case.tensor("x", shape, _AVERAGED if is_average else ORDERED, patterns=patterns)
    result = case.result(x) if is_average else None
    return case.add(case.attrs(window, **options), x, quantization=result)
