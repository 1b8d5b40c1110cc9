"""Reading a FlatBuffer by its schema. Offsets may lead anywhere, so the work is bounded.

A table starts with the distance back to its vtable, which lists where each field lies in the table,
or 0 for one that is absent. Tables of one shape share a vtable, so each vtable is matched with the
schema once, and a table then costs one read for each field that it has. That is several times
faster than generated accessors, and it shows the fields that the schema does not know.
"""

import struct
from collections.abc import Callable, Container, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from opdock.errors import ModelError, located
from opdock.ir import Array, DType

_Item = TypeVar("_Item")

SCALARS = {
    "bool": struct.Struct("<?"),
    "byte": struct.Struct("<b"),
    "ubyte": struct.Struct("<B"),
    "ushort": struct.Struct("<H"),
    "int": struct.Struct("<i"),
    "uint": struct.Struct("<I"),
    "long": struct.Struct("<q"),
    "ulong": struct.Struct("<Q"),
    "float": struct.Struct("<f"),
}

_BAD_OFFSET = (struct.error, OverflowError, ValueError)
_DEPRECATED = "-"
_TABLE_BYTES = 32
_READS_PER_BYTE = 16
_signed, _unsigned = SCALARS["int"].unpack_from, SCALARS["uint"].unpack_from


class Field(NamedTuple):
    name: str
    type: str
    """A scalar, `string`, an enumeration, a union or a table; or a vector of one, as `[int]`."""
    slot: int
    """Its place in the vtable. A union has the next one too: the member's kind, then its table."""
    default: Any


class Table:
    """Its fields are attributes. An enumeration's member is a name, and a vector is an array."""

    kind: str
    unknown: str
    """What it holds that the schema does not have, and that so cannot be heeded."""

    def __init__(self, fields: dict[str, Any]) -> None:
        self.__dict__ = fields

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


class Schema:
    """Types by name. Each is a string of words, which is parsed when a file first has the type.

    A table is its fields in the order of their slots, each as `name:type` or `name:type=default`;
    a deprecated one is `-`. A table with no fields need not be listed. An enumeration is its scalar
    type and its members, and a union only its members. They count up from 0, or from `NAME=value`.
    """

    def __init__(
        self, tables: Mapping[str, str], enums: Mapping[str, str], unions: Mapping[str, str]
    ) -> None:
        self.tables = tables
        self.enums = enums
        self.unions = unions
        self._fields: dict[str, list[Field]] = {}
        self._members: dict[str, dict[int, str]] = {}

    def fields(self, kind: str) -> list[Field]:
        if kind not in self._fields:
            fields, slot = [], 0
            for word in self.tables.get(kind, "").split():
                declaration, _, default = word.partition("=")
                name, _, type_name = declaration.partition(":")
                fields.append(Field(name, type_name, slot, self._default(type_name, default)))
                slot += 2 if type_name in self.unions else 1
            self._fields[kind] = fields
        return self._fields[kind]

    def members(self, kind: str) -> dict[int, str]:
        """The names in an enumeration or a union, by number."""
        if kind not in self._members:
            words = (
                self.unions[kind].split() if kind in self.unions else self.enums[kind].split()[1:]
            )
            members, number = {}, -1
            for word in words:
                name, _, stated = word.partition("=")
                number = int(stated) if stated else number + 1
                members[number] = name
            self._members[kind] = members
        return self._members[kind]

    def scalar(self, type_name: str) -> struct.Struct | None:
        """How a scalar or an enumeration is stored."""
        if type_name in self.enums:
            type_name = self.enums[type_name].split(maxsplit=1)[0]
        return SCALARS.get(type_name)

    def defaults(self, kind: str) -> dict[str, Any]:
        """The attributes of a table that has none of its fields."""
        return {"kind": kind, "unknown": ""} | {x.name: x.default for x in self.fields(kind)}

    def _default(self, type_name: str, stated: str) -> Any:
        if type_name in self.enums:
            return stated or self.members(type_name)[0]
        if type_name in SCALARS:
            return {"bool": bool, "float": float}.get(type_name, int)(int(stated or 0))
        if type_name.startswith("["):
            scalar = self.scalar(type_name[1:-1])
            return np.frombuffer(b"", scalar.format) if scalar else TableVector()
        return "" if type_name == "string" else None


class TableVector:
    """Tables that are not read until they are wanted."""

    def __init__(self, count: int = 0, table_at: Callable[[int], Table] | None = None) -> None:
        self._count = count
        self._table_at = table_at

    def __len__(self) -> int:
        return self._count

    def each(self, label: str, read: Callable[[Table], _Item]) -> tuple[_Item, ...]:
        """`read` of each table. An error gets the label and the table's position."""
        items = []
        for position in range(self._count):
            assert self._table_at is not None
            try:
                items.append(read(self._table_at(position)))
            except _BAD_OFFSET as error:
                raise _damaged(f"{label} {position}") from error
            except ModelError as error:
                raise located(f"{label} {position}", error) from error.__cause__
        return tuple(items)


_Readers: TypeAlias = list[tuple[str, int, Callable[[int], Any]]]
"""For each field that is present: its name, its offset, and what reads it from a position."""

