"""The frame of a compiled file: a header, an index in JSON, and then the arrays."""

from __future__ import annotations

import json
import math
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np

from opdock.errors import ModelError, UnsupportedError
from opdock.formats.magic import COMPILED_START
from opdock.ir import DTYPES, Array, ArrayIdentity
from opdock.ops.checks import require

VERSION = 1

TYPES = {name: dtype for dtype, name in DTYPES.items()}

_HEADER = struct.Struct("<8sQQQ")  # the signature, the version, the bytes of the index and of all
_ALIGNMENT = 64


class ArrayTable:
    """Gives each distinct array a number."""

    def __init__(self) -> None:
        self.arrays: list[Array] = []
        self._numbers: dict[ArrayIdentity, int] = {}

    def number(self, array: Array) -> int:
        if array.dtype not in DTYPES:
            raise UnsupportedError(f"a compiled file cannot hold an array of {array.dtype}")
        number = self._numbers.setdefault(ArrayIdentity(array), len(self.arrays))
        if number == len(self.arrays):
            self.arrays.append(array)
        return number


def framed(model: Any, arrays: list[Array]) -> Iterator[bytes | memoryview]:
    """The pieces of the file."""
    extents, end = [], 0
    for array in arrays:
        extents.append((DTYPES[array.dtype], array.shape, end))
        end += _padded(array.nbytes)
    index = json.dumps({"arrays": extents, "model": model}, separators=(",", ":")).encode()
    start = _padded(_HEADER.size + len(index))
    yield (_HEADER.pack(COMPILED_START, VERSION, len(index), start + end) + index).ljust(start)
    for array in arrays:
        yield np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
        yield bytes(_padded(array.nbytes) - array.nbytes)


def unframed(content: bytes) -> tuple[Any, list[Array]]:
    """The model as JSON has it, and the arrays, which are views of `content`."""
    require(len(content) >= _HEADER.size, "the compiled file is cut short")
    _, version, index_bytes, nbytes = _HEADER.unpack_from(content)
    if version != VERSION:
        raise UnsupportedError(
            f"the compiled file has version {version}, and this opdock reads {VERSION}; "
            "upgrade opdock, or compile the model again"
        )
    if nbytes != len(content):
        raise ModelError(f"the compiled file should have {nbytes:,} bytes, not {len(content):,}")
    index = json.loads(content[_HEADER.size : _HEADER.size + index_bytes])
    start = _padded(_HEADER.size + index_bytes)
    whole, arrays = np.frombuffer(content, np.uint8), list[Array]()
    whole.setflags(write=False)
    for name, shape, offset in index["arrays"]:
        is_sound = offset >= 0 and not offset % _ALIGNMENT and min(shape, default=0) >= 0
        # NumPy's own check of the end would overflow.
        is_sound = is_sound and start + offset + math.prod(shape) * TYPES[name].itemsize <= nbytes
        require(is_sound, "an array has a wrong place or shape")
        arrays.append(np.ndarray(shape, TYPES[name], whole, start + offset))
    return index["model"], arrays


def _padded(nbytes: int) -> int:
    return nbytes + -nbytes % _ALIGNMENT
