"""The tables of lowerings, and how a function gets into them."""

import inspect
from collections.abc import Callable, Sequence
from typing import TypeAlias, TypeVar

from opdock.formats.families import FamilyTable
from opdock.formats.tflite.flatbuffer import Table
from opdock.formats.tflite.parsed import Operation
from opdock.formats.tflite.schema import CIRCLE
from opdock.ir import Operand
from opdock.ops.checks import require
from opdock.records import dataclass

Lower: TypeAlias = Callable[..., Operand | Sequence[Operand]]
"""Takes the writer and the operator's inputs. One that may be `None` is optional."""

_Lower = TypeVar("_Lower", bound=Lower)


@dataclass(frozen=True, eq=False)
class Entry:
    lower: Lower
    least: int
    most: int | None
    options: str = ""
    """The schema's name for the operator's options."""
    state: tuple[int, ...] = ()
    """The inputs that the operator changes. `lower` gives their new values after the outputs."""
    takes_lists: bool = False
    """Whether its tensors may be of the type VARIANT."""

    def check_inputs(self, inputs: Sequence[int | None]) -> None:
        count = len(inputs)
        while count and inputs[count - 1] is None:
            count -= 1
        fits = self.least <= count and (self.most is None or count <= self.most)
        require(fits, "the operator cannot take {} input(s)", count)
        if None not in inputs:
            return
        annotations = self.lower.__annotations__
        names = self.lower.__code__.co_varnames[1 : 1 + self.least]
        required = [n for n, name in enumerate(names) if annotations.get(name, Operand) is Operand]
        for position in (*required, *self.mutates(len(inputs))):
            require(inputs[position] is not None, f"input {position} is required but absent")

    def mutates(self, count: int) -> list[int]:
        return [position for position in self.state if position < count] if self.state else []


# In the order of their import, with the most used first.
_FAMILIES = (
    "elementwise",
    "convolution",
    "shapes",
    "matrix",
    "image",
    "normalization",
    "reduction",
    "padding",
    "slicing",
    "audio",
    "detection",
    "filling",
    "indexing",
    "lists",
    "lstm",
    "mediapipe",
    "random",
    "recurrent",
    "search",
    "stablehlo",
    "tensorflow",
    "volume",
)

BUILTINS: FamilyTable[Entry] = FamilyTable(__package__, _FAMILIES)
CUSTOMS: FamilyTable[Entry] = FamilyTable(__package__, _FAMILIES)


def builtin(
    name: str, options: str = "", state: tuple[int, ...] = ()
) -> Callable[[_Lower], _Lower]:
    return _registering(BUILTINS, name, options, state, takes_lists=False)


def custom(name: str, *, takes_lists: bool = False) -> Callable[[_Lower], _Lower]:
    return _registering(CUSTOMS, name, "", (), takes_lists)


def options_of(operation: Operation, kind: str) -> Table:
    """The operator's options. Converters leave out a table that would hold only defaults."""
    if operation.options is not None and operation.options.kind == kind:
        return operation.options
    return CIRCLE.empty(kind)  # Circle has all of TFLite's options


def _registering(
    table: FamilyTable[Entry], name: str, options: str, state: tuple[int, ...], takes_lists: bool
) -> Callable[[_Lower], _Lower]:
    def register(lower: _Lower) -> _Lower:
        code = lower.__code__
        named = code.co_argcount - 1
        least = named - len(lower.__defaults__ or ())
        most = None if code.co_flags & inspect.CO_VARARGS else named
        table[name] = Entry(lower, least, most, options, state, takes_lists)
        return lower

    return register
