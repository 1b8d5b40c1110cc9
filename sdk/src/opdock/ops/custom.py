"""Operators that the core does not define."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import field
from typing import Any, TypeAlias

from opdock.ir import Operand, Operator
from opdock.records import dataclass

ShapeRule: TypeAlias = Callable[[Sequence[Any], Mapping[str, Any]], Operand | Sequence[Operand]]
"""From a custom operator's inputs and options to its outputs: `inputs[0].result(shape)`."""


@dataclass(frozen=True)
class Custom(Operator):
    """A plugin's operator, or one that nothing here knows. It sees the model's own axis order."""

    is_repeatable = False

    custom_name: str
    options: Mapping[str, Any] = field(compare=False)
    """The file's options, if they are a map."""
    raw_options: bytes
    shape_rule: ShapeRule = field(compare=False, repr=False)
    refusal: str = ""
    """Why the reader could not express this operator, if that is the cause."""

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.custom_name

    def infer(self, *inputs: Operand | None) -> Operand | Sequence[Operand]:
        return self.shape_rule(inputs, self.options)
