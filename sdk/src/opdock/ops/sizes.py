"""Where open sizes become values, and values become sizes."""

from dataclasses import field

from opdock.ir import Array, DType, Operand, Operator, Shape
from opdock.ir.sizes import Symbol
from opdock.ops.checks import require
from opdock.records import dataclass


@dataclass(frozen=True)
class Sizes(Operator):
    """A small tensor whose `values`, in C order, were computed from the shapes of others."""

    values: tuple[int, ...]
    shape: Shape
    dtype: DType

    def infer(self) -> Operand:
        y = Operand("", self.shape, self.dtype)
        require(y.type_name in ("bool", "int32", "int64"), "{} cannot hold sizes", y)
        require(y.size == len(self.values), "{} cannot hold {} size(s)", y, len(self.values))
        return y


@dataclass(frozen=True)
class Range(Operator):
    """The vector 0, 1, 2 and so on, with `count` elements."""

    count: int
    dtype: DType

    def infer(self) -> Operand:
        y = Operand("", (self.count,), self.dtype)
        require(y.type_name in ("int32", "int64"), "cannot count in {}", y)
        return y


class Reading(Operator):
    """The core looks at the input's values. No backend meets this."""

    decides = True

    def infer(self, x: Operand) -> tuple[()]:
        return ()


@dataclass(frozen=True)
class ReadSizes(Reading):
    """Each integer of the input becomes the value of a symbol."""

    defines: tuple[Symbol, ...]


@dataclass(frozen=True, eq=False)
class Expect(Reading):
    """A guard on values: the rest of the graph is right only for these."""

    values: Array = field(repr=False)

    def admits(self, actual: Array) -> bool:
        """Bytes are compared, so that NaN is equal to itself and -0.0 is not 0.0."""
        return actual.shape == self.values.shape and actual.tobytes() == self.values.tobytes()