_Vtable: TypeAlias = tuple[dict[str, Any], _Readers]
"""What one vtable says of its tables: their defaults, and how to read the rest."""


class _UnknownMemberError(Exception):
    """Its argument is the number that an enumeration or a union does not have."""


class FlatBuffer:
    def __init__(self, content: bytes, schema: Schema, skipped: Container[str] = ()) -> None:
        """The fields that are `skipped`, each as `Table.field`, keep their defaults."""
        self._skipped = skipped
        self.content = content
        self.schema = schema
        self._read_budget = _READS_PER_BYTE * len(content)
        self._vtables: dict[tuple[str, int], _Vtable] = {}

    def root(self, kind: str) -> Table:
        try:
            return self._table(kind, 0)
        except _BAD_OFFSET as error:
            raise _damaged("the root table") from error

    def close(self) -> None:
        """Its readers refer back to it, so the content would else wait for the cycle collector."""
        self._vtables.clear()

    def spend(self, nbytes: int) -> None:
        # Offsets may all lead to one large table, and make a small file take hours to read.
        self._read_budget -= nbytes
        if self._read_budget < 0:
            raise ModelError("the file's tables overlap far more than a real model's")

    def _vtable(self, kind: str, start: int) -> _Vtable:
        if start < 0:
            raise ValueError("a vtable lies before the file")
        (size,) = SCALARS["ushort"].unpack_from(self.content, start)
        self.spend(size)
        offsets = struct.unpack_from(f"<{max(size // 2 - 2, 0)}H", self.content, start + 4)
        unread = {slot: offset for slot, offset in enumerate(offsets) if offset}
        readers: _Readers = []
        for name, type_name, slot, _ in self.schema.fields(kind):
            offset = unread.pop(slot, 0)
            if type_name in self.schema.unions:
                member = unread.pop(slot + 1, 0)
                if offset:
                    distance = member - offset if member else None
                    readers.append((name, offset, partial(self._union, type_name, distance)))
            elif offset and name != _DEPRECATED and f"{kind}.{name}" not in self._skipped:
                readers.append((name, offset, self._reader(type_name)))
        unknown = f"field {min(unread)} of {kind} is not known" if unread else ""
        return self.schema.defaults(kind) | {"unknown": unknown}, readers

    def _reader(self, type_name: str) -> Callable[[int], Any]:
        content = self.content
        if scalar := self.schema.scalar(type_name):
            if type_name in self.schema.enums:
                return partial(self._member, self.schema.members(type_name), scalar)
            return lambda position: scalar.unpack_from(content, position)[0]
        if type_name == "string":
            return self._string
        if not type_name.startswith("["):
            return partial(self._table, type_name)
        if element := self.schema.scalar(type_name[1:-1]):
            return partial(self._array, np.dtype(element.format))
        return partial(self._tables, type_name[1:-1])

    # Each of these reads the field that lies at `position`.

    def _table(self, kind: str, position: int) -> Table:
        self.spend(_TABLE_BYTES)
        start = position + _unsigned(self.content, position)[0]
        key = kind, start - _signed(self.content, start)[0]
        if key not in self._vtables:
            self._vtables[key] = self._vtable(*key)
        defaults, readers = self._vtables[key]
        fields = defaults.copy()
        for name, offset, read in readers:
            try:
                fields[name] = read(start + offset)
            except _UnknownMemberError as number:
                fields["unknown"] = f"the {name} {number} is not known"
        return Table(fields)

    def _member(self, members: dict[int, str], scalar: struct.Struct, position: int) -> str:
        (number,) = scalar.unpack_from(self.content, position)
        if number not in members:
            raise _UnknownMemberError(number)
        return members[number]

    def _union(self, union: str, distance: int | None, position: int) -> Table | None:
        """`position` has the member's kind, and its table is `distance` on, if there is one."""
        kind = self._member(self.schema.members(union), SCALARS["ubyte"], position)
        if kind == "NONE":
            return None
        if distance is None:
            return Table(self.schema.defaults(kind))
        return self._table(kind, position + distance)

    def _vector(self, position: int, itemsize: int) -> tuple[int, int]:
        """Where the elements start, and how many they are."""
        start = position + _unsigned(self.content, position)[0]
        (count,) = _unsigned(self.content, start)
        if start + 4 + count * itemsize > len(self.content):
            raise ValueError("a vector ends after the file")
        return start + 4, count

    def _string(self, position: int) -> str:
        start, count = self._vector(position, 1)
        self.spend(count)
        return self.content[start : start + count].decode(errors="replace")

    def _array(self, dtype: DType, position: int) -> Array:
        start, count = self._vector(position, dtype.itemsize)
        if dtype.itemsize > 1:  # bytes are weights, which are never copied and may well be shared
            self.spend(count * dtype.itemsize)
        return np.frombuffer(self.content, dtype, count, start)

    def _tables(self, kind: str, position: int) -> TableVector:
        start, count = self._vector(position, 4)
        return TableVector(count, lambda index: self._table(kind, start + 4 * index))


def _damaged(place: str) -> ModelError:
    return ModelError(f"{place} leads outside the file, which is cut short or damaged")
