"""What the annotations of records and operators say. They are the schema of the JSON."""

import dataclasses
import types
import typing
from typing import Any


def taken_apart(kind: Any) -> tuple[Any, tuple[Any, ...]]:
    """`(tuple, (int, ...))` for `tuple[int, ...]`, and `(kind, ())` for a plain one."""
    origin = typing.get_origin(kind) or kind
    return types.UnionType if origin is typing.Union else origin, typing.get_args(kind)


def fields_of(record: Any) -> dict[str, Any]:
    """The kind of each field of a dataclass or a named tuple."""
    if dataclasses.is_dataclass(record):
        return {field.name: field.type for field in dataclasses.fields(record)}
    return typing.get_type_hints(record)
