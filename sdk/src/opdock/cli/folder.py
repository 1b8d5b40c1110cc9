"""Running a model on every file of a folder."""

import json
import stat
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from opdock.cli.errors import ArgumentError
from opdock.cli.output import note
from opdock.cli.run_reports import RunReport
from opdock.errors import InputError, OpdockError
from opdock.text import printable

INPUT_SUFFIXES = {
    *(".apng", ".avif", ".bmp", ".gif", ".heic", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg"),
    *(".pbm", ".pgm", ".png", ".pnm", ".ppm", ".tga", ".tif", ".tiff", ".webp"),
    *(".aif", ".aiff", ".au", ".caf", ".flac", ".mp3", ".oga", ".ogg", ".opus", ".w64", ".wav"),
    *(".npy", ".npz"),
}

_MOST_FILES_NAMED = 3


def run_folder(
    folder: Path,
    run_file: Callable[[Path], Iterable[RunReport]],
    write: Callable[[str], object],
    *,
    show_progress: bool,
) -> int:
    """Write a line of JSON for each run, and give the number of files that failed."""
    files = _members(folder)
    failures = 0
    with _progress(files, visible=show_progress) as (tracked, complain):
        for file in tracked:
            try:
                for report in run_file(file):
                    write(json.dumps({"file": str(file), **report.to_dict()}) + "\n")
            except ArgumentError:
                raise
            except OpdockError as error:
                failures += 1
                complain(str(error) if str(file) in str(error) else f"{file}: {error}")
                write(json.dumps({"file": str(file), "error": str(error)}) + "\n")
    note(f"{len(files) - failures} of {len(files)} file(s) ran")
    return failures


def _members(folder: Path) -> list[Path]:
    """The pictures, sounds and arrays, and whatever might hold some but cannot be looked into."""
    members: list[Path] = []
    others: list[Path] = []
    for path, is_readable in _walk(folder):
        is_wanted = path.suffix.lower() in INPUT_SUFFIXES or not is_readable
        (members if is_wanted else others).append(path)
    if not members:
        raise InputError(f"the folder {folder} holds no pictures, sounds or arrays")
    if others:
        named = ", ".join(map(str, sorted(others)[:_MOST_FILES_NAMED]))
        note(f"passing over {len(others)} file(s) of other kinds, such as {named}")
    return sorted(members)


def _walk(root: Path) -> Iterator[tuple[Path, bool]]:
    """Each file that is not hidden, and each broken link and closed folder, which are unreadable.

    A folder that links lead to is entered once. Links wait their turn, so that a folder which can
    be reached without one keeps its own name.
    """
    folders, entered = deque([root]), set()
    while folders:
        folder = folders.popleft()
        if (real := folder.resolve()) in entered:
            continue
        entered.add(real)
        try:
            visible = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
        except OSError:
            yield folder, False
            continue
        for path in visible:
            try:
                mode = path.stat().st_mode
            except OSError:
                yield path, False
                continue
            if stat.S_ISREG(mode):
                yield path, True
            elif stat.S_ISDIR(mode):
                (folders.append if path.is_symlink() else folders.appendleft)(path)


@contextmanager
def _progress(
    files: list[Path], *, visible: bool
) -> Iterator[tuple[Iterable[Path], Callable[[str], None]]]:
    """The files, counted off on a bar, and a way to write a line above that bar."""
    if not visible:
        yield files, note
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True, markup=False, emoji=False, highlight=False)
    parts = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*parts, console=console, redirect_stdout=False) as bar:
        yield bar.track(files, description=""), lambda line: console.print(printable(line))
