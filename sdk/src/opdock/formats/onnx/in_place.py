"""Large tensors are read where they lie in the file's bytes.

A protocol buffer parser copies every field, and asking for a field copies it again. For weights
that costs more time and memory than the rest of a load. So the file is first skimmed for large
`raw_data`, and the parser gets a small copy in which each has become external data at `OWN_FILE`.

On the wire, a message is a row of fields. Each starts with a varint that holds its number and its
wire type, and bytes and messages go on with a varint of their length. The skim opens only large
messages on the way to a tensor, and leaves all checking to the parser: a file that it cannot
follow is handed on as it is.
"""

from collections.abc import Iterator
from itertools import count, repeat

from opdock.formats.onnx.messages import (
    AttributeProto,
    GraphProto,
    ModelProto,
    NodeProto,
    TensorProto,
)

OWN_FILE = "\0"
"""The location of data in the model's own file. No path can be this."""

_LARGE = 1 << 15
_MOST_FIELDS = 1 << 21
_MOST_ATTRIBUTE_FIELDS = 16
"""An attribute with more is a list, such as a forest's millions of nodes, and holds no tensor."""
_DEEPEST = 64

_VARINT, _LENGTH_DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}

_TOWARDS_TENSORS = {
    ("model", ModelProto.GRAPH_FIELD_NUMBER): "graph",
    ("graph", GraphProto.NODE_FIELD_NUMBER): "node",
    ("graph", GraphProto.INITIALIZER_FIELD_NUMBER): "tensor",
    ("node", NodeProto.ATTRIBUTE_FIELD_NUMBER): "attribute",
    ("attribute", AttributeProto.G_FIELD_NUMBER): "graph",
    ("attribute", AttributeProto.T_FIELD_NUMBER): "tensor",
}


class _CannotFollowError(Exception):
    pass


def without_large_data(content: bytes) -> bytes:
    """The same model, whose large tensors refer to their place in `content`."""
    try:
        return b"".join(_Skim(content).message("model", 0, len(content), _DEEPEST))
    except (_CannotFollowError, IndexError):
        return content


class _Skim:
    def __init__(self, content: bytes) -> None:
        self._content = memoryview(content)
        self._fields_seen = count()

    def message(self, kind: str, start: int, end: int, depth: int) -> list[bytes | memoryview]:
        """The pieces of the message between these offsets, once its large data are taken out."""
        if kind == "tensor":
            return self._tensor(start, end)
        pieces: list[bytes | memoryview] = []
        most = _MOST_ATTRIBUTE_FIELDS if kind == "attribute" else None
        for number, field_start, payload, field_end in self._fields(start, end, most):
            inner = field_end - payload >= _LARGE and _TOWARDS_TENSORS.get((kind, number))
            if inner and depth:
                parts = self.message(inner, payload, field_end, depth - 1)
                header = _varint(number << 3 | _LENGTH_DELIMITED) + _varint(sum(map(len, parts)))
                pieces += [self._content[start:field_start], header, *parts]
                start = field_end
        return [*pieces, self._content[start:end]]

    def _tensor(self, start: int, end: int) -> list[bytes | memoryview]:
        sources = (TensorProto.RAW_DATA_FIELD_NUMBER, TensorProto.EXTERNAL_DATA_FIELD_NUMBER)
        match [field for field in self._fields(start, end) if field[0] in sources]:
            case [(TensorProto.RAW_DATA_FIELD_NUMBER, field_start, payload, field_end)]:
                place = {"location": OWN_FILE, "offset": payload, "length": field_end - payload}
                reference = TensorProto(data_location=TensorProto.EXTERNAL)
                for key, value in place.items():
                    reference.external_data.add(key=key, value=str(value))
                rest = self._content[start:field_start], self._content[field_end:end]
                return [*rest, reference.SerializeToString()]
        return [self._content[start:end]]

    def _fields(
        self, at: int, end: int, most: int | None = None
    ) -> Iterator[tuple[int, int, int, int]]:
        """Of each field with a length: its number, its start, its payload's start and its end.

        It looks at no more than the first `most` fields.
        """
        for _ in repeat(None) if most is None else range(most):
            if at >= end:
                return
            start = at
            tag, at = self._read_varint(at)
            wire_type = tag & 7
            if wire_type in _FIXED_BYTES:
                at += _FIXED_BYTES[wire_type]
            elif wire_type == _VARINT:
                _, at = self._read_varint(at)
            elif wire_type == _LENGTH_DELIMITED:
                length, payload = self._read_varint(at)
                at = payload + length
                if at <= end:
                    yield tag >> 3, start, payload, at
            else:
                raise _CannotFollowError
            if at > end or next(self._fields_seen) > _MOST_FIELDS:
                raise _CannotFollowError

    def _read_varint(self, at: int) -> tuple[int, int]:
        """The value, and the offset after it."""
        value = 0
        for shift in range(0, 70, 7):
            byte = self._content[at]
            at += 1
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value, at
        raise _CannotFollowError


def _varint(value: int) -> bytes:
    encoded = bytearray()
    while value >= 0x80:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes((*encoded, value))
