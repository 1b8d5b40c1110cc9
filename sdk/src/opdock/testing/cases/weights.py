"""The input, weights and bias of a convolution or a fully connected layer."""

import math
from typing import NamedTuple

import numpy as np

from opdock.ir import Operand, Quantization, Shape
from opdock.testing.cases.choices import repeating
from opdock.testing.cases.sketch import Sketch
from opdock.testing.cases.values import STYLES, Values, storage, stored_range

RESULT = Values(-4, 4)

_WEIGHT_TYPES = {
    "qint8": ("qint8", "qint8", "qint8", "quint8"),
    "quint8": ("quint8", "quint8", "quint8", "qint8"),
    "qint16": ("qint8", "qint16"),
    "quint16": ("quint8", "quint16"),
}


class Layer(NamedTuple):
    x: Operand
    weights: Operand
    bias: Operand | None
    result: Quantization | None


def layer(case: Sketch, x_shape: Shape, weights_shape: Shape) -> Layer:
    """The operands of a node that is tested alone, and so meets the extremes too.

    Cases of real size are few, so each is like a real layer in all that can go wrong with its size:
    it has a bias, a result that is not saturated, and unless it is uint8 a scale for each channel.
    """
    if case.is_of_real_size:
        case.prefer({"has bias": 1, "weights per channel": int(case.type_name != "quint8")})
        case.prefer({"regime": 0, "variable": 0, "x quantization": 1, "result quantization": 1})
    regimes = ("usual", "usual", "usual", "bounds", "amplified", "tiny")
    regime = case.pick("regime", regimes) if case.is_quantized else "usual"
    patterns = {"bounds": ("bounds",), "amplified": ("ties",)}.get(regime, ())
    # Sums of any size must meet their scale without overflow, however small that is.
    magnitude = 1e-6 if regime == "tiny" else 1.0
    x = case.tensor("x", x_shape, Values(-2 * magnitude, 2 * magnitude, ()), patterns=patterns)
    variable = case.pick("variable", (None,) * 6 + ("weights", "bias", "both"))
    is_pruned = not patterns and not case.is_of_real_size and case.flag("pruned", one_in=6)
    weights = weights_for(
        case,
        "weights",
        weights_shape,
        ("pruned",) if is_pruned else patterns,
        constant=variable not in ("weights", "both"),
    )
    result = case.quantization("result", Values(-4 * magnitude, 4 * magnitude))
    if regime == "amplified" and x.quantization and weights.quantization and result:
        # The sums are multiplied by more than 1.
        scale = x.quantization.scale * float(weights.quantization.scales.max()) / 2.6
        result = Quantization(scale, result.zero_point)
    bias = bias_for(case, "bias", x, weights, result, constant=variable not in ("bias", "both"))
    return Layer(x, weights, bias, result)


def weights_for(
    case: Sketch,
    name: str,
    shape: Shape,
    patterns: tuple[str, ...] = (),
    *,
    types: tuple[str, ...] = (),
    constant: bool = True,
    op: str | None = None,
) -> Operand:
    """Weights that keep the result about as large as the input, and suit its type unless told."""
    reach = math.sqrt(3 / max(math.prod(shape[1:]), 1))
    values = Values(-reach, reach, patterns=())
    if types:
        type_name = case.pick(f"{name} type", types)
    elif case.is_quantized:
        suitable = (*_WEIGHT_TYPES[case.type_name], case.type_name)
        type_name = case.other_type(f"{name} type", suitable, op)
    else:
        return case.tensor(name, shape, values, patterns=patterns, constant=constant)
    quantization = case.quantization(name, values, type_name, ("centred", *STYLES[:2]))
    assert quantization is not None
    if case.flag(f"{name} per channel"):
        quantization = _per_channel(case, quantization, shape[0], type_name)
    return case.tensor(
        name,
        shape,
        values,
        type_name=type_name,
        quantization=quantization,
        patterns=patterns,
        constant=constant,
    )


def bias_for(
    case: Sketch,
    name: str,
    x: Operand,
    weights: Operand,
    result: Quantization | None,
    *,
    constant: bool = True,
) -> Operand | None:
    if not case.pick(f"has {name}", (False, True, True)):
        return None
    shape = weights.shape[:1]
    if x.quantization is None or weights.quantization is None or result is None:
        return case.tensor(name, shape, Values(-1, 1, patterns=()), constant=constant)
    scales = x.quantization.scale * weights.quantization.scales
    least, most = stored_range(case.dtype)
    reach = min(math.ceil((most - least) / 6 * result.scale / scales.max()), 1 << 30)
    type_name = "int32" if case.dtype.itemsize == 1 else case.pick("bias type", ("int64", "int32"))
    values = Values(patterns=(), whole=(-reach, reach))
    array = case.array(name, shape, values, type_name)
    # Files give the bias its scales, and other readers leave them implied.
    quantization = Quantization(scales, 0, 0) if case.flag(f"{name} has scales") else None
    return case.given(name, array, quantization, constant=constant)


def _per_channel(case: Sketch, whole: Quantization, count: int, type_name: str) -> Quantization:
    scales = [float(f"{whole.scale * share:.3g}") for share in case.random.uniform(0.3, 1, count)]
    zero_points = np.full(count, whole.zero_point)
    if whole.zero_point != (sum(stored_range(storage(type_name))) + 1) // 2:
        zero_points += case.random.integers(-5, 6, count)
    return Quantization(
        repeating(np.array(scales), case.period), repeating(zero_points, case.period), 0
    )
