"""Where a partition's blob comes from: a compiled file, then the cache on disk, then its compiler.

A blob's key covers the partition's content, and the backend's id and declared version. That is all
that a board can be expected to share with the machine that compiled for it. The cache is local, so
its keys also cover the backend's options, and the files of its package and of opdock.
"""

from __future__ import annotations

import hashlib
import json
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

from opdock.backend.digest import digest
from opdock.backend.kernel import Partition
from opdock.compiler.backends import ActiveBackend
from opdock.compiler.blob_cache import users_cache
from opdock.errors import BackendError, blaming

_Loaded = TypeVar("_Loaded")

_DECLINED = "-declined"
"""After a key, marks the reason why there is no blob, so that a board need not ask again."""


class Blobs:
    """`stored` is what a compiled file holds. `record` is given all that a new one should."""

    def __init__(
        self,
        stored: Mapping[str, bytes | memoryview],
        cache_bytes: int,
        record: dict[str, bytes] | None = None,
    ) -> None:
        self._stored = stored
        self._cache = users_cache(cache_bytes)
        self._recorded = record

    def load(
        self, partition: Partition, backend: ActiveBackend, load: Callable[[bytes], _Loaded]
    ) -> _Loaded | str:
        """What `load` makes of the partition's blob, or the reason why there is no blob."""
        key = digest(partition, backend.id, backend.plugin.version)
        if key in self._stored:
            return load(self._record(key, bytes(self._stored[key])))
        if key + _DECLINED in self._stored:
            reason = self._record(key + _DECLINED, bytes(self._stored[key + _DECLINED]))
            return reason.decode(errors="replace")

        local_key = _local_key(key, backend)
        if self._cache and local_key and (cached := self._cache.read(local_key)) is not None:
            with suppress(BackendError):  # as after an upgrade of a driver
                return load(self._record(key, cached))
        blob = self._compile(partition, backend)
        if isinstance(blob, str):
            self._record(key + _DECLINED, blob.encode(errors="replace"))
            return blob
        if self._cache and local_key:
            self._cache.write(local_key, blob)
        return load(self._record(key, blob))

    def _record(self, key: str, content: bytes) -> bytes:
        if self._recorded is not None:
            self._recorded[key] = content
        return content

    def _compile(self, partition: Partition, backend: ActiveBackend) -> bytes | str:
        activity = f"to compile the partition from {partition.nodes[0]}"
        if self._stored:
            activity += ", which the file has not for these shapes, backends and their versions"
        with blaming(backend.id, activity):
            blob = backend.plugin.hooks.opdock_compile_blob(
                partition=partition, settings=backend.settings
            )
            if isinstance(blob, bytes | bytearray | memoryview):
                return bytes(blob)
            if blob is not None and not isinstance(blob, str):
                raise BackendError(f"it gave {blob!r}, not bytes or a reason to decline")
        return blob or "it compiled no blob for the node's partition"


def _local_key(key: str, backend: ActiveBackend) -> str | None:
    """`None` for an object with no version: nothing tells it from the next one with its id."""
    entry_point = backend.plugin.entry_point
    if entry_point is None and not backend.plugin.version:
        return None
    package = entry_point and (entry_point.metadata, _file_stamps(entry_point.module))
    facts = [key, _file_stamps("opdock"), package, dict(backend.settings.options)]
    return hashlib.sha256(json.dumps(facts, sort_keys=True, default=repr).encode()).hexdigest()


@cache  # a process goes on running the code that it has imported
def _file_stamps(module: str) -> list[tuple[str, int, int]]:
    """They change with every edit to a compiler, where its version would not."""
    top = sys.modules[module.partition(".")[0]]
    files = [path for folder in getattr(top, "__path__", ()) for path in Path(folder).rglob("*")]
    files = files or [Path(getattr(top, "__file__", None) or "")]
    statuses = {str(x): x.stat() for x in files if x.is_file() and x.parent.name != "__pycache__"}
    return sorted((name, status.st_size, status.st_mtime_ns) for name, status in statuses.items())
