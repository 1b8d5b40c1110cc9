"""What the index of a compiled file holds.

This is stored data. A field that is left out has its default, so a record or an operator may gain a
field that has one. Any other change needs a new version, and a reader for the old one.
"""

from collections.abc import Mapping
from dataclasses import field
from typing import Any, Literal, TypeAlias

from opdock.ir import Array, DType, Quantization, TensorSpec
from opdock.records import dataclass

Entry: TypeAlias = int
"""A size, fixed or open, by its place among the file's `formulas`."""


@dataclass(frozen=True, eq=False)
class Constant:
    name: str
    data: Array
    quantization: Quantization | None = None


Reference: TypeAlias = int | Constant
"""A number counts a graph's inputs, and then the outputs of its nodes."""


@dataclass(frozen=True, eq=False)
class Port:
    """A tensor's type. A symbol that has no value yet gets it from the tensor."""

    shape: tuple[Entry, ...]
    dtype: DType
    quantization: Quantization | None = None


@dataclass(frozen=True, eq=False)
class Guard:
    size: Entry
    relation: Literal[">=", "==", "!="]
    number: int


@dataclass(frozen=True, eq=False)
class Node:
    op: str
    name: str
    origin: str | None = None
    """`None` stands for the name."""
    position: int | None = None
    attrs: Any = None
    """The operator's fields, which are decoded once its symbols have values."""
    inputs: tuple[Reference | None, ...] = ()
    quantizations: tuple[Quantization | None, ...] = ()
    results: tuple[Port, ...] = ()
    """Where they do not follow from the inputs: for control flow and custom operators."""
    subgraphs: "tuple[Graph, ...]" = ()
    guards: tuple[Guard, ...] = ()
    """Those on the symbols that this node defines."""


@dataclass(frozen=True, eq=False)
class Graph:
    inputs: tuple[Port, ...]
    guards: tuple[Guard, ...]
    nodes: tuple[Node, ...]
    outputs: tuple[Reference, ...]


@dataclass(frozen=True, eq=False)
class WhileAttrs:
    carried: int
    turn: Entry
    most_turns: Entry | None
    is_counted: bool
    """If not, the loop also ends when its first carried value is false."""


@dataclass(frozen=True, eq=False)
class ReadSizesAttrs:
    defines: tuple[Entry, ...]


@dataclass(frozen=True, eq=False)
class CustomAttrs:
    name: str
    options: Any
    raw_options: bytes
    refusal: str = ""


@dataclass(frozen=True, eq=False)
class FileOperator:
    """An operator of the model's own file, which placement rules may name."""

    op: str
    name: str
    position: int | None = None


@dataclass(frozen=True, eq=False)
class Signature:
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    variants: Any
    """Each is a `Graph`, and the first whose guards hold is the model."""
    operators: Any
    """A `FileOperator` for each. These two lists, like the metadata, are decoded when wanted."""
    state: tuple[str, ...] = ()
    example_shapes: tuple[tuple[int, ...], ...] | None = None
    size_names: Mapping[tuple[int, int], str] = field(default_factory=dict)
    metadata: Any = None
    edges: Any = None
    guessed_shapes: tuple[tuple[int, ...], ...] | None = None


@dataclass(frozen=True, eq=False)
class Package:
    """An nnpackage's own settings. Each list of backends is in order of preference."""

    backends: tuple[str, ...]
    threads: int | None
    op_rules: Mapping[str, tuple[str, ...]]
    node_rules: Mapping[str, tuple[str, ...]]


@dataclass(frozen=True, eq=False)
class Model:
    format: str
    fingerprint: str
    """These two are those of the model's own file."""
    layout: Literal["NHWC", "NCHW"]
    symbols: tuple[str, ...]
    formulas: tuple[tuple[str, int, int], ...]
    signatures: tuple[Signature, ...]
    """The first is the main one."""
    signature_names: Mapping[str, int] = field(default_factory=dict)
    initial_state: Signature | None = None
    foreign_ops: Mapping[str, str] = field(default_factory=dict)
    package: Package | None = None
    blobs: Mapping[str, Array] = field(default_factory=dict)
