"""opdock's entry points among the distributions on the module path.

`importlib.metadata` takes longer to import than a small model takes to load. It also parses every
distribution's entry points at each call, and fails as a whole if one file is malformed. Here only
opdock's own groups are parsed, and a folder is read again only when it has changed.
"""

from __future__ import annotations

import os
import sys
import warnings
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from importlib import import_module
from operator import attrgetter
from typing import TYPE_CHECKING

from opdock.mapped import read_whole
from opdock.records import dataclass

if TYPE_CHECKING:
    from importlib.metadata import Distribution

_GROUP_PREFIX = "opdock."


@dataclass(frozen=True)
class EntryPoint:
    group: str
    name: str
    module: str
    attribute: str | None
    place: str
    """The folder or the zip archive on the module path."""
    metadata: str
    """The name of its distribution's .dist-info folder there."""

    @property
    def distribution(self) -> str:
        """The normalized name."""
        return _distribution_name(self.metadata)

    def package(self) -> Distribution:
        import zipfile
        from importlib.metadata import PathDistribution
        from pathlib import Path

        root = Path(self.place) if os.path.isdir(self.place) else zipfile.Path(self.place)
        return PathDistribution(root / self.metadata)

    def load(self) -> object:
        module = import_module(self.module)
        return attrgetter(self.attribute)(module) if self.attribute else module


def entry_points_in(group: str) -> dict[str, list[EntryPoint]]:
    """For each name in `group`, the entry point of each distribution that declares it."""
    declared: dict[str, list[EntryPoint]] = {}
    for place in reversed(sys.path):  # so that an earlier copy of a distribution hides a later one
        declared |= _distributions_in(place)
    found: dict[str, list[EntryPoint]] = {}
    for entry_points in declared.values():
        for entry_point in entry_points:
            if entry_point.group == group:
                found.setdefault(entry_point.name, []).append(entry_point)
    return dict(sorted(found.items()))


def _distributions_in(place: str) -> dict[str, list[EntryPoint]]:
    try:
        path = os.path.abspath(place)
        status = os.stat(path)
        return _scan(path, (status.st_ino, status.st_mtime_ns, status.st_nlink))
    except (OSError, TypeError, ValueError):  # Imports pass over such a place too.
        return {}


@lru_cache(maxsize=64)
def _scan(place: str, version: object) -> dict[str, list[EntryPoint]]:
    """`version` is part of the cache's key, and changes with the folder's content."""
    if os.path.isdir(place):
        return _distributions(place, os.listdir(place), lambda x: read_whole(f"{place}/{x}"))
    import zipfile

    if not zipfile.is_zipfile(place):
        return {}
    with zipfile.ZipFile(place) as archive:
        folders = {name.partition("/")[0] for name in archive.namelist()}
        return _distributions(place, folders, archive.read)


def _distributions(
    place: str, names: Iterable[str], read: Callable[[str], bytes]
) -> dict[str, list[EntryPoint]]:
    declared = {}
    for name in names:
        if name.endswith((".dist-info", ".egg-info")):
            try:
                content = read(f"{name}/entry_points.txt")
            except (KeyError, OSError):
                content = b""
            declared[_distribution_name(name)] = list(_declared(place, name, content))
    return declared


def _distribution_name(folder_name: str) -> str:
    name = folder_name.rpartition(".")[0].partition("-")[0]
    return name.replace("_", "-").replace(".", "-").lower()


def _declared(place: str, metadata: str, content: bytes) -> Iterator[EntryPoint]:
    if _GROUP_PREFIX.encode() not in content:
        return
    text = content.removeprefix(BOM_UTF8).decode(errors="replace")  # utf-8-sig is one more import
    group = ""
    for line in map(str.strip, text.splitlines()):
        if line.startswith("["):
            group = line.strip("[]")
        elif group.startswith(_GROUP_PREFIX) and line and not line.startswith(("#", ";")):
            name, _, target = map(str.strip, line.partition("="))
            module, _, attribute = map(str.strip, target.partition("[")[0].partition(":"))
            if name and module:
                yield EntryPoint(group, name, module, attribute or None, place, metadata)
            else:
                path = os.path.join(place, metadata, "entry_points.txt")
                warnings.warn(f"ignored the malformed line {line!r} of {path}", stacklevel=1)
