"""An ONNX graph as plain values."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import field, replace
from typing import Any, TypeAlias

from opdock.formats.source import Lowering
from opdock.ir import Operand, TensorSpec, node_label
from opdock.records import cached_property, dataclass

Definition: TypeAlias = Callable[[Sequence[Operand | None]], "Body"]
"""From a call's inputs to the function body by which ONNX defines it for them."""


@dataclass(frozen=True, eq=False)
class Call:
    """One node. An input or output that is left out is `None`."""

    name: str
    op: str
    inputs: tuple[str | None, ...]
    outputs: tuple[str | None, ...]
    attributes: Mapping[str, Any] = field(default_factory=dict)
    domain: str = ""
    opset: int = 0
    index: int | None = None
    definition: Definition | None = None
    lowering: Lowering | None = None
    """Given by a pass, for a call that the file does not have in this form."""

    @property
    def full_op(self) -> str:
        return f"{self.domain}.{self.op}" if self.domain else self.op

    @property
    def bodies(self) -> list["Body"]:
        return [value for value in self.attributes.values() if isinstance(value, Body)]

    @property
    def reads(self) -> list[str]:
        """Its inputs, and what its subgraphs take from outside."""
        names = [*filter(None, self.inputs)]
        for body in self.bodies:
            names += body.captured
        return names

    def with_bodies(self, change: Callable[["Body"], "Body"]) -> "Call":
        attributes = {
            name: change(value) if isinstance(value, Body) else value
            for name, value in self.attributes.items()
        }
        return replace(self, attributes=attributes)

    def private(self, role: str) -> str:
        """A name for a tensor that only this call's translation uses."""
        return f"{next(filter(None, self.outputs), self.name)}/{self.op}/{role}"

    def helper(
        self, lowering: Lowering, inputs: Sequence[str | None], outputs: Sequence[str | None]
    ) -> "Call":
        """A call that does this one's work, or some of it, under its name."""
        return Call(
            self.name,
            self.op,
            tuple(inputs),
            tuple(outputs),
            domain=self.domain,
            index=self.index,
            lowering=lowering,
        )

    def __str__(self) -> str:
        return node_label(self.index, self.name, self.op)


@dataclass(frozen=True, eq=False)
class Body:
    """A graph, a subgraph or a function."""

    inputs: tuple[str, ...]
    calls: tuple[Call, ...]
    outputs: tuple[str, ...]
    constants: Mapping[str, Operand] = field(default_factory=dict)
    declared: Mapping[str, TensorSpec] = field(default_factory=dict)
    """What the file says of its tensors."""

    @cached_property
    def producers(self) -> dict[str | None, Call]:
        return {name: call for call in self.calls for name in call.outputs if name}

    @cached_property
    def captured(self) -> tuple[str, ...]:
        """The tensors that it reads and does not define."""
        defined = {*self.inputs, *self.constants, *self.producers}
        read = [*(name for call in self.calls for name in call.reads), *self.outputs]
        return tuple(name for name in dict.fromkeys(read) if name not in defined)
