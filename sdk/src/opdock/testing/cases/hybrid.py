"""Layers on floats whose weights are 8-bit."""

from collections.abc import Sequence

import numpy as np

from opdock.ir import Operand, Quantization, Shape
from opdock.testing.cases.catalog import cases_of
from opdock.testing.cases.convolution import image_for, window_of
from opdock.testing.cases.matrix import on_its_steps
from opdock.testing.cases.packed import unroundable
from opdock.testing.cases.sketch import Sketch
from opdock.testing.cases.weights import bias_for, weights_for


def hybrid_weights(case: Sketch, name: str, shape: Shape) -> Operand:
    count = shape[0] if case.flag(f"{name} per channel") else 1
    scales = case.random.uniform(0.3, 1, count) * np.sqrt(3 / np.prod(shape[1:])) / 127
    codes = case.random.integers(-127, 128, shape).astype(np.int8)
    return case.given(name, codes, Quantization(scales, 0, 0), constant=True)


@cases_of("DynamicConv2D", "HybridConv2D", types=("float32",), count=48)
def convolution(case: Sketch) -> Sequence[Operand]:
    window, options = window_of(case)
    sizes, pads = image_for(case, window, options)
    groups = case.pick("groups", (1, 1, 1, 2))
    depth, outputs = case.pick("channels", (3, 35, 64)), case.pick("outputs", (5, 16, 35)) * groups
    attrs = case.attrs(**options, pads=pads, groups=groups)
    image = case.image(case.batch(), sizes[0], sizes[1], depth * groups)
    filters = case.image(outputs, *window, depth)
    if attrs.name == "HybridConv2D":
        x, weights = unroundable(case, image), hybrid_weights(case, "weights", filters)
    else:
        x = on_its_steps(case, image)
        weights = weights_for(case, "weights", filters, types=("qint8", "quint8"))
    return case.add(attrs, x, weights, bias_for(case, "bias", x, weights, None))
