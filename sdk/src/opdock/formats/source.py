"""A model as a reader hands it over: wired up, but not yet tied to input shapes.

Each operator of the file carries a function that writes it in the IR once its inputs' shapes
are known, as numbers or as open sizes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import field
from typing import TYPE_CHECKING, Any, TypeAlias

from opdock.errors import InputError, unknown_name
from opdock.formats.builder import Builder
from opdock.ir import Layout, Operand, Quantization, Shape, TensorSpec, node_label
from opdock.mapped import release_contents
from opdock.records import cached_property, dataclass, numerous

if TYPE_CHECKING:
    from opdock.formats.edges import Edges
    from opdock.formats.metadata import Metadata

_FINGERPRINT_DIGITS = 16

Lowering: TypeAlias = Callable[[Builder, Sequence[Any]], Operand | Sequence[Operand | None]]
"""From the operands of a source node's inputs (`None` where absent) to those of its outputs.

It runs again where a guard fails, so it has no side effects, and it changes large constants only
through the builder, which remembers the results.
"""

GraphLowering: TypeAlias = Callable[[Builder, Sequence[Operand]], Mapping[str, Operand]]
"""Writes a whole graph in place of its nodes, and gives the tensors that it has, by name."""

Obstacle: TypeAlias = Callable[[str], str | None]
"""From a backend's id to why a package cannot have that backend here, or `None` if it can."""


def no_metadata() -> Metadata:
    from opdock.formats.metadata import Metadata

    return Metadata()


class ControlLowering:
    """The lowering of a branch or a loop, which has graphs of its own."""

    @property
    def subgraphs(self) -> tuple[SourceGraph, ...]:
        raise NotImplementedError


@numerous
@dataclass(eq=False)
class SourceNode:
    name: str
    op: str
    """The format's name for the operator."""
    inputs: tuple[str | None, ...]
    outputs: tuple[str | None, ...]
    lowering: Lowering
    index: int | None = None
    """The position in the file, for a node of the main graph."""

    @property
    def subgraphs(self) -> tuple[SourceGraph, ...]:
        return self.lowering.subgraphs if isinstance(self.lowering, ControlLowering) else ()

    def __str__(self) -> str:
        return node_label(self.index, self.name, self.op)


@dataclass(frozen=True, eq=False)
class SourceGraph:
    """Nodes in running order, connected by tensor names. It sees no tensor of another graph."""

    inputs: tuple[str, ...]
    nodes: Sequence[SourceNode]
    outputs: tuple[str, ...]
    constants: Mapping[str, Operand] = field(default_factory=dict)
    quantization: Mapping[str, Quantization] = field(default_factory=dict)
    """For the graph's inputs and for the outputs of its branches and loops."""
    lowering: GraphLowering | None = None
    likely_lowering: GraphLowering | None = None
    """A quicker way to the same graph, which raises a `ModelError` where it does not fit."""

    @classmethod
    def written_by(
        cls, write: Callable[[Builder, Sequence[Operand]], list[Operand]], takes: int, gives: int
    ) -> SourceGraph:
        inputs, outputs = (
            tuple(map(str, range(takes))),
            tuple(map(str, range(takes, takes + gives))),
        )

        def lowering(builder: Builder, given: Sequence[Operand]) -> dict[str, Operand]:
            return dict(zip(outputs, write(builder, given), strict=True))

        return cls(inputs, (), outputs, lowering=lowering)

    @cached_property
    def needed_nodes(self) -> Sequence[tuple[SourceNode, list[str]]]:
        """The nodes that some output depends on, each with the tensors that it reads last."""
        needed: set[str | None] = set(self.outputs)
        kept = []
        for node in reversed(self.nodes):
            if not needed.isdisjoint(node.outputs):
                last_reads = []
                for name in node.inputs:
                    if name is not None and name not in needed:
                        needed.add(name)
                        last_reads.append(name)
                kept.append((node, last_reads))
        return kept[::-1]


@dataclass(frozen=True, eq=False)
class Signature:
    """One way to call a model. The specs' names are the caller's, and need not be the graph's."""

    graph: SourceGraph
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    state: tuple[str, ...] = ()
    """All the model's variables. The graph takes them after its inputs, and gives them back after
    its outputs."""
    example_shapes: tuple[Shape, ...] | None = None
    """Input shapes to try first, where sizes are open and the file offers some."""
    read_metadata: Callable[[], Metadata] = no_metadata
    """Only commands use the metadata, so it is not read at load."""
    size_names: Mapping[tuple[int, int], str] = field(default_factory=dict)
    """What the file calls open sizes, by input and axis. Those with one name are meant to agree."""
    edges: Edges | None = None
    """Where the caller has strings or maps for the numbers that the specs describe."""
    guessed_shapes: tuple[Shape, ...] | None = None
    """Input shapes that were found to fit. Nobody has asked for them, so no load plans for them."""

    @property
    def caller_inputs(self) -> tuple[TensorSpec, ...]:
        return tuple(map(self.edges.as_input, self.inputs)) if self.edges else self.inputs

    @property
    def caller_outputs(self) -> tuple[TensorSpec, ...]:
        return tuple(map(self.edges.as_output, self.outputs)) if self.edges else self.outputs


@dataclass(frozen=True, eq=False)
class SourceModel:
    format: str
    layout: Layout
    main: Signature
    signatures: Mapping[str, Signature] = field(default_factory=dict)
    initial_state: Signature | None = None
    """Takes nothing, and gives each variable's first value, in the order of every `state`."""
    foreign_ops: Mapping[str, str] = field(default_factory=dict)
    """Operators that lower to `Custom` nodes, each with what to say if no backend has it."""
    keeps_nodes: bool = False
    """Whether backends get the nodes as they were written, as a test of a backend wants."""
    package_settings: Callable[[Obstacle], Mapping[str, Any]] | None = None
    """Gives those of a package's own settings that apply here."""
    contents: tuple[bytes, ...] = field(default=(), repr=False)
    """The model's file, and then those that hold its weights."""
    known_fingerprint: str | None = None
    """A compiled file has that of the model that it was made from."""
    blobs: Mapping[str, memoryview] = field(default_factory=dict, repr=False)
    """What backends have compiled for it, by key."""

    def fingerprint(self) -> str:
        """A digest of the contents, which ties a tuned placement to its model."""
        if self.known_fingerprint is not None:
            return self.known_fingerprint
        import hashlib  # loads OpenSSL, which costs megabytes

        digest = hashlib.sha256()
        for content in self.contents:
            digest.update(content)
        release_contents(self.contents)
        return digest.hexdigest()[:_FINGERPRINT_DIGITS]

    def signature(self, name: str | None) -> Signature:
        """The one with that name, or the main one for `None`."""
        if name is None:
            return self.main
        if name not in self.signatures:
            raise InputError(unknown_name("signature", name, self.signatures))
        return self.signatures[name]

    def graphs(self) -> Iterator[SourceGraph]:
        """Every graph once, nested ones included."""
        signatures = [self.initial_state, *self.signatures.values(), self.main]
        pending = [signature.graph for signature in signatures if signature is not None]
        seen = set()
        while pending:
            graph = pending.pop()
            if graph not in seen:
                seen.add(graph)
                yield graph
                pending += [subgraph for node in graph.nodes for subgraph in node.subgraphs]
