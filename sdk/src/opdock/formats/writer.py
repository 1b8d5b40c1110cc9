"""The vocabulary in which every reader writes IR, so that a lowering reads like its formula."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from typing import Any, TypeAlias

import numpy as np

from opdock import ops
from opdock.formats.builder import Builder
from opdock.formats.tensor_values import sizes_of, value_of
from opdock.ir import Array, Operand, Operator, resized
from opdock.ir.constants import as_float32
from opdock.ir.sizes import Size, greatest, is_whole, same, sliced, span, symbols_in
from opdock.ops.checks import broadcasts_to, checked_axis, none_negative, require
from opdock.ops.movement import repeats_to
from opdock.ops.window import Pair

Value: TypeAlias = Operand | float
"""A number takes the type of the operand beside it."""


class Writer:
    """Lowerings call it `g`, for the graph. A step that would change nothing adds no node.

    A format's subclass adds only what is known of the one operator that is being lowered.
    """

    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self.constant = builder.constant
        self.reshape = builder.reshape
        self.transpose = builder.transpose
        self.requantize = builder.requantize
        self.relabelled = builder.relabelled

    def op(self, attrs: Operator, *inputs: Operand | None) -> Operand:
        """A node with one output, which is quantized as the first input is."""
        return self.builder.add(attrs, *inputs)

    def op_outputs(self, attrs: Operator, *inputs: Operand | None) -> tuple[Operand, ...]:
        """A node with any number of outputs."""
        return self.builder.add_multiple(attrs, *inputs)

    # Reading a tensor's values, where they decide a shape or an attribute. Sizes, axes and counts
    # are read with `integers` and `integer`, which may give open sizes. Anything else is read
    # with `values` and `number`, and each other value of it takes another plan.

    def integers(self, x: Operand) -> list[int]:
        require(x.dtype.kind in "iu", "axes and sizes must be integers, not {}", x)
        return list(sizes_of(self.builder, x).flat) if x.size else []

    def integer(self, x: Operand) -> int:
        require(x.size == 1, "{} must be a single value", x)
        return self.integers(x)[0]

    def values(self, x: Operand) -> Array:
        require(x.dtype.kind != "c", "{} must be real", x)
        return value_of(self.builder, x)

    def number(self, x: Operand) -> Any:
        require(x.size == 1, "{} must be a single value", x)
        return self.values(x).item()

    # Staying within the limits.

    def reserve(self, shape: Sequence[int], dtype: Any = np.float64) -> None:
        """Call before making a NumPy array whose shape the file chooses."""
        require(none_negative(shape), "the shape {} has a negative size", list(shape))
        nbytes = np.dtype(dtype).itemsize * math.prod(filter(None, shape))
        self.builder.setup.limits.check("tensor_bytes", nbytes, "a tensor's size in bytes")
        self.builder.reserve(nbytes)

    def unroll(self, count: int) -> range:
        """The turns of a loop that writes nodes."""
        self.builder.setup.limits.check("nodes", count, "the number of nodes")
        return range(count)

    # Arithmetic.

    def binary(self, attrs: Operator, a: Value, b: Value) -> Operand:
        return self.op(attrs, *self._alike(a, b))

    def add(self, a: Value, b: Value) -> Operand:
        return self.binary(ops.Add(), a, b)

    def sub(self, a: Value, b: Value) -> Operand:
        return self.binary(ops.Sub(), a, b)

    def mul(self, a: Value, b: Value) -> Operand:
        return self.binary(ops.Mul(), a, b)

    def div(self, a: Value, b: Value) -> Operand:
        return self.binary(ops.Div(), a, b)

    def less(self, a: Value, b: Value) -> Operand:
        return self.binary(ops.Less(), a, b)

    def equal(self, a: Value, b: Value) -> Operand:
        return self.binary(ops.Equal(), a, b)

    def where(self, condition: Operand, a: Value, b: Value) -> Operand:
        return self.op(ops.Select(), condition, *self._alike(a, b))

    def scaled(self, x: Operand, factor: float) -> Operand:
        return x if factor == 1 else self.mul(x, factor)

    def biased(self, x: Operand, bias: Operand | None) -> Operand:
        return x if bias is None else self.add(x, bias)

    # Types and quantization.

    def cast(self, x: Operand, dtype: Any) -> Operand:
        """The stored values in another type, with no quantization."""
        return self.plain(x) if x.dtype == dtype else self.op(ops.Cast(np.dtype(dtype)), x)

    def plain(self, x: Operand) -> Operand:
        """The stored values with no quantization."""
        return self.relabelled(x, None)

    def dequantized(self, x: Operand) -> Operand:
        """`x` as float32 if it is quantized or float16."""
        is_half = x.dtype.type is np.float16
        if is_half and x.data is not None:
            self.builder.skip_name()  # a node for each weight would be slow to fold
            return self.builder.derive("float32", as_float32, x.data)
        return self.op(ops.Dequantize(), x) if is_half or x.quantization is not None else x

    def widened(self, x: Operand) -> Operand:
        """float16 as float32, for a formula that would otherwise round at every step."""
        return self.cast(x, np.float32) if x.dtype == np.float16 else x

    def in_floats(self, x: Operand) -> Operand:
        """The same, and integers as float64."""
        return self.widened(x) if x.dtype.kind == "f" else self.cast(x, np.float64)

    # Making tensors.

    def full(self, shape: Iterable[int], fill: Any, dtype: Any) -> Operand:
        """A `Tile` of one value."""
        return self.expand(self.constant(fill, dtype), tuple(shape))

    def full_view(self, shape: Sequence[int], fill: Any, dtype: Any) -> Operand:
        """The same as a constant, which takes no memory until a kernel needs it."""
        self.builder.setup.limits.check("rank", len(shape), "a tensor's rank")
        if symbols_in(*shape):
            one = self.constant(np.full((1,) * len(shape), fill, dtype))
            return self.builder.add_bookkeeping(ops.Tile(tuple(shape)), one)
        self.reserve(shape, dtype)
        return self.constant(np.broadcast_to(np.array(fill, dtype), shape))

    def positions(self, size: int, axis: int = 0, rank: int = 1, dtype: Any = np.int64) -> Operand:
        """0, 1, 2 and so on along one axis."""
        if not isinstance(size, Size):
            self.reserve([size])
            return self.along(self.constant(np.arange(size), dtype), axis, rank)
        add, shape = (
            self.builder.add_bookkeeping,
            resized((1,) * rank, checked_axis(axis, rank), size),
        )
        counted = add(ops.Range(size, np.dtype(np.int32 if dtype == np.int32 else np.int64)))
        counted = counted if counted.dtype == dtype else add(ops.Cast(np.dtype(dtype)), counted)
        return counted if rank == 1 else add(ops.Reshape(shape), counted)

    def counted(self, start: Operand, limit: Operand, step: Operand) -> Operand:
        """From `start` towards `limit`, where one of the three is not constant."""
        first, last, stride = map(self._whole_number, (start, limit, step))
        if first is None or last is None or stride is None:
            ratio = self.div(
                self.sub(self.in_floats(limit), self.in_floats(start)), self.in_floats(step)
            )
            count = self.integer(self.cast(self.op(ops.Ceil(), ratio), np.int64))
        else:
            require(stride != 0, "the step is zero")
            count = -((first - last) // int(stride))
        y = self.positions(greatest(count, 0), dtype=start.dtype)
        y = y if same(stride, 1) else self.mul(y, self.reshape(step, ()))
        return y if same(first, 0) else self.add(y, self.reshape(start, ()))

    def _whole_number(self, x: Operand) -> int | None:
        """An integer's value, or that of a float that is known to be a small integer."""
        require(x.size == 1, "{} must be a single value", x)
        if x.dtype.kind != "f":
            return self.integer(x)
        if x.data is not None:
            return int(x.data.item()) if x.data.item().is_integer() else None
        cast = self.builder.writer(x)
        if not cast or not isinstance(cast.attrs, ops.Cast) or cast.inputs[0].dtype.kind != "i":
            return None
        size = self.integer(cast.inputs[0])
        return size if abs(size) <= 2 ** np.finfo(x.dtype).nmant else None

    # Moving data.

    def along(self, vector: Operand, axis: int, rank: int) -> Operand:
        """A vector shaped to broadcast along one axis."""
        return self.reshape(vector, resized((1,) * rank, checked_axis(axis, rank), vector.size))

    def expand(self, x: Operand, shape: Sequence[int]) -> Operand:
        """`x` broadcast to a shape."""
        problem = f"{x} cannot be broadcast to {list(shape)}"
        require(len(shape) >= x.rank and none_negative(shape), problem)
        x = self.reshape(x, (1,) * (len(shape) - x.rank) + x.shape)
        require(all(map(broadcasts_to, x.shape, shape)), problem)
        if same(x.shape, tuple(shape)):
            return x
        # Such a size may turn out to need no `Tile`, and would get none if it were fixed.
        self.builder.renumber_if_open(
            old for old, new in zip(x.shape, shape, strict=True) if not same(old, new)
        )
        tiled = self.op(ops.Tile(tuple(map(repeats_to, x.shape, shape))), x)
        with self.builder.unnumbered():  # only open sizes can leave it anything to do
            return self.reshape(tiled, shape)

    def unsqueeze(self, x: Operand, axis: int) -> Operand:
        axis = checked_axis(axis, x.rank + 1)
        return self.reshape(x, (*x.shape[:axis], 1, *x.shape[axis:]))

    def squeeze(self, x: Operand, *axes: int) -> Operand:
        dropped = {checked_axis(axis, x.rank) for axis in axes}
        require(
            all(x.shape[axis] == 1 for axis in dropped), "cannot drop {} from {}", list(axes), x
        )
        return self.reshape(x, (size for axis, size in enumerate(x.shape) if axis not in dropped))

    def move_axis(self, x: Operand, source: int, destination: int) -> Operand:
        order = list(range(x.rank))
        order.insert(checked_axis(destination, x.rank), order.pop(checked_axis(source, x.rank)))
        return self.transpose(x, order)

    def slice(self, x: Operand, taken: Mapping[int, range]) -> Operand:
        """The given ranges of some axes, and the whole of the others."""
        by_axis = {checked_axis(axis, x.rank): indices for axis, indices in taken.items()}
        ranges = tuple(by_axis.get(axis, span(0, size)) for axis, size in enumerate(x.shape))
        return x if all(map(is_whole, ranges, x.shape)) else self.op(ops.Slice(ranges), x)

    def split(self, x: Operand, axis: int, sizes: Sequence[int]) -> list[Operand]:
        starts = accumulate(sizes, initial=0)
        return [self.slice(x, {axis: span(*part)}) for part in zip(starts, sizes, strict=False)]

    def pick(self, x: Operand, axis: int, index: int) -> Operand:
        """One index of an axis, which goes away."""
        return self.squeeze(self.slice(x, {axis: span(index, 1)}), axis)

    def flip(self, x: Operand, axis: int) -> Operand:
        return self.slice(x, {axis: sliced(x.shape[axis], step=-1)})

    def pad(self, x: Operand, pads: Mapping[int, Pair], fill: float | None = None) -> Operand:
        pairs = tuple(pads.get(axis, (0, 0)) for axis in range(x.rank))
        return self.op(ops.Pad(pairs, value=fill), x) if not same(pairs, ((0, 0),) * x.rank) else x

    def concat(self, parts: Sequence[Operand], axis: int) -> Operand:
        require(parts, "there is nothing to join")
        checked_axis(axis, parts[0].rank)
        return parts[0] if len(parts) == 1 else self.op(ops.Concat(axis), *parts)

    def stack(self, parts: Iterable[Operand], axis: int) -> Operand:
        return self.concat([self.unsqueeze(part, axis) for part in parts], axis)

    def _alike(self, a: Value, b: Value) -> list[Operand]:
        dtype = next(x.dtype for x in (a, b) if isinstance(x, Operand))
        with np.errstate(over="ignore"):
            return [x if isinstance(x, Operand) else self.constant(x, dtype) for x in (a, b)]
