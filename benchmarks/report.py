"""Figures as Markdown, and the page that holds them."""

import importlib.metadata
import math
import platform
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import opdock
from benchmarks.runtimes import LITERT, ONNXRUNTIME, OPDOCK
from opdock.files import whole_file
from opdock.settings import Settings
from opdock.text import printable

MILLI, MICRO, MEBI = 1e3, 1e6, 1 << 20

# An underscore between letters or digits is no emphasis, and names are full of those.
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$]|(?<![^\W_])_|_(?![^\W_])")
_MACHINE = "machine"


@dataclass(frozen=True)
class Section:
    markdown: str
    chart: str | None = None
    """SVG, which is saved beside the page under the page's name."""


def figure(value: float) -> str:
    """At least three significant digits, and never an exponent."""
    decimals = max(0, 2 - math.floor(math.log10(value))) if value > 0 else 0
    return f"{value:,.{decimals}f}"


def ratio(numerator: float, denominator: float = 1) -> str:
    return f"{numerator / denominator:.2f}" if denominator else "-"


def table(header: Sequence[str], rows: Iterable[Sequence[str]], *, text_columns: int = 1) -> str:
    """The columns after the first `text_columns` hold numbers."""
    cells = [[_MARKUP.sub(r"\\\g<0>", printable(cell)) for cell in row] for row in (header, *rows)]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    rules = ["-" * (n - 1) + ("-" if at < text_columns else ":") for at, n in enumerate(widths)]
    lines = []
    for row in (cells[0], rules, *cells[1:]):
        padded = (
            cell.ljust(widths[at]) if at < text_columns else cell.rjust(widths[at])
            for at, cell in enumerate(row)
        )
        lines.append(f"| {' | '.join(padded)} |")
    return "\n".join(lines)


def machine(model: opdock.Model) -> str:
    """The hardware and the versions. `model` tells which backends the settings choose."""
    devices = ", ".join(f"{name} ({device})" for name, device in model.plan.backends.items())
    versions = [f"Python {platform.python_version()}"]
    for runtime in (OPDOCK, LITERT, ONNXRUNTIME):
        with suppress(importlib.metadata.PackageNotFoundError):
            versions.append(f"{runtime.name} {importlib.metadata.version(runtime.distribution)}")
    system = f"{Settings().thread_count} cores, {platform.system()} on {platform.machine()}"
    return f"Measured on {_processor()}, {system}, with {devices}.\n{', '.join(versions)}."


def _processor() -> str:
    listing = Path("/proc/cpuinfo")
    text = listing.read_text() if listing.exists() else ""
    facts = dict(re.findall(r"^(.+?)\s*: (.+)$", text, re.MULTILINE))
    name = facts.get("model name") or facts.get("Model") or platform.processor() or "a processor"
    kinds = [f"{key} {facts[key]}" for key in ("cpu family", "model", "CPU part") if key in facts]
    return f"{name} ({', '.join(kinds)})" if kinds else name


class Page:
    """A Markdown file in which `<!-- NAME -->` and `<!-- /NAME -->` enclose each part's tables."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._text = path.read_text(encoding="utf-8")
        self._chart: str | None = None

    def name_machine(self, machine: str, *, is_partial: bool) -> None:
        before = self._text
        self.replace(_MACHINE, Section(machine))
        if is_partial and self._text != before:
            raise opdock.ConfigError(
                f"{self._path} was measured on another machine or other versions, so run every part"
            )

    def replace(self, name: str, section: Section) -> None:
        head, opening, rest = self._text.partition(f"<!-- {name} -->\n")
        _, closing, tail = rest.partition(f"<!-- /{name} -->")
        if not closing:
            raise opdock.ConfigError(f"{self._path} has no <!-- {name} --> and <!-- /{name} -->")
        self._text = f"{head}{opening}\n{section.markdown}\n\n{closing}{tail}"
        self._chart = section.chart or self._chart

    def save(self) -> None:
        for path, text in (self._path, self._text), (self._path.with_suffix(".svg"), self._chart):
            if text is not None:
                with whole_file(path) as stream:
                    stream.write(text.encode())
