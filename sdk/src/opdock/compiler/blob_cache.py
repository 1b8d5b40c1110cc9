"""Blobs on disk, so that a slow compiler runs once for any number of loads.

No answer depends on the cache. A file starts with a checksum of its key and its blob, and one that
does not match counts as absent. A folder that cannot be written, or that other users could write,
is not used. Files are replaced in one step, so processes share the folder without a lock.
"""

from __future__ import annotations

import hashlib
import logging
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from opdock.errors import OpdockError
from opdock.files import whole_file

_log = logging.getLogger(__name__)

_CHECKSUM_BYTES = hashlib.sha256().digest_size
_LEAST_FILE_BYTES = 64 << 10
"""What a smaller file counts as, which bounds the number of files too."""
_SLACK = 16
"""Trimming frees one part in so many, so that the folder is not listed for every new blob."""


class BlobCache:
    def __init__(self, folder: Path, most_bytes: int) -> None:
        self._folder = folder
        self._most_bytes = most_bytes
        self._room = 0

    def read(self, key: str) -> bytes | None:
        path = self._folder / f"{key}.blob"
        try:
            self._check_private()
            with path.open("rb") as stream:
                checksum, blob = stream.read(_CHECKSUM_BYTES), stream.read()
        except OSError:
            return None
        with suppress(OSError):
            os.utime(path)  # the least recently used goes first
        return blob if checksum == _checksum(key, blob) else None

    def write(self, key: str, blob: bytes) -> None:
        nbytes = max(_CHECKSUM_BYTES + len(blob), _LEAST_FILE_BYTES)
        if nbytes > self._most_bytes:
            return
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._check_private()
            if nbytes > self._room:
                self._room = min(self._most_bytes, nbytes + self._most_bytes // _SLACK)
                self._trim_to(self._most_bytes - self._room)
            self._room -= nbytes
            with whole_file(self._folder / f"{key}.blob", durable=False) as stream:
                stream.writelines([_checksum(key, blob), blob])
        except (OSError, OpdockError) as error:
            _log.warning("cannot keep a compiled partition for the next load: %s", error)

    def _check_private(self) -> None:
        status = self._folder.stat()
        if status.st_uid != os.geteuid() or status.st_mode & 0o077:
            raise PermissionError(f"{self._folder} is open to other users")

    def _trim_to(self, most_bytes: int) -> None:
        files = []
        for path in (*self._folder.glob("*.blob"), *self._folder.glob(".opdock-*.part")):
            with suppress(FileNotFoundError):  # another process is trimming too
                status = path.stat()
                files.append((status.st_mtime_ns, max(status.st_size, _LEAST_FILE_BYTES), path))
        kept_bytes = 0
        for _, nbytes, path in sorted(files, reverse=True):
            kept_bytes += nbytes
            if kept_bytes > most_bytes:
                path.unlink(missing_ok=True)


def users_cache(most_bytes: int) -> BlobCache | None:
    """`None` for a user who has no home."""
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    if chosen := os.environ.get("OPDOCK_CACHE"):
        return _shared(Path(chosen).absolute() / "blobs", most_bytes)
    return _shared(Path(caches, "opdock/blobs"), most_bytes) if caches.startswith("/") else None


_shared = cache(BlobCache)


def _checksum(key: str, blob: bytes) -> bytes:
    checksum = hashlib.sha256(key.encode())
    checksum.update(blob)
    return checksum.digest()
