"""Nodes that have a backend."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import field
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, TypeAlias

from opdock.backend.claims import RewriteEntry
from opdock.backend.kernel import Kernel
from opdock.compiler.backends import ActiveBackend
from opdock.ir import HOST, Layout, Node, Operand, UniqueNames
from opdock.ir.sizes import Evaluation
from opdock.ops import Permute, Reshape
from opdock.records import changed, dataclass, numerous

if TYPE_CHECKING:
    from opdock.compiler.tasks import Task

Doubt: TypeAlias = tuple[ActiveBackend, Node[Any]]
"""A refusal that may not hold at another shape, with the node as the backend saw it."""

Declined: TypeAlias = Mapping[tuple[str, str], str]
"""By a backend's id and a node's name, why a node that the backend accepts cannot go there."""

NONE_DECLINED: Declined = MappingProxyType({})


@numerous
@dataclass(eq=False)
class Step:
    node: Node[Any]
    """As its backend sees it."""
    backend: ActiveBackend
    kernel: type[Kernel]
    refusals: Mapping[str, str] = field(default_factory=dict)
    """Why each backend that was preferred to this one did not take the node."""
    rule: str | None = None
    doubts: tuple[Doubt, ...] = ()
    rewrites: tuple[RewriteEntry, ...] = ()
    """Those that wrote the node."""
    task: Task | None = None
    """For a branch or a loop, which a backend can take only by making its kernel."""

    def at(self, evaluation: Evaluation) -> Step:
        node = self.node.at(evaluation)
        return self if node is self.node else changed(self, node=node)

    @property
    def input_memory(self) -> str:
        attrs = self.node.attrs
        return HOST if isinstance(attrs, Permute) and attrs.source_on_host else self.backend.memory

    @property
    def output_memory(self) -> str:
        attrs = self.node.attrs
        is_on_host = isinstance(attrs, Permute) and attrs.destination_on_host
        return HOST if is_on_host else self.backend.memory

    @property
    def is_inserted(self) -> bool:
        """Whether it only takes an operand to another memory or layout."""
        return not self.node.origin and isinstance(self.node.attrs, Permute | Reshape)

    @property
    def crosses_memory(self) -> bool:
        return self.input_memory != self.output_memory


@dataclass(frozen=True, eq=False)
class PlacedGraph:
    """Inputs and outputs are the caller's: in host memory and in the model's own order."""

    inputs: tuple[Operand, ...]
    steps: tuple[Step, ...]
    outputs: tuple[Operand, ...]
    layout: Layout

    @property
    def is_as_the_caller_has_it(self) -> bool:
        """Whether every step works in host memory and in the model's own order."""
        layouts = Layout.UNKNOWN, self.layout
        return all(x.backend.memory == HOST and x.node.layout in layouts for x in self.steps)

    def operand_names(self) -> UniqueNames:
        """For a pass that adds operands: the names that are taken."""
        written = (y for step in self.steps for y in step.node.outputs)
        return UniqueNames(operand.name for operand in (*self.inputs, *written))

    def rebuilt(self, steps: Iterable[Step], outputs: tuple[Operand, ...]) -> PlacedGraph:
        """A graph of those `steps` that `outputs` need."""
        names = {operand.name for operand in outputs}
        kept = []
        for step in reversed(list(steps)):
            if not names.isdisjoint([operand.name for operand in step.node.outputs]):
                kept.append(step)
                names.update([operand.name for operand in step.node.variable_inputs])
        return changed(self, steps=tuple(reversed(kept)), outputs=outputs)
