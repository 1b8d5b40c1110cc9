"""What the annotations of records and operators say. They are the schema of the JSON."""

import dataclasses
import types
import typing
from functools import cache
from typing import Any


@cache
def taken_apart(kind: Any) -> tuple[Any, tuple[Any, ...]]:
    """`(tuple, (int, ...))` for `tuple[int, ...]`, and `(kind, ())` for a plain one."""
    origin = typing.get_origin(kind) or kind
    return types.UnionType if origin is typing.Union else origin, typing.get_args(kind)


@cache
def fields_of(record: Any) -> dict[str, Any]:
    """The kind of each field of a dataclass or a named tuple."""
    if dataclasses.is_dataclass(record):
        return {field.name: field.type for field in dataclasses.fields(record)}
    return typing.get_type_hints(record)


def item_kinds(arguments: tuple[Any, ...], count: int) -> tuple[Any, ...]:
    """For a tuple of `count` items."""
    return arguments[:1] * count if arguments[-1] is ... else arguments
