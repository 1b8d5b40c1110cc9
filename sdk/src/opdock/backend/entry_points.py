"""opdock's entry points among the distributions on the module path.

`importlib.metadata` takes longer to import than a small model takes to load. It also parses every
distribution's entry points at each call, and fails as a whole if one file is malformed. Here only
opdock's own groups are parsed, and a folder is read again only when it has changed.
"""

import re
import sys
import warnings
from collections.abc import Iterator
from functools import lru_cache
from importlib import import_module
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from importlib.metadata import Distribution

_GROUP_PREFIX = "opdock."
_ENTRY = re.compile(r"(.+?)\s*=\s*([\w.]+)\s*(?::\s*([\w.]+))?\s*(?:\[.*\])?")


class EntryPoint(NamedTuple):
    group: str
    name: str
    module: str
    attribute: str | None
    metadata: Any
    """The path of its distribution's .dist-info folder, which may be in a zip archive."""

    @property
    def distribution(self) -> str:
        """The normalized name."""
        return _distribution_name(self.metadata.name)

    def package(self) -> "Distribution":
        from importlib.metadata import PathDistribution

        return PathDistribution(self.metadata)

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
        path = Path(place).absolute()
        status = path.stat()
        return _scan(path, (status.st_ino, status.st_mtime_ns, status.st_nlink))
    except (OSError, TypeError, ValueError):  # Imports pass over such a place too.
        return {}


@lru_cache(maxsize=64)
def _scan(place: Path, version: object) -> dict[str, list[EntryPoint]]:
    """`version` is part of the cache's key, and changes with the folder's content."""
    root: Any = place
    if not place.is_dir():
        import zipfile

        if not zipfile.is_zipfile(place):
            return {}
        root = zipfile.Path(place)
    folders = [x for x in root.iterdir() if x.name.endswith((".dist-info", ".egg-info"))]
    return {_distribution_name(folder.name): list(_declared(folder)) for folder in folders}


def _distribution_name(folder_name: str) -> str:
    name = folder_name.rpartition(".")[0].partition("-")[0]
    return re.sub(r"[_.]+", "-", name).lower()


def _declared(metadata: Any) -> Iterator[EntryPoint]:
    path = metadata / "entry_points.txt"
    try:
        text = path.read_bytes().decode("utf-8-sig", errors="replace")
    except OSError:
        return
    group = ""
    for line in map(str.strip, text.splitlines()):
        if line.startswith("["):
            group = line.strip("[]")
        elif group.startswith(_GROUP_PREFIX) and line and not line.startswith(("#", ";")):
            if entry := _ENTRY.fullmatch(line):
                yield EntryPoint(group, entry[1], entry[2], entry[3], metadata)
            else:
                warnings.warn(f"ignored the malformed line {line!r} of {path}", stacklevel=1)
