"""Small integer tensors whose elements are open sizes, and the operators that fold on them.

Exporters compute a `Reshape`'s shape with `Shape`, `Gather`, `Concat` and arithmetic. Here those
work on NumPy arrays of objects, so that the shape arrives as expressions.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from opdock import ops
from opdock.ir import Array, DType, Node, Operand, Shape
from opdock.ir.dtypes import integer_range
from opdock.ir.sizes import Size, bounds, greatest, is_positive, least, symbols_in
from opdock.ir.sizes.turns import follows_turn
from opdock.ops.activation import NO_ACTIVATION

_MOST_ELEMENTS = 64


def _differs(a: int, b: int) -> int:
    return is_positive(a - b) + is_positive(b - a)


def _divisor(a: int, b: int) -> int:
    """`b`, if every way of rounding `a / b` is rounding down. Else the node is not folded."""
    if not (a >= 0 and b > 0):
        raise ArithmeticError
    return b


_ELEMENTWISE: dict[str, Callable[..., int]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": lambda a, b: a // _divisor(a, b),
    "FloorDiv": lambda a, b: a // _divisor(0, b),
    "Mod": lambda a, b: a % _divisor(a, b),
    "Maximum": greatest,
    "Minimum": least,
    "Neg": operator.neg,
    "Abs": abs,
    "Relu": lambda a: greatest(a, 0),
    "Less": lambda a, b: is_positive(b - a),
    "LessEqual": lambda a, b: is_positive(b - a + 1),
    "Greater": lambda a, b: is_positive(a - b),
    "GreaterEqual": lambda a, b: is_positive(a - b + 1),
    "Equal": lambda a, b: 1 - _differs(a, b),
    "NotEqual": _differs,
    "Select": lambda condition, a, b: b + condition * (a - b),
}
_ON_BOOLS: dict[str, Callable[..., int]] = {
    "And": operator.mul,
    "Or": greatest,
    "Not": lambda a: 1 - a,
}
_REDUCTIONS: dict[str, Callable[[Sequence[int]], int]] = {
    "Sum": sum,
    "ReduceProd": math.prod,
    "ReduceMax": lambda sizes: greatest(*sizes),
    "ReduceMin": lambda sizes: least(*sizes),
}
_OTHERS = ("Cast", "Concat", "Gather", "Reshape", "ScatterNd", "Slice", "Tile", "Transpose")
_FOLDED = {*_ELEMENTWISE, *_ON_BOOLS, *_REDUCTIONS, *_OTHERS}


def can_hold_sizes(x: Operand) -> bool:
    is_small = not x.is_open and x.size <= _MOST_ELEMENTS
    return is_small and x.type_name in ("int64", "int32", "bool")


def size_array(sizes: Iterable[int], shape: Shape) -> Array:
    """NumPy's own constructors would turn each size into a number, with a guard."""
    array = np.empty(math.prod(shape), object)
    for position, size in enumerate(sizes):
        array[position] = size if isinstance(size, Size) else int(size)
    return array.reshape(shape)


def folds_on_sizes(node: Node[Any]) -> bool:
    if node.op not in _FOLDED or isinstance(node.attrs, ops.Custom):
        return False
    is_plain = getattr(node.attrs, "activation", NO_ACTIVATION) == NO_ACTIVATION
    operands = (*node.outputs, *node.inputs)
    return is_plain and all(map(can_hold_sizes, operands)) and not node.attrs.symbols


def casts_floats_to_sizes(node: Node[Any]) -> bool:
    if node.op != "Cast" or isinstance(node.attrs, ops.Custom):
        return False
    (x,), (y,) = node.inputs, node.outputs
    return x.dtype.kind == "f" and y.dtype.kind == "i" and can_hold_sizes(y)


def folded_sizes(node: Node[Any], arrays: Sequence[Array]) -> Array | None:
    """The result of a node that `folds_on_sizes`, unless only a run can be trusted with it."""
    (y,) = node.outputs
    try:
        result = _fold(node, arrays)
    except (ArithmeticError, IndexError):
        return None
    if result is None or not all(fits(size, y.dtype) for size in result.flat):
        return None
    return result.reshape(y.shape)


def _fold(node: Node[Any], arrays: Sequence[Array]) -> Array | None:
    x, (y,) = arrays[0], node.outputs
    match node.attrs:
        case ops.Cast() if y.dtype == np.bool_:
            return size_array((_differs(size, 0) for size in x.flat), y.shape)
        case ops.Cast() | ops.Reshape():
            return x
        case ops.Concat(axis=axis):
            return np.concatenate(arrays, axis)
        case ops.Gather(axis=axis, batch_axes=0) if not symbols_in(*arrays[1].flat):
            return np.take(x, arrays[1].astype(np.int64).reshape(-1), axis)
        case ops.ScatterNd(combine="mul" | "add" as combine) if not symbols_in(*arrays[1].flat):
            return _scattered(_ELEMENTWISE[combine.title()], *arrays)
        case ops.Slice(slices=slices):
            return x[slices] if slices else x
        case ops.Tile(repeats=repeats):
            return np.tile(x, repeats)
        case ops.Transpose(axes=axes):
            return x.transpose(axes)
    if node.op in _REDUCTIONS and y.size == 1 and x.size:
        return size_array([_REDUCTIONS[node.op](list(x.flat))], y.shape)
    function = _ELEMENTWISE.get(node.op) or (y.dtype == np.bool_ and _ON_BOOLS.get(node.op))
    if not function:
        return None
    columns = (np.broadcast_to(array, y.shape).flat for array in arrays)
    return size_array(map(function, *columns), y.shape)


def _scattered(
    combine: Callable[..., int], x: Array, indices: Array, updates: Array
) -> Array | None:
    """As TensorFlow multiplies together the sizes that an einsum merges."""
    if x.ndim != 1 or indices.shape[-1] != 1 or any(index < 0 for index in indices.flat):
        return None
    result = x.copy()
    for index, update in zip(indices.flat, updates.flat, strict=True):
        result[index] = combine(result[index], update)
    return result


def fits(size: int, dtype: DType) -> bool:
    """Expressions do not wrap around as the type's integers do."""
    if dtype == np.bool_:
        return True
    lowest, highest = integer_range(dtype)
    low, high = bounds(size)
    if lowest <= low and high <= highest:
        return True
    # A guard on a loop's turn would have to be checked at every turn.
    return not follows_turn(size) and lowest <= size <= highest
