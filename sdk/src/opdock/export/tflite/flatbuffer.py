"""Writing a FlatBuffer by its schema."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import flatbuffers
import numpy as np
from flatbuffers import number_types

from opdock.formats.tflite.flatbuffer import Schema

Fields: TypeAlias = Mapping[str, Any]
"""A table. An enumeration's member is its name, and a union is a pair of a kind and a table."""

_NUMBER_TYPES = {
    "<?": number_types.BoolFlags,
    "<b": number_types.Int8Flags,
    "<B": number_types.Uint8Flags,
    "<i": number_types.Int32Flags,
    "<I": number_types.Uint32Flags,
    "<q": number_types.Int64Flags,
    "<f": number_types.Float32Flags,
}
_BYTES_ALIGNMENT = 16  # runtimes use weights where they lie


def serialized(schema: Schema, kind: str, root: Fields, identifier: bytes) -> bytes:
    builder = flatbuffers.Builder()
    builder.Finish(_Packer(builder, schema).table(kind, root), identifier)
    return bytes(builder.Output())


def number_of(schema: Schema, kind: str, member: str) -> int:
    """Of a member of an enumeration or a union."""
    return next(number for number, name in schema.members(kind).items() if name == member)


class _Packer:
    def __init__(self, builder: Any, schema: Schema) -> None:
        self._builder = builder
        self._schema = schema

    def table(self, kind: str, fields: Fields) -> int:
        """What a table points to is written first. A field that is `None` is left out."""
        schema, builder = self._schema, self._builder
        by_name = {field.name: field for field in schema.fields(kind)}
        scalars, offsets = {}, {}
        for name, value in fields.items():
            _, type_name, slot, _ = by_name[name]
            if value is None:
                continue
            if type_name in schema.unions:
                scalars[slot] = number_types.Uint8Flags, number_of(schema, type_name, value[0])
                offsets[slot + 1] = self.table(*value)
            elif scalar := schema.scalar(type_name):
                number = number_of(schema, type_name, value) if isinstance(value, str) else value
                scalars[slot] = _NUMBER_TYPES[scalar.format], number
            else:
                offsets[slot] = self._pointed_to(type_name, value)

        builder.StartObject(max((*scalars, *offsets), default=-1) + 1)
        for slot, offset in offsets.items():
            builder.PrependUOffsetTRelativeSlot(slot, offset, 0)
        for slot, (number_type, number) in scalars.items():
            builder.PrependSlot(number_type, slot, number, None)
        return int(builder.EndObject())

    def _pointed_to(self, type_name: str, value: Any) -> int:
        builder = self._builder
        if type_name == "string":
            return int(builder.CreateString(value))
        if type_name == "[ubyte]":
            builder.Prep(_BYTES_ALIGNMENT, len(value))
            return int(builder.CreateByteVector(value))
        if not type_name.startswith("["):
            return self.table(type_name, value)
        if scalar := self._schema.scalar(type_name[1:-1]):
            return int(builder.CreateNumpyVector(np.array(value, scalar.format)))
        tables = [self.table(type_name[1:-1], fields) for fields in value]
        builder.StartVector(4, len(tables), 4)
        for offset in reversed(tables):
            builder.PrependUOffsetTRelative(offset)
        return int(builder.EndVector())
