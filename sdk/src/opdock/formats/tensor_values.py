"""What a tensor holds, which a lowering often needs. There are three ways to know it:

- A constant has its data.
- A *size tensor* is a few integers that follow from shapes. The builder keeps their expressions,
  and arithmetic on them is folded. Its node stays in the graph only if something reads it as data.
- Any other is computed for the example inputs, and a node is added that reads it in every run.
  `sizes_of` makes a symbol of each integer, so one graph serves all values. `value_of` gives the
  example's own, and a run with others needs another graph.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from opdock import ops
from opdock.formats.builder import Builder
from opdock.formats.size_tensors import (
    can_hold_sizes,
    casts_floats_to_sizes,
    folded_sizes,
    folds_on_sizes,
    size_array,
)
from opdock.ir import Array, DType, Node, Operand
from opdock.ir.sizes import Symbol, current_recording, size_of, symbols_in
from opdock.ir.uses import computation
from opdock.ops.sizes import Expect, ReadSizes

_DEEPEST_SIZE_ARITHMETIC = 16


def size_tensor(builder: Builder, sizes: Array, dtype: DType) -> Operand:
    """A tensor of integers that may be open. It is computed at run time only if it is data."""
    if not symbols_in(*sizes.flat):
        return builder.constant(sizes.astype(np.int64).astype(dtype))
    if not can_hold_sizes(Operand("", (), dtype)):
        whole = size_tensor(builder, sizes, np.dtype(np.int64))
        return builder.add_bookkeeping(ops.Cast(dtype), whole)
    y = builder.add_bookkeeping(ops.Sizes(tuple(sizes.flat), sizes.shape, dtype))
    builder.sizes_by_name[y.name] = sizes
    return y


def open_constant(builder: Builder, values: Any, dtype: DType) -> Operand:
    """The same from one size, or from a tuple or list of them."""
    if isinstance(values, tuple | list):
        return size_tensor(builder, size_array(values, (len(values),)), dtype)
    return size_tensor(builder, size_array([values], ()), dtype)


def known_sizes(builder: Builder, x: Operand) -> Array | None:
    """What `sizes_of` gives, if that needs no run."""
    is_known = x.name in builder.sizes_by_name if x.data is None else can_hold_sizes(x)
    return sizes_of(builder, x) if is_known else None


def sizes_of(builder: Builder, x: Operand, depth: int = 0) -> Array:
    """The integers of an operand that decides a shape, as an array of objects.

    Each that only a run can tell becomes a symbol, which is read from `x` in every run.
    """
    if x.data is not None:
        return size_array(x.data.flat, x.shape)
    known = builder.sizes_by_name
    if x.name not in known:
        # A shape of which one size is computed need not be read whole.
        writer, sizes = builder.writer(x), None
        if writer and depth < _DEEPEST_SIZE_ARITHMETIC and _keeps_sizes_apart(writer):
            sizes = folded_sizes(writer, [sizes_of(builder, y, depth + 1) for y in writer.inputs])
        known[x.name] = _read_once(builder, x) if sizes is None else sizes
    return known[x.name]


def value_of(builder: Builder, x: Operand) -> Array:
    """The values of an operand that decides an attribute. Other values need another plan."""
    if x.data is not None:
        return x.data
    if (sizes := builder.sizes_by_name.get(x.name)) is not None:
        return np.array([int(size) for size in sizes.flat], x.dtype).reshape(x.shape)
    (values,) = builder.example.values([x])
    builder.add_reading(Expect(values.copy()), x)
    return values


def folded_on_sizes(builder: Builder, node: Node[Any]) -> tuple[Operand, ...]:
    """The result of a node as a size tensor, or nothing if it is none."""
    result = None
    if all(x.name in builder.sizes_by_name for x in node.variable_inputs) and folds_on_sizes(node):
        result = folded_sizes(node, [sizes_of(builder, x) for x in node.inputs])
    elif casts_floats_to_sizes(node) and builder.follows_from_sizes(node):
        from opdock.formats.float_sizes import sizes_from_floats  # few models have any

        result = sizes_from_floats(node, builder.writer, lambda x: known_sizes(builder, x))
    return () if result is None else (size_tensor(builder, result, node.outputs[0].dtype),)


def _read_once(builder: Builder, x: Operand) -> Array:
    """Each read cuts the graph, so what a repeated computation gives is not read again."""
    writer = builder.writer(x)
    if writer is None or not writer.attrs.is_repeatable:
        return _read_sizes(builder, x)
    key = computation(writer), [y.name for y in writer.outputs].index(x.name)
    if key not in builder.sizes_by_computation:
        builder.sizes_by_computation[key] = _read_sizes(builder, x)
    return builder.sizes_by_computation[key]


def _read_sizes(builder: Builder, x: Operand) -> Array:
    fixed = x.result(tuple(map(int, x.shape)), np.int64)
    if not can_hold_sizes(fixed):
        values = value_of(builder, x)
        return size_array(values.flat, values.shape)
    if x.is_open:
        x = builder.add_bookkeeping(ops.Reshape(fixed.shape), x)
    (values,) = builder.example.values([x])
    limits = None if x.dtype == np.bool_ else np.iinfo(x.dtype)
    low, high = (0, 1) if limits is None else (int(limits.min), int(limits.max))
    symbols = tuple(Symbol(f"{x.name}[{at}]", low, high) for at in range(x.size))
    for symbol, value in zip(symbols, values.flat, strict=True):
        symbol.example = builder.example.supposed.get(symbol.name, int(value))
    current_recording().define({symbol: symbol.example for symbol in symbols})
    builder.add_reading(ReadSizes(symbols), x)
    return size_array(map(size_of, symbols), x.shape)


def _keeps_sizes_apart(node: Node[Any]) -> bool:
    is_simple = isinstance(node.attrs, ops.Add | ops.Cast | ops.Concat | ops.Reshape | ops.Sub)
    return is_simple and folds_on_sizes(node)
