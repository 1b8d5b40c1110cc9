"""Reading a FlatBuffer by its schema. Offsets may lead anywhere, so the work is bounded.

A table starts with the distance back to its vtable, which lists where each field lies in the table,
or 0 for one that is absent. Tables of one shape share a vtable, so each vtable is matched with the
schema once, and a table then costs one read for each field that it has. That is several times
faster than generated accessors, and it shows the fields that the schema does not know.
"""

import struct
from collections.abc import Callable, Container, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from opdock.errors import ModelError, located
from opdock.ir import Array, DType

_Item = TypeVar("_Item")
_Read: TypeAlias = Callable[[int], Any]
"""Reads the field that lies at a position."""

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
_FREE_ELEMENTS = 8
"""What a table in a vector is charged also covers the tables in it, and vectors this short."""
_READS_PER_BYTE = 16
_FEW_INTEGERS: list[Callable[..., tuple[int, ...]]] = [
    struct.Struct(f"<{count}i").unpack_from for count in range(_FREE_ELEMENTS + 1)
]
_signed, _unsigned = SCALARS["int"].unpack_from, SCALARS["uint"].unpack_from


class Field(NamedTuple):
    name: str
    type: str
    """A scalar, `string`, an enumeration, a union or a table; or a vector of one, as `[int]`."""
    slot: int
    """Its place in the vtable. A union has the next one too: the member's kind, then its table."""
    default: Any


class Table:
    """Its fields are attributes. An enumeration's member is a name.

    A vector is an array, but one of `int` is a tuple: those are shapes and the numbers of tensors.
    """

    kind: str
    unknown: str
    """What it holds that the schema does not have, and that so cannot be heeded."""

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
        self._by_slot: dict[str, dict[int, Field]] = {}
        self._members: dict[str, dict[int, str]] = {}
        self._defaults: dict[str, dict[str, Any]] = {}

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

    def by_slot(self, kind: str) -> dict[int, Field]:
        """A union stands at both of its slots."""
        if kind not in self._by_slot:
            fields = self.fields(kind)
            seconds = {x.slot + 1: x for x in fields if x.type in self.unions}
            self._by_slot[kind] = {x.slot: x for x in fields} | seconds
        return self._by_slot[kind]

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
        if kind not in self._defaults:
            fields = {x.name: x.default for x in self.fields(kind)}
            self._defaults[kind] = {"kind": kind, "unknown": ""} | fields
        return self._defaults[kind].copy()

    def empty(self, kind: str) -> Table:
        table = Table()
        table.__dict__ = self.defaults(kind)
        return table

    def _default(self, type_name: str, stated: str) -> Any:
        if type_name in self.enums:
            return stated or self.members(type_name)[0]
        if type_name in SCALARS:
            return {"bool": bool, "float": float}.get(type_name, int)(int(stated or 0))
        if type_name == "[int]":
            return ()
        if type_name.startswith("["):
            scalar = self.scalar(type_name[1:-1])
            return np.frombuffer(b"", scalar.format) if scalar else TableVector()
        return "" if type_name == "string" else None


class TableVector:
    """Tables that are not read until they are wanted."""

    def __init__(self, positions: range = range(0), table_at: _Read | None = None) -> None:
        self._positions = positions
        self._table_at = table_at

    def __len__(self) -> int:
        return len(self._positions)

    def each(self, label: str, read: Callable[[Table], _Item]) -> tuple[_Item, ...]:
        """`read` of each table. An error gets the label and the table's number."""
        items: list[_Item] = []
        table_at: Any = self._table_at
        try:
            for position in self._positions:
                items.append(read(table_at(position)))
        except _BAD_OFFSET as error:
            raise _damaged(f"{label} {len(items)}") from error
        except ModelError as error:
            raise located(f"{label} {len(items)}", error) from error.__cause__
        return tuple(items)


_Vtable: TypeAlias = tuple[dict[str, Any], list[tuple[str, int, _Read]]]
"""What one vtable says of its tables: their defaults, and each field's offset and reader."""


@lru_cache(maxsize=256)
def _matched(
    schema: Schema, kind: str, vtable: bytes
) -> tuple[dict[str, Any], list[tuple[str, str, int, int | None]]]:
    """The defaults, and each present field's name, type, offset and distance to a union's table."""
    offsets = struct.unpack_from(f"<{max(len(vtable) // 2 - 2, 0)}H", vtable[4:])
    defaults, fields, present = schema.defaults(kind), schema.by_slot(kind), []
    for slot, offset in enumerate(offsets):
        if not offset:
            continue
        if slot not in fields:
            defaults["unknown"] = f"field {slot} of {kind} is not known"
            break
        name, type_name, first_slot, _ = fields[slot]
        if slot == first_slot and name != _DEPRECATED:
            member = offsets[slot + 1] if slot + 1 < len(offsets) else 0
            present.append((name, type_name, offset, member - offset if member else None))
    return defaults, present


class _UnknownMemberError(Exception):
    """Its argument is the number that an enumeration or a union does not have."""


