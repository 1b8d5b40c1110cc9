"""Writing a branch or a loop's body as a graph of its own."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import partial

import numpy as np

from opdock import ops
from opdock.formats.builder import Builder
from opdock.formats.tensor_values import known_sizes, size_tensor, value_of
from opdock.formats.writer import Writer
from opdock.ir import Array, Graph, Operand
from opdock.ir.sizes import Guard, Size, current_recording, symbols_in
from opdock.ops.checks import require

_NO_ITEMS = np.broadcast_to(np.float32(0), ())


class Subgraph:
    """A nested builder, and the operands that have entered it from the outer one."""

    def __init__(self, outer: Builder, *, has_example: bool) -> None:
        self._sources: dict[str, Operand | Array] = {}
        self.builder = outer.nested(
            partial(_example, outer, self._sources) if has_example else None
        )
        self.inputs: dict[int, Operand] = {}
        """By position among the arguments of the node."""
        self._outer = outer

    def captured(self, position: int, x: Operand) -> Operand:
        """`x` inside the subgraph, where what is known of it stays known."""
        if x.data is not None:
            return self.builder.operand(x)
        if (sizes := known_sizes(self._outer, x)) is not None:
            return size_tensor(self.builder, sizes, x.dtype)
        if (size := repeated_size(self._outer, x)) is not None:
            return Writer(self.builder).full_view(x.shape, size, x.dtype)
        return self.input(position, x.result().renamed(x.name), x)

    def input(self, position: int, like: Operand, example: Operand | Array) -> Operand:
        x = self.inputs[position] = self.builder.operand(like)
        self._sources[x.name] = example
        return x


def _example(outer: Builder, sources: Mapping[str, Operand | Array], x: Operand) -> Array:
    source = sources[x.name]
    return outer.example.values([source])[0] if isinstance(source, Operand) else source


def repeated_size(builder: Builder, x: Operand) -> int | None:
    """The one integer that fills a vector of open length, if that is how it was made.

    PyTorch's `repeat_interleave` splits by such a vector, and loops over the parts.
    """
    writer = builder.writer(x) if x.rank == 1 and x.type_name == "int64" else None
    fill = writer.inputs[0].data if writer and isinstance(writer.attrs, ops.Tile) else None
    return int(fill.item()) if fill is not None and fill.size == 1 else None


def positions_read(graph: Graph, inputs: Mapping[int, Operand]) -> set[int]:
    read = {x.name for node in graph.nodes for x in node.variable_inputs}
    read |= {y.name for y in graph.outputs}
    return {position for position, x in inputs.items() if x.name in read}


def is_known_outside(size: int) -> bool:
    """Whether a size means something in the graph that is being written."""
    return not isinstance(size, Size) or symbols_in(size) <= current_recording().examples.keys()


def hand_out(guards: Iterable[Guard]) -> list[Guard]:
    """Record a subgraph's guards on outer sizes, and give those on its own."""
    outer, own = current_recording(), []
    for guard in guards:
        if guard.expression.symbols <= outer.examples.keys():
            outer.record(guard)
        else:
            own.append(guard)
    return own


def as_condition(builder: Builder, results: Sequence[Operand]) -> Operand:
    """A single bool."""
    require(len(results) == 1 and results[0].size == 1, "a condition must be a single value")
    g = Writer(builder)
    with builder.unnumbered():
        return g.reshape(g.cast(results[0], np.bool_), ())


def holds(builder: Builder, condition: Operand) -> bool:
    """Decide a condition now, under a guard."""
    sizes = known_sizes(builder, condition)
    return bool(value_of(builder, condition).item() if sizes is None else sizes.item())


def empty_list(builder: Builder) -> Operand:
    """Stands for a list's tensor until an item has told its type and shape. It is a scalar."""
    return builder.operand(Operand("empty", (), _NO_ITEMS.dtype, data=_NO_ITEMS))


def is_empty_list(x: Operand) -> bool:
    return x.data is _NO_ITEMS


def without_items(builder: Builder, items: Operand) -> Operand:
    """An empty tensor to which `items` can be joined along the first axis."""
    empty = Writer(builder).full_view((0, *items.shape[1:]), 0, items.dtype)
    return Writer(builder).relabelled(empty, items.quantization)
