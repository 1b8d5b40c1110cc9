"""A name for what a partition computes, which is the same in every process and on every machine.

Compiled files store these digests, so they must not change from release to release. That is why an
attribute that has its default is left out: an operator can then gain one. The names of nodes and
operands are left out too, since they depend on the other backends in the plan.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import MISSING, fields, is_dataclass
from typing import Any

import numpy as np

from opdock.backend.kernel import Partition
from opdock.ir import Operand, Quantization
from opdock.ops import Custom, Permute


def digest(partition: Partition, *labels: str) -> str:
    """`labels` are whatever else should tell two equal partitions apart."""
    content = hashlib.sha256()
    for piece in _pieces((labels, _description(partition))):
        content.update(piece)
    return content.hexdigest()


def _description(partition: Partition) -> list[object]:
    variables = [*partition.inputs, *(y for node in partition.nodes for y in node.outputs)]
    numbers = {x.name: number for number, x in enumerate(variables)}

    def operand(x: Operand | None) -> object:
        if x is None:
            return None
        return x.shape, x.dtype, x.quantization, numbers[x.name] if x.data is None else x.data

    nodes = [
        (node.op, node.layout, _attributes(node.attrs), [*map(operand, node.inputs + node.outputs)])
        for node in partition.nodes
    ]
    return [[*map(operand, partition.inputs)], nodes, [*map(operand, partition.outputs)]]


def _attributes(attrs: Any) -> object:
    if isinstance(attrs, Custom):
        return attrs.options, attrs.raw_options
    if isinstance(attrs, Permute):  # its factors name the neighbours
        return attrs.axes
    return {
        field.name: getattr(attrs, field.name)
        for field in fields(attrs)
        if field.default is MISSING
        or [*_pieces(getattr(attrs, field.name))] != [*_pieces(field.default)]
    }


def _pieces(value: Any) -> Iterator[Any]:
    """Bytes from which `value` could be read back, so that no two values have the same."""
    match value:
        case np.ndarray() if value.dtype.kind in "biufc":
            yield f"array {value.dtype.name} {value.shape};".encode()
            yield np.ascontiguousarray(value).reshape(-1).view(np.uint8)
        case np.ndarray() | np.generic():
            yield from _pieces(value.tolist())
        case Quantization():
            yield from _pieces((value.scales, value.zero_points, value.axis))
        case range():
            yield from _pieces((value.start, len(value), value.step))
        case Mapping():
            yield from _pieces(sorted(value.items()))
        case tuple() | list():
            yield f"list {len(value)};".encode()
            for item in value:
                yield from _pieces(item)
        case float() if value.is_integer() and value.hex() != (-0.0).hex():
            yield from _pieces(int(value))  # a file may give 6.0 for what a reader gave as 6
        case str() | np.dtype():
            yield f"{str(value)!a};".encode()
        case _ if is_dataclass(value):
            yield from _pieces(_attributes(value))
        case _:
            yield f"{value!r};".encode()
