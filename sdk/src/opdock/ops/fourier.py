"""Fourier transforms."""

import numpy as np

from opdock.ir import Operand, Operator, Shape
from opdock.ops.checks import require
from opdock.records import dataclass


@dataclass(frozen=True)
class Fft(Operator):
    """`numpy.fft.fft` or `ifft` along the last axis, first cropped or padded to `length`."""

    length: int
    inverse: bool = False

    def infer(self, x: Operand) -> Operand:
        require(x.dtype.kind == "c" and x.rank, "the input must be a complex array, not {}", x)
        require(self.length > 0, "the length must be positive, not {}", self.length)
        return x.result((*x.shape[:-1], self.length))


@dataclass(frozen=True)
class Rfft(Operator):
    """`numpy.fft.rfftn` over the last axes, each first cropped or padded to its length."""

    auxiliary_outputs = (0,)

    lengths: Shape

    def infer(self, x: Operand) -> Operand:
        require(x.type_name in ("float32", "float64"), "the input must be floats, not {}", x)
        fits = 0 < len(self.lengths) <= x.rank and min(self.lengths) > 0
        require(fits, "the lengths {} do not fit {}", list(self.lengths), x)
        shape = (*x.shape[: -len(self.lengths)], *self.lengths[:-1], self.lengths[-1] // 2 + 1)
        return x.result(shape, np.result_type(x.dtype, np.complex64))
