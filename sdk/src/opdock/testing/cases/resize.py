"""Resizing."""

from collections.abc import Sequence

from opdock import ops
from opdock.ir import Operand
from opdock.testing.cases.catalog import cases_of
from opdock.testing.cases.sketch import Sketch
from opdock.testing.cases.values import NUMBERS

# Wide images, on which a position that is stepped in few bits drifts, and many channels.
_REAL_IMAGES = ((1, 131, 140, 2), (1, 3, 1100, 3), (1, 1100, 3, 3), (1, 7, 7, 291), (19, 5, 5, 8))


@cases_of("Resize", types=NUMBERS, count=48)
def resize(case: Sketch) -> Sequence[Operand]:
    batch, height, width, channels = case.real_size(_REAL_IMAGES) or (
        case.batch(),
        case.size("height"),
        case.long_size("width", most=33),
        case.long_size("channels", most=33),
    )
    targets = [
        (height, width),
        (2 * height, 2 * width),
        (1, 1),
        (3, 4),
        (height + 2, width // 2 + 1),
        (4 * height - 1, 3 * width + 1),
    ]
    is_real = case.dtype.kind == "f" or case.is_quantized
    attrs = ops.Resize(
        case.pick("target", targets),
        mode="linear" if is_real and case.flag("linear") else "nearest",
        coordinates=case.pick("coordinates", ("asymmetric", "half_pixel", "align_corners")),
        rounding=case.pick("rounding", ("floor", "floor", "ceil", "half_up", "half_down")),
        steps=case.pick("steps", (None, None, None, (0.6, 1.25))),
        shifts=case.pick("shifts", ((0.0, 0.0), (0.0, 0.0), (0.0, 0.0), (0.25, -0.5))),
    )
    x = case.tensor("x", case.image(batch, height, width, channels))
    return case.add(attrs, x, quantization=case.result(x))