class FlatBuffer:
    def __init__(
        self, content: bytes, schema: Schema, skipped: Container[tuple[str, str]] = ()
    ) -> None:
        """The fields that are `skipped`, each a table and a name, keep their defaults."""
        self._skipped = skipped
        self.content = content
        self.schema = schema
        self._read_budget = _READS_PER_BYTE * len(content)
        self._readers: dict[str, _Read] = {}

    def root(self, kind: str) -> Table:
        try:
            root: Table = self._reader(kind)(0)
        except _BAD_OFFSET as error:
            raise _damaged("the root table") from error
        return root

    def close(self) -> None:
        """Its readers refer back to it, so the content would else wait for the cycle collector."""
        self._readers.clear()

    def spend(self, nbytes: int) -> None:
        # Offsets may all lead to one large table, and make a small file take hours to read.
        self._read_budget -= nbytes
        if self._read_budget < 0:
            raise ModelError("the file's tables overlap far more than a real model's")

    def _reader(self, type_name: str) -> _Read:
        if type_name not in self._readers:
            self._readers[type_name] = self._new_reader(type_name)
        return self._readers[type_name]

    def _new_reader(self, type_name: str) -> _Read:
        content = self.content
        if type_name in self.schema.enums or type_name in self.schema.unions:
            return self._member_reader(type_name)
        if type_name in SCALARS:
            unpack = SCALARS[type_name].unpack_from
            return lambda position: unpack(content, position)[0]
        if type_name == "string":
            return self._string
        if type_name == "[int]":
            return self._integers
        if not type_name.startswith("["):
            return self._table_reader(type_name)
        if element := self.schema.scalar(type_name[1:-1]):
            return self._array_reader(np.dtype(element.format))
        table_at = self._reader(type_name[1:-1])

        def read_tables(position: int) -> TableVector:
            positions = self._elements(position, 4)
            self.spend(len(positions) * _TABLE_BYTES)
            return TableVector(positions, table_at)

        return read_tables

    def _table_reader(self, kind: str) -> _Read:
        content, vtables = self.content, dict[int, _Vtable]()

        def read_table(position: int) -> Table:
            start = position + _unsigned(content, position)[0]
            vtable = start - _signed(content, start)[0]
            if vtable not in vtables:
                vtables[vtable] = self._vtable(kind, vtable)
            defaults, readers = vtables[vtable]
            table = Table()
            table.__dict__ = fields = defaults.copy()
            for name, offset, read in readers:
                try:
                    fields[name] = read(start + offset)
                except _UnknownMemberError as number:
                    fields["unknown"] = f"the {name} {number} is not known"
            return table

        return read_table

    def _vtable(self, kind: str, start: int) -> _Vtable:
        if start < 0:
            raise ValueError("a vtable lies before the file")
        (size,) = SCALARS["ushort"].unpack_from(self.content, start)
        self.spend(size)
        if len(vtable := self.content[start : start + size]) < size:
            raise ValueError("a vtable ends after the file")
        defaults, present = _matched(self.schema, kind, vtable)
        readers = []
        for name, type_name, offset, distance in present:
            if (kind, name) not in self._skipped:
                is_union = type_name in self.schema.unions
                read = (
                    self._union_reader(type_name, distance) if is_union else self._reader(type_name)
                )
                readers.append((name, offset, read))
        return defaults, readers

    def _member_reader(self, kind: str) -> _Read:
        """Gives the name of an enumeration's member, or of a union's."""
        content, members = self.content, self.schema.members(kind)
        unpack = (self.schema.scalar(kind) or SCALARS["ubyte"]).unpack_from

        def read_member(position: int) -> str:
            (number,) = unpack(content, position)
            if number not in members:
                raise _UnknownMemberError(number)
            return members[number]

        return read_member

    def _union_reader(self, union: str, distance: int | None) -> _Read:
        """The field has the member's kind, and its table is `distance` on, if there is one."""
        read_kind = self._reader(union)

        def read_union(position: int) -> Any:
            if (kind := read_kind(position)) == "NONE":
                return None
            if distance is None:
                return self.schema.empty(kind)
            return self._reader(kind)(position + distance)

        return read_union

    def _array_reader(self, dtype: DType) -> _Read:
        content, itemsize = self.content, dtype.itemsize

        def read_array(position: int) -> Array:
            start = position + _unsigned(content, position)[0]
            (count,) = _unsigned(content, start)
            array = np.frombuffer(content, dtype, count, start + 4)
            # Bytes are weights, which are never copied and may well be shared.
            if count > _FREE_ELEMENTS and itemsize > 1:
                self.spend(count * itemsize)
            return array

        return read_array

    def _integers(self, position: int) -> tuple[int, ...]:
        start = position + _unsigned(self.content, position)[0]
        count: int = _unsigned(self.content, start)[0]
        if count <= _FREE_ELEMENTS:
            return _FEW_INTEGERS[count](self.content, start + 4)
        self.spend(4 * len(self._elements(position, 4)))
        return struct.unpack_from(f"<{count}i", self.content, start + 4)

    def _elements(self, position: int, itemsize: int) -> range:
        """The positions of a vector's elements."""
        start = position + _unsigned(self.content, position)[0] + 4
        end = start + _unsigned(self.content, start - 4)[0] * itemsize
        if end > len(self.content):
            raise ValueError("a vector ends after the file")
        return range(start, end, itemsize)

    def _string(self, position: int) -> str:
        start = position + _unsigned(self.content, position)[0] + 4
        (count,) = _unsigned(self.content, start - 4)
        if len(letters := self.content[start : start + count]) < count:
            raise ValueError("a string ends after the file")
        self.spend(count)
        return letters.decode("utf-8", "replace")


def _damaged(place: str) -> ModelError:
    return ModelError(f"{place} leads outside the file, which is cut short or damaged")
