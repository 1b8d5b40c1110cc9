"""The command."""

import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean

import click

import opdock
from benchmarks.arm.cores import CORES, Core
from benchmarks.arm.estimate import estimates, profile
from benchmarks.arm.recording import BUILD, record
from benchmarks.report import Page, Section, figure, ratio, table
from benchmarks.runtimes import LITERT, OPDOCK, OPDOCK_IN_FLOAT16, Runtime
from benchmarks.subjects import Subject, default_arguments, subject_of

_MILLION = 1e6
_PROFILED_FUNCTIONS = 12
_PACKAGE_OF_TOOL = {"qemu-aarch64": "qemu-user", "llvm-mca-19": "llvm-19", "cc": "gcc"}


@click.command()
@click.argument("models", metavar="[MODEL.tflite]...", nargs=-1)
@click.option(
    "--core", "names", type=click.Choice(list(CORES)), multiple=True, help="Only this core."
)
@click.option("--profile", "profiles", is_flag=True, help="Also list opdock's slowest functions.")
@click.option("--float16", is_flag=True, help="Have neon compute in float16; LiteRT does not.")
@click.option(
    "--write",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Put the table in this page.",
)
def main(
    models: tuple[str, ...],
    names: tuple[str, ...],
    profiles: bool,
    float16: bool,
    write: Path | None,
) -> None:
    """Estimate the cycles of one run on Arm cores, for opdock and for LiteRT.

    It uses the build of tools/aarch64.py, so run that first.
    """
    _check_tools()
    try:
        page = write and Page(write)
        subjects = list(map(subject_of, models or default_arguments("arm/models.txt")))
        cores = [CORES[name] for name in names or CORES]
        own = OPDOCK_IN_FLOAT16 if float16 else OPDOCK
        columns = {core: list(_cycles(core, own, subjects, profiles)) for core in cores}
        section = Section(_table(subjects, columns))
        click.echo(section.markdown)
        if page:
            page.replace("arm", section)
            page.save()
    except (opdock.OpdockError, subprocess.CalledProcessError) as error:
        raise click.ClickException(str(error)) from error


def _check_tools() -> None:
    if missing := [package for tool, package in _PACKAGE_OF_TOOL.items() if not shutil.which(tool)]:
        raise click.ClickException(f"install Debian's {' and '.join(missing)}")
    if not (BUILD / "packages" / "ai_edge_litert").exists():
        raise click.ClickException(f"run: {sys.executable} tools/aarch64.py --for-benchmarks")


def _cycles(
    core: Core, own: Runtime, subjects: list[Subject], profiles: bool
) -> Iterator[tuple[float, float]]:
    """opdock's and LiteRT's, for each subject."""
    jobs = [(runtime, x.path, x.arrays) for x in subjects for runtime in (own, LITERT)]
    recording = record(core, jobs)
    in_turns = estimates(recording, core)
    for subject, ours, theirs in zip(subjects, in_turns, in_turns, strict=True):
        if profiles:
            click.echo(f"{subject.name} on {core.name}\n\n{_listing(profile(recording, ours))}\n")
        yield ours.cycles(), theirs.cycles()


def _listing(functions: Counter[str]) -> str:
    slowest = functions.most_common(_PROFILED_FUNCTIONS)
    return "\n".join(f"{cycles / _MILLION:10.3f} million  {name}" for name, cycles in slowest)


def _table(subjects: list[Subject], columns: dict[Core, list[tuple[float, float]]]) -> str:
    rows = [
        [x.name, x.kind, *(f"{ratio(*pair)} ({figure(pair[0] / _MILLION)})" for pair in pairs)]
        for x, *pairs in zip(subjects, *columns.values(), strict=True)
    ]
    means = (geometric_mean(ours / theirs for ours, theirs in x) for x in columns.values())
    header = ["Ratio (opdock's millions of cycles)", "Type", *(core.name for core in columns)]
    return table(header, [*rows, ["Mean", "", *map(ratio, means)]], text_columns=2)


if __name__ == "__main__":
    main(prog_name="python -m benchmarks.arm")
