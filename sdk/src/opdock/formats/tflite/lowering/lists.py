"""TensorFlow's lists, in which Keras's recurrent layers collect their results.

A list is a tensor with a row for each item, so its items must have one shape. A new list seldom
says what that will be, since the batch is open. Until something is stored in it, it is *blank*: a
tensor of false, with whichever axes are known. A loop gives its blank lists their shapes before
the first turn, so that they keep them throughout, and a backend can store each item in place.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np

from opdock import ops
from opdock.errors import ModelError
from opdock.formats.builder import Builder, ValueNotKnownError
from opdock.formats.loop import Loop
from opdock.formats.lower import lower_graph
from opdock.formats.subgraph import Subgraph, is_known_outside
from opdock.formats.tflite.lowering.table import Lower, custom
from opdock.formats.tflite.lowering.writer import TfliteWriter
from opdock.formats.writer import Writer
from opdock.ir import Operand
from opdock.ir.sizes import current_recording, greatest, least, recording, same, span
from opdock.ops.checks import require
from opdock.records import dataclass

_Lower = TypeVar("_Lower", bound=Lower)

_TAKE = ops.Gather(from_end=False)
_STORE = ops.ScatterNd(from_end=False)

# The only attribute that matters, as it stands in the serialized NodeDef when it is true.
_MAY_GROW = b"\x1dresize_if_index_out_of_bounds\x12\x02\x28\x01"


def _on_lists(*names: str) -> Callable[[_Lower], _Lower]:
    """The converter writes them as Flex operators, or on request as custom ones."""

    def register(lower: _Lower) -> _Lower:
        for name in names:
            custom(f"Flex{name}", takes_lists=True)(lower)
            custom(name, takes_lists=True)(lower)
        return lower

    return register


def _length(items: Operand) -> int:
    require(items.rank, f"{items} is not a list")
    return items.shape[0]


def _stated_shape(g: Writer, element_shape: Operand) -> list[int] | None:
    """It has -1 for a size that is not known, and is itself -1 if the rank is not."""
    sizes = g.integers(element_shape)
    return sizes if element_shape.rank and all(size >= 0 for size in sizes) else None


def _is_blank(items: Operand, dtype: Any, rank: int) -> bool:
    """For items of this type and rank. A blank list of bools is also what it seems to be."""
    return items.dtype == np.bool_ and (dtype != np.bool_ or items.rank == 1 != rank + 1)


def _holding(g: Writer, items: Operand, rows: Operand) -> Operand:
    """The list, ready to take `rows` as items."""
    shape = (_length(items), *rows.shape[1:])
    if _is_blank(items, rows.dtype, rows.rank - 1):
        return g.full_view(shape, 0, rows.dtype)
    are_alike = (items.dtype, items.shape) == (rows.dtype, shape)
    require(are_alike, f"a list's items must be alike, unlike the rows of {items} and {rows}")
    return items


def _readable(g: TfliteWriter, items: Operand, element_shape: Operand) -> Operand:
    """An item that was never stored is zeros."""
    count, dtype = _length(items), g.output.dtype
    if not _is_blank(items, dtype, element_shape.size if element_shape.rank else 0):
        return items
    shape = items.shape[1:] or _stated_shape(g, element_shape)
    require(shape is not None, "it reads a list that is still empty, and of no known shape")
    return g.full_view((count, *(shape or ())), 0, dtype)


def _resized(g: Writer, items: Operand, count: int) -> Operand:
    kept = g.slice(items, {0: span(0, least(_length(items), count))})
    return g.pad(kept, {0: (0, count - kept.shape[0])})


@_on_lists("TensorListReserve")
def reserve(g: TfliteWriter, element_shape: Operand, count: Operand) -> Operand:
    return g.full_view((g.integer(count), *(_stated_shape(g, element_shape) or ())), 0, bool)


@_on_lists("EmptyTensorList")
def empty(g: TfliteWriter, element_shape: Operand, most_items: Operand) -> Operand:
    return reserve(g, element_shape, g.constant(0))


@_on_lists("TensorListFromTensor")
def from_tensor(g: TfliteWriter, x: Operand, element_shape: Operand) -> Operand:
    require(x.rank, f"{x} has no rows")
    return x


@_on_lists("TensorListLength")
def length(g: TfliteWriter, items: Operand) -> Operand:
    return g.constant(_length(items), np.int32)


@_on_lists("TensorListResize")
def resize(g: TfliteWriter, items: Operand, count: Operand) -> Operand:
    return _resized(g, items, g.integer(count))


@_on_lists("TensorListGetItem", "TensorListGather")
def get_items(g: TfliteWriter, items: Operand, indices: Operand, element_shape: Operand) -> Operand:
    return g.op(_TAKE, _readable(g, items, element_shape), indices)


@_on_lists("TensorListStack")
def stack(g: TfliteWriter, items: Operand, element_shape: Operand) -> Operand:
    return _readable(g, items, element_shape)


@_on_lists("TensorListConcatV2")
def concat(
    g: TfliteWriter, items: Operand, element_shape: Operand, leading_sizes: Operand
) -> list[Operand]:
    """The items joined along their first axis, and the size of each along it."""
    items = _readable(g, items, element_shape)
    require(items.rank >= 2, "scalars cannot be joined")
    count, size, *rest = items.shape
    return [g.reshape(items, (count * size, *rest)), g.full([count], size, np.int64)]


@_on_lists("TensorListSetItem")
def set_item(g: TfliteWriter, items: Operand, index: Operand, item: Operand) -> Operand:
    row = g.unsqueeze(g.plain(item), 0)
    items = _holding(g, items, row)
    if _MAY_GROW in g.raw_options:
        items = _resized(g, items, greatest(_length(items), g.integer(index) + 1))
    # A layer that gives only its last result stores each in a list of one.
    if same(_length(items), 1) and index.data is not None and g.integer(index) == 0:
        return row
    return g.op(_STORE, items, g.reshape(index, (1, 1)), row)


@_on_lists("TensorListScatterIntoExistingList")
def set_items(g: TfliteWriter, items: Operand, rows: Operand, indices: Operand) -> Operand:
    """The list grows to hold them."""
    items = _holding(g, items, rows)
    last = g.integer(g.op(ops.ReduceMax((0,)), indices)) if indices.size else -1
    grown = _resized(g, items, greatest(_length(items), last + 1))
    return g.op(_STORE, grown, g.unsqueeze(indices, 1), g.plain(rows))


@_on_lists("TensorListPushBack")
def push_back(g: TfliteWriter, items: Operand, item: Operand) -> Operand:
    row = g.unsqueeze(g.plain(item), 0)
    return g.concat([_holding(g, items, row), row], 0)


@_on_lists("TensorListPopBack")
def pop_back(g: TfliteWriter, items: Operand, element_shape: Operand) -> list[Operand]:
    last = _length(items) - 1
    require(last >= 0, "the list is empty")
    return [_resized(g, items, last), g.pick(items, 0, last)]


@dataclass(frozen=True)
class LoopWithLists(Loop):
    lists: tuple[int, ...] = ()
    """Their positions among the carried values."""

    def __call__(self, builder: Builder, inputs: Sequence[Any]) -> list[Operand]:
        values = list(inputs)
        if maybe_blank := [at for at in self.lists if values[at].dtype == np.bool_]:
            # If this fails, the first turn is written out on its own, or says what is wrong.
            with suppress(ModelError, ValueNotKnownError):
                after = self._after_one_turn(builder, values)
                for at in maybe_blank:
                    if all(map(is_known_outside, after[at].shape[1:])):
                        values[at] = _holding(Writer(builder), values[at], after[at])
        return super().__call__(builder, values)

    def _after_one_turn(self, builder: Builder, values: Sequence[Operand]) -> list[Operand]:
        """Only their types count. The nodes and the guards are dropped."""
        inner = Subgraph(builder, has_example=True)
        with recording(current_recording().examples):
            entered = [inner.captured(position, x) for position, x in enumerate(values)]
            return lower_graph(self.body, inner.builder, entered)
