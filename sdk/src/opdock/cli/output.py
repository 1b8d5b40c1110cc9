"""Where commands write: results to stdout or to a file, remarks to stderr."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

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


@contextmanager
def whole_file(path: Path) -> Iterator[BinaryIO]:
    """A stream that becomes `path` when the block ends well, and leaves no trace otherwise."""
    if path.exists() and not path.is_file():
        raise OpdockError(f"cannot write {path}: it is not a regular file")
    target = path.resolve()
    draft = target.with_name(f".opdock-{os.urandom(6).hex()}.part")
    try:
        with draft.open("xb") as stream:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    except BrokenPipeError:
        raise  # stdout's, from within the block
    except OSError as error:
        raise OpdockError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        if draft.exists():
            draft.unlink()


def refuse_to_overwrite(output: Path | None, sources: Sequence[Path]) -> None:
    """Raise if `output` is one of the files that the command reads."""
    if output is None or not output.exists():
        return
    if any(source.exists() and output.samefile(source) for source in sources):
        raise OpdockError(f"cannot write {output}: the command also reads it")
