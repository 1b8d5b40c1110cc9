"""Tensors: as a plan holds them, and as a model declares them."""

from collections.abc import Sequence
from dataclasses import field
from typing import TypeVar

import numpy as np

from opdock.ir.dtypes import DTYPES, Array, DType, Shape
from opdock.ir.layout import Axes, permuted
from opdock.ir.quantization import Quantization
from opdock.ir.sizes import Evaluation, Size
from opdock.ir.sizes.size import product
from opdock.records import changed, dataclass, numerous

_Result = TypeVar("_Result", bound="Operand | None")


@numerous
@dataclass(frozen=True, eq=False)
class Operand:
    """A tensor of known rank, whose sizes may be open. Its name identifies it within a graph."""

    name: str
    shape: Shape
    dtype: DType
    quantization: Quantization | None = None
    data: Array | None = field(default=None, repr=False)
    """The values of a constant, which nothing may write to."""

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return product(self.shape)

    @property
    def nbytes(self) -> int:
        return product((*self.shape, self.dtype.itemsize))

    @property
    def type_name(self) -> str:
        """The name that a kernel's `dtypes` uses: `float32`, `int8`, `qint8`."""
        name = DTYPES.get(self.dtype) or str(self.dtype)
        return name if self.quantization is None else f"q{name}"

    @property
    def is_open(self) -> bool:
        return Size in map(type, self.shape)

    def at(self, evaluation: Evaluation) -> "Operand":
        """This operand with plain integers for its open sizes."""
        made: Operand | None = evaluation.made.get(self)
        if made is None:
            if not self.is_open:
                return self
            shape = tuple(map(evaluation.size, self.shape))
            made = evaluation.made[self] = Operand(self.name, shape, self.dtype, self.quantization)
        return made

    def renamed(self, name: str) -> "Operand":
        return self if name == self.name else changed(self, name=name)

    def result(self, shape: Shape | None = None, dtype: object = None) -> "Operand":
        """An unnamed result like this operand. Another `dtype` drops the quantization."""
        shape = self.shape if shape is None else tuple(shape)
        if dtype is None:
            return Operand("", shape, self.dtype, self.quantization)
        return Operand("", shape, np.dtype(dtype))  # type: ignore[call-overload]

    def transposed(self, axes: Axes) -> "Operand":
        """This operand with its axes reordered; a constant's data becomes a view."""
        quantization = self.quantization
        if quantization is not None and quantization.axis is not None:
            quantization = quantization.along(axes.index(quantization.axis))
        data = None if self.data is None else self.data.transpose(axes)
        return Operand(self.name, permuted(self.shape, axes), self.dtype, quantization, data)

    def __str__(self) -> str:
        return f"{self.type_name}{list(self.shape)}"


def as_list(results: Operand | Sequence[_Result]) -> list[Operand | _Result]:
    """The outputs from an `infer` or a lowering, which may give a single one bare."""
    return [results] if isinstance(results, Operand) else list(results)


@dataclass(frozen=True)
class TensorSpec:
    """An input or output of a model. An open size is `None`, and so is a shape of open rank."""

    name: str
    shape: tuple[int | None, ...] | None
    dtype: DType
    quantization: Quantization | None = None

    def __str__(self) -> str:
        if self.shape is None:
            return f"{self.dtype}[...]"
        sizes = ", ".join("?" if size is None else str(size) for size in self.shape)
        return f"{self.dtype}[{sizes}]"
