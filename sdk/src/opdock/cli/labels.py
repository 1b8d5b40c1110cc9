"""Label files: one name a line, with or without its index before it."""

import csv
import re
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import Self

from opdock.cli.errors import ArgumentError
from opdock.errors import InputError

_INDEXED = re.compile(r"(\d{1,9})(?:\s*[:,;=]\s*|\s+-\s+|[.)]?\s+)(\S.*)")
_PLURAL_ENDING = re.compile(r"(?<=\w\w)(ies|es|s|e|y)\b")  # and the endings that it replaces
_LINE_END = re.compile(r"\r\n?|\n")


class Labels:
    def __init__(self, text: str, origin: str = "the model") -> None:
        self._origin = origin
        self._lines = [line.strip() for line in _LINE_END.split(text.rstrip())]
        self._names = [line for line in self._lines if line]
        matches = filter(None, map(_INDEXED.fullmatch, self._names))
        indexed = {int(match[1]): match[2] for match in matches}
        has_indices = len(indexed) == len(self._names) and not _are_units(indexed.values())
        self._indexed = indexed if has_indices else {}

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            text = path.read_text(encoding="utf-8-sig")
            if path.suffix.lower() == ".csv":  # without a spreadsheet's quotes and empty cells
                rows = csv.reader(text.split("\n"))
                text = "\n".join(",".join(filter(None, row)) for row in rows)
            return cls(text, str(path))
        except csv.Error as error:
            raise InputError(f"the labels {path} are not valid CSV: {error}") from error
        except OSError as error:
            raise InputError(f"cannot read the labels {path}: {error.strerror}") from error
        except UnicodeDecodeError as error:
            raise InputError(f"the labels {path} are not UTF-8 text: {error}") from error

    @property
    def names(self) -> list[str]:
        """In the file's order."""
        return list(self._indexed.values()) or self._names

    def for_classes(self, count: int) -> list[str] | None:
        """A name for each of `count` classes, or `None` if the file is not for that many."""
        if self._indexed:
            first, last = min(self._indexed), max(self._indexed)
            if first == 1 and last == count == len(self._indexed):
                return [self._indexed[index + 1] for index in range(count)]
            if last == count - 1:
                return [self._indexed.get(index, "") for index in range(count)]
        # A blank line is a class without a name where the count says so, and else a gap.
        return next((lines for lines in (self._names, self._lines) if len(lines) == count), None)

    def for_values(self, values: list[float]) -> list[str | None]:
        """The name of the class that each value is the number of, if there is one."""
        names: dict[float, str] = dict(self._indexed.items() or enumerate(self._lines))
        return [names.get(value) for value in values]

    def misfit(self, classes: dict[str, int]) -> ArgumentError:
        """The error for outputs with these numbers of classes, none of which the file fits."""
        message = f"{self._origin} has {len(self._names)} labels"
        if not classes:
            return ArgumentError(f"{message}, but no output is a list of scores")
        counts = ", ".join(f"{name!r} has {count}" for name, count in classes.items())
        message += f", but the output {counts} classes"
        if len(self._names) + 1 in classes.values():
            message += "; if the model's class 0 is the background, add a first line for it"
        elif len(self._names) - 1 in classes.values():
            message += f"; if the first line, {self._names[0]!r}, is not a class, remove it"
        return ArgumentError(message)


def _are_units(names: Collection[str]) -> bool:
    """Whether only their numbers tell most of the classes apart, as in "1 star" and "2 stars"."""
    stems = Counter(_PLURAL_ENDING.sub("", name.casefold()) for name in names)
    repeated = sum(count for count in stems.values() if count > 1)
    return 2 * repeated > len(names)
