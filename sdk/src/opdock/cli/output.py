"""Where commands write: results to stdout or to a file, remarks to stderr."""

import json
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, redirect_stdout
from pathlib import Path

import click

from opdock.errors import OpdockError
from opdock.text import columns, printable


def note(message: str) -> None:
    click.echo(printable(message), err=True)


def print_line(text: str = "") -> None:
    click.echo(printable(text))


def print_table(rows: Sequence[Sequence[str]], *, right: Sequence[int] = ()) -> None:
    click.echo("\n".join(columns(rows, right=right)))


def print_json(report: object) -> None:
    click.echo(json.dumps(report, indent=2))


def plugins_to_stderr() -> AbstractContextManager[object]:
    """Within this, what a plugin prints cannot spoil the results."""
    return redirect_stdout(sys.stderr)


def refuse_to_overwrite(output: Path | None, sources: Sequence[Path]) -> None:
    """Raise if `output` is one of the files that the command reads."""
    if output is None or not output.exists():
        return
    if any(source.exists() and output.samefile(source) for source in sources):
        raise OpdockError(f"cannot write {output}: the command also reads it")
