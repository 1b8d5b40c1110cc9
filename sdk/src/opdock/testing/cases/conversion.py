"""Changes of element type."""

from collections.abc import Sequence

import numpy as np

from opdock import ops
from opdock.ir import Operand, Quantization, Shape
from opdock.testing.cases.catalog import cases_of
from opdock.testing.cases.sketch import Sketch
from opdock.testing.cases.values import (
    COMPLEX,
    FLOATS,
    INTEGERS,
    ORDERED,
    QUANTIZED,
    REALS,
    Values,
    storage,
    stored_range,
)

_PLAIN = (*FLOATS, *INTEGERS, "bool", *COMPLEX)


def maybe_per_channel(case: Sketch, name: str, shape: Shape, type_name: str) -> Quantization | None:
    """A quantization for `shape`, in some cases with parameters of its own along one axis."""
    whole = case.quantization(name, type_name=type_name)
    if whole is None or not shape or not case.flag(f"{name} per channel", one_in=3):
        return whole
    axis = case.axis(len(shape), f"{name} channel axis")
    count = max(shape[axis], 1)
    scales = (whole.scale * case.random.uniform(0.4, 1.5, count)).astype(np.float16)
    zero_points = whole.zero_point + case.random.integers(-9, 10, count)
    return Quantization(scales + 1e-7, zero_points.clip(*stored_range(storage(type_name))), axis)


@cases_of("Cast", types=_PLAIN, count=32)
def cast(case: Sketch) -> Sequence[Operand]:
    target = np.dtype(case.other_type("target", _PLAIN))
    values = Values(-300, 300, ("ties", "bounds", "extreme", "nan"), whole=(-100, 100))
    return case.add(ops.Cast(target), case.tensor("x", case.shape(), values))


@cases_of("Quantize", types=REALS, count=32)
def quantize(case: Sketch) -> Sequence[Operand]:
    shape, target = case.shape(), case.other_type("target", QUANTIZED)
    quantization = maybe_per_channel(case, "result", shape, target)
    assert quantization is not None
    return case.add(ops.Quantize(storage(target), quantization), case.tensor("x", shape, ORDERED))


@cases_of("Dequantize", types=(*QUANTIZED, "qint32", "float16"))
def dequantize(case: Sketch) -> Sequence[Operand]:
    shape = case.shape()
    quantization = maybe_per_channel(case, "x", shape, case.type_name)
    return case.add(ops.Dequantize(), case.tensor("x", shape, quantization=quantization))


@cases_of("Bitcast", types=(*FLOATS, *INTEGERS, *QUANTIZED))
def bitcast(case: Sketch) -> Sequence[Operand]:
    type_name = case.other_type("target", (*INTEGERS, *FLOATS, *QUANTIZED))
    target, quantization = storage(type_name), case.quantization("result", type_name=type_name)
    shape = case.shape(ranks=(0, 1, 2, 3, 4))
    if target.itemsize > case.dtype.itemsize:
        shape = (*shape, target.itemsize // case.dtype.itemsize)
    return case.add(ops.Bitcast(target, quantization), case.tensor("x", shape))
