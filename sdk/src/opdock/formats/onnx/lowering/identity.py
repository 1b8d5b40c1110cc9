"""Operators that have nothing to compute at inference."""

import numpy as np

from opdock.errors import UnsupportedError
from opdock.formats.onnx.lowering.table import lowers
from opdock.formats.onnx.lowering.writer import OnnxWriter
from opdock.formats.writer import Writer
from opdock.ir import Operand


@lowers("Identity", "OptionalGetElement")
def identity(g: Writer, x: Operand) -> Operand:
    return x


@lowers("OptionalHasElement")
def has_element(g: Writer, x: Operand | None = None) -> Operand:
    return g.constant(x is not None)


@lowers("Dropout")
def dropout(
    g: OnnxWriter,
    x: Operand,
    ratio: Operand | None = None,
    training_mode: Operand | None = None,
    *,
    seed: int = 0,
    is_test: int = 1,
) -> list[Operand]:
    if training_mode and g.number(training_mode) and (ratio is None or g.number(ratio)):
        raise UnsupportedError("training_mode is not supported; export the model for inference")
    if not any(g.wanted[1:]):
        return [x]
    return [x, g.full(x.shape, 1, x.dtype if g.opset < 10 else np.bool_)]
