"""Checks that many operators' definitions share.

They run several times for each node, so they word their message only when they fail.
"""

from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np

from opdock.errors import ModelError
from opdock.ir import Node, Operand, Shape
from opdock.ir.sizes import broadcast_size, greatest, same


def require(condition: object, problem: str, *details: object) -> None:
    """Any `details` take the places of the braces in `problem`, which must then be a literal."""
    if not condition:
        raise ModelError(problem.format(*details) if details else problem)


def require_rank(operand: Operand, rank: int, role: str) -> None:
    if len(operand.shape) != rank:
        raise ModelError(f"the {role} must have rank {rank}, not {operand}")


def require_same_type(first: Operand, *others: Operand) -> None:
    for other in others:
        if other.type_name != first.type_name:
            raise ModelError(f"{first} and {other} differ in type")


def require_per_tensor(*operands: Operand) -> None:
    for operand in operands:
        if operand.quantization is not None and operand.quantization.axis is not None:
            raise ModelError(f"{operand} must have one scale, not one for each channel")


def require_real(operand: Operand) -> None:
    """For operators that mean nothing on plain integers."""
    if operand.dtype.kind != "f" and operand.quantization is None:
        raise ModelError(f"the input must be floating-point or quantized, not {operand}")
    require_per_tensor(operand)


def real_part(x: Operand) -> Operand:
    require(x.dtype.kind == "c", "the input must be complex, not {}", x)
    return x.result(dtype=np.finfo(x.dtype).dtype)


def require_indices(operand: Operand) -> None:
    if operand.type_name not in ("int32", "int64"):
        raise ModelError(f"indices must be integers, not {operand}")


def checked_axis(axis: int, rank: int) -> int:
    """`axis` counted from the front."""
    require(-rank <= axis < rank, "axis {} is out of range for rank {}", axis, rank)
    return int(axis) % rank


def broadcast(*shapes: Shape) -> Shape:
    # NumPy's own function takes a shape that is too large for one that does not broadcast.
    result = []
    for sizes in zip_longest(*map(reversed, shapes), fillvalue=1):
        if len(sizes) == 2 and (sizes[0] is sizes[1] or same(sizes[1], 1)):  # as most are
            result.append(sizes[0])
            continue
        long = [size for size in sizes if not same(size, 1)]
        whole: int | None = long[0] if long else 1
        if not all(size is whole for size in long):
            whole = _unclamped(long)
        if whole is None:
            whole = broadcast_size(*sizes)
            if not all(broadcasts_to(size, whole) for size in sizes):
                listed = " and ".join(str(list(shape)) for shape in shapes)
                raise ModelError(f"the shapes {listed} do not broadcast")
        result.append(whole)
    return tuple(reversed(result))


def _unclamped(sizes: Sequence[int]) -> int | None:
    """`n`, if each size is that or `max(n, 0)`, as a range's length is, and `n` is not negative."""
    clamped = greatest(sizes[0], 0)
    if not all(same(greatest(size, 0), clamped) for size in sizes):
        return None
    plain = next((size for size in sizes if not same(size, clamped)), clamped)
    return plain if plain >= 0 else None


def broadcasts_to(size: int, whole: int) -> bool:
    """Whether `size` is 1 or `whole`. As one question, it takes no guard on which of the two."""
    return (size - 1) * (size - whole) == 0


def none_negative(sizes: Iterable[int]) -> bool:
    """Unlike `min`, this does not compare open sizes with each other."""
    return all(size >= 0 for size in sizes)


def require_weights(x: Operand, weights: Operand, bias: Operand | None) -> None:
    """Types and sizes for an operator whose weights have their output channels first.

    A quantized bias is in units of the input's scale times the weights' scale.
    """
    require_real(x)
    if x.quantization is None:
        require_same_type(x, weights)
        bias_types: tuple[str, ...] = (x.type_name,)
    else:
        if weights.quantization is None:
            raise ModelError(f"{x} needs quantized weights, not {weights}")
        is_by_output = weights.quantization.axis in (None, 0)
        require(is_by_output, "the weights' scales must run along the output channels")
        bias_types = ("int32", "qint32", "int64", "qint64")
    if bias is not None and bias.type_name not in bias_types:
        raise ModelError(f"the bias of {x} cannot be {bias}")
    if bias is not None and bias.shape != weights.shape[:1]:
        raise ModelError(f"the bias {bias} does not fit weights {weights}")


def may_refuse_values(node: Node[Any]) -> bool:
    """Whether a run may fail there, as on an index that is out of range or a division by zero."""
    if node.op in ("Div", "FloorDiv", "Mod", "Pow"):
        return node.outputs[0].dtype.kind != "f"
    auxiliary = (node.inputs[at] for at in node.attrs.auxiliary_inputs if at < len(node.inputs))
    return any(x and x.dtype.kind in "iu" for x in auxiliary)
