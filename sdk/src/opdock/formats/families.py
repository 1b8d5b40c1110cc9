"""A reader's table of operators, whose files are imported only as far as a model needs them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from importlib import import_module
from typing import TypeVar

_Entry = TypeVar("_Entry")


class FamilyTable(Mapping[str, _Entry]):
    """Importing a family, which is a module of `package`, enters its operators in the table.

    A lookup imports the families in their order until one has entered the name. So the families
    that most models need come first.
    """

    def __init__(self, package: str, families: Sequence[str]) -> None:
        self._modules = [f"{package}.{family}" for family in families]
        self._entries: dict[str, _Entry] = {}

    def __setitem__(self, name: str, entry: _Entry) -> None:
        self._entries[name] = entry

    def __getitem__(self, name: str) -> _Entry:
        for module in self._modules:
            if name in self._entries:
                break
            import_module(module)
        return self._entries[name]

    def __iter__(self) -> Iterator[str]:
        for module in self._modules:
            import_module(module)
        return iter(self._entries)

    def __len__(self) -> int:
        return sum(1 for _ in self)
