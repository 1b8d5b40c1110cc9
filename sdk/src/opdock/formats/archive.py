"""Files in a zip archive that may be damaged, or built to unpack to any size."""

from __future__ import annotations

import io
import posixpath
import zipfile
import zlib

from opdock.errors import ModelError
from opdock.ir import Limits
from opdock.ops.checks import require

_BAD_ZIP = (zipfile.BadZipFile, zlib.error, EOFError, OverflowError, RuntimeError, ValueError)


class Zip:
    def __init__(self, content: bytes, limits: Limits) -> None:
        try:
            self._zip = zipfile.ZipFile(io.BytesIO(content))
        except _BAD_ZIP as error:
            raise ModelError(f"the zip archive is cut short or damaged: {error}") from error
        entries = self._zip.infolist()
        size = sum(entry.file_size for entry in entries)
        limits.check("unpacked_bytes", size, "the archive's unpacked size in bytes")
        self._entries = {normalized(entry.filename): entry for entry in entries}
        self.names = list(self._entries)

    def read(self, name: str) -> bytes | None:
        """The content of a file, or `None` if the archive has none of that name."""
        entry = self._entries.get(normalized(name))
        if entry is None:
            return None
        # Only these two can be unpacked without trusting the size that the archive states.
        is_bounded = entry.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        require(is_bounded, f"{name!r} must be stored or deflated, as `zip` does by default")
        try:
            with self._zip.open(entry) as stream:
                return stream.read(entry.file_size + 1)
        except _BAD_ZIP as error:
            raise ModelError(f"cannot unpack {name!r}: {error}") from error


def normalized(name: str) -> str:
    return posixpath.normpath(name.replace("\\", "/"))
