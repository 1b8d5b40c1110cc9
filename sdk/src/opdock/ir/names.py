"""What operands and nodes are called."""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence

_PART_MARK = "#part"
HELPER_MARK = ":helper"
"""Follows the name of an operator, for a node that its numbering leaves out."""
_RENUMBERED_MARK = "r"


class UniqueNames:
    """From names that a file may repeat."""

    def __init__(self, taken: Iterable[str] = (), renumbered: Container[str] = ()) -> None:
        self._next_suffix = dict.fromkeys(taken, 1)
        self._renumbered = renumbered

    def claim(self, wanted: str) -> str:
        """`wanted` the first time, then `wanted#1` and so on, or `wanted#r1` if renumbered."""
        name = wanted
        while name in self._next_suffix:
            mark = _RENUMBERED_MARK if wanted in self._renumbered else ""
            name = f"{wanted}#{mark}{self._next_suffix[wanted]}"
            self._next_suffix[wanted] += 1
        self._next_suffix[name] = 1
        return name

    def claim_all(self, wanted: Sequence[str]) -> Sequence[str]:
        new = dict.fromkeys(wanted, 1)
        if len(new) < len(wanted) or not new.keys().isdisjoint(self._next_suffix.keys()):
            return [*map(self.claim, wanted)]
        self._next_suffix |= new
        return wanted


def without_number(name: str) -> str | None:
    """`conv` for `conv#1` or `conv#r1`, one of the nodes that an operator of the file became."""
    stem, mark, number = name.rpartition("#")
    return stem if mark and number.removeprefix(_RENUMBERED_MARK).isdecimal() else None


def part_name(whole: str, number: int) -> str:
    """For one of the nodes that the node `whole` is expanded into."""
    return f"{whole}{_PART_MARK}{number}"


def whole_name(name: str) -> str:
    """The name of the node that this one is a part of, or else its own."""
    whole, mark, number = name.rpartition(_PART_MARK)
    return whole_name(whole) if mark and number.isdecimal() else name


def is_added(name: str) -> bool:
    """Whether this is the name of a part or a helper, which no model's file asks for."""
    return HELPER_MARK in name or whole_name(name) != name


def node_label(index: int | None, name: str, op: str) -> str:
    """How a message refers to a node, in whatever form the model is at the time."""
    place = "" if index is None else f" {index}"
    return f"node{place} {name!r} ({op})"
