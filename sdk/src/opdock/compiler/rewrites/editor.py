"""What a rewrite is, and what it is given to look at a graph and to write new nodes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from opdock.formats.builder import Builder
from opdock.formats.tensor_values import size_tensor
from opdock.ir import Array, DType, Node, Operand, Operator, Uses
from opdock.ops.activation import NO_ACTIVATION
from opdock.records import changed, dataclass

Replacement: TypeAlias = Operand | Sequence[Operand] | None
"""What takes the place of a node's outputs, or `None` to leave the node as it is."""

Veto: TypeAlias = Callable[[Sequence[Node[Any]], Sequence[Node[Any]]], bool]
"""From the nodes that an edit would remove, and those it would add, to whether it is barred."""


class Editor:
    """A graph as a rewrite sees it. New nodes count only if the rewrite's result needs them."""

    def __init__(self, builder: Builder, uses: Uses) -> None:
        self._builder = builder
        self.uses = uses
        self.layout = builder.setup.layout
        self.add = builder.add
        self.constant = builder.constant
        self.derive = builder.derive
        self.reshape = builder.reshape
        self.transpose = builder.transpose

    def size_tensor(self, sizes: Array, dtype: DType) -> Operand:
        """A tensor of integers that may be open."""
        return size_tensor(self._builder, sizes, dtype)

    def producer(self, x: Operand, *kinds: type[Operator]) -> Node[Any] | None:
        """The node that gives `x`, if it is of one of these kinds and has no fused activation."""
        node = self.uses.writer(x)
        return node if node and isinstance(node.attrs, kinds) and not clamps(node) else None

    def private_producer(self, x: Operand, *kinds: type[Operator]) -> Node[Any] | None:
        """The same, if `x` is read only once, so that the node goes when its reader does."""
        return self.producer(x, *kinds) if self.uses.private_writer(x) else None

    def copy(
        self, node: Node[Any], *inputs: Operand | None, attrs: Operator | None = None
    ) -> Operand:
        """Add `node` again, on other inputs and perhaps with other attributes.

        The copy has the node's name and index, so placement rules find it as they found the node.
        """
        return self.copy_multiple(node, *inputs, attrs=attrs)[0]

    def copy_multiple(
        self, node: Node[Any], *inputs: Operand | None, attrs: Operator | None = None
    ) -> tuple[Operand, ...]:
        """The same, for a node with any number of outputs."""
        attrs = attrs or node.attrs
        quantizations = [] if attrs.moves_data else [y.quantization for y in node.outputs]
        outputs = self._builder.add_multiple(attrs, *inputs, quantizations=quantizations)
        if outputs[0].data is None:
            added = self._builder.nodes
            added[-1] = changed(added[-1], name=node.name, index=node.index, origin=node.origin)
        return outputs

    def retagged(self, constant: Operand, **fields: Any) -> Operand:
        """A constant with the same data under another description."""
        return self._builder.operand(changed(constant, **fields))


@dataclass(frozen=True, eq=False)
class Rewrite:
    kinds: tuple[type[Operator], ...]
    """The operators whose nodes it is shown."""
    apply: Callable[[Editor, Node[Any]], Replacement]


def rewriting(
    *kinds: type[Operator],
) -> Callable[[Callable[[Editor, Node[Any]], Replacement]], Rewrite]:
    """Make a rewrite of a function that looks at each node of these kinds."""
    return lambda apply: Rewrite(kinds, apply)


def clamps(node: Node[Any]) -> bool:
    """Whether the node has a fused activation."""
    return bool(getattr(node.attrs, "activation", NO_ACTIVATION) != NO_ACTIVATION)
