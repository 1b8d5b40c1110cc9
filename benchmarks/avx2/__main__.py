"""The command."""

import ctypes
import platform
import subprocess
import tempfile
from pathlib import Path

import click

import opdock
from benchmarks import latency
from benchmarks.options import models_argument, seconds_option
from benchmarks.report import Page, Section, machine
from benchmarks.subjects import default_arguments
from benchmarks.workload import Workload


@click.command()
@models_argument
@seconds_option
@click.option(
    "--write",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Put the tables in this page.",
)
def main(models: tuple[str, ...], seconds: float, write: Path | None) -> None:
    """Time whole models on one thread, as on a processor that has AVX2 and nothing newer."""
    _hold_to_avx2()
    try:
        page = write and Page(write)
        workload = Workload(models or default_arguments(), [1], seconds)
        description = machine(opdock.load(workload.subjects[0].path))
        section = Section(f"{description}\n\n{latency.measure(workload).markdown}")
        click.echo(section.markdown)
        if page:
            page.replace("avx2", section)
            page.save()
    except opdock.OpdockError as error:
        raise click.ClickException(str(error)) from error


def _hold_to_avx2() -> None:
    """This must come before any runtime's library is loaded: each asks the processor once."""
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        raise click.ClickException("this needs Linux on x86-64")
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_name("cpuid_mask.c"), f"{folder}/cpuid_mask.so"
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", f"-o{library}", source], check=True)
        if ctypes.CDLL(library).hold_to_avx2() != 0:
            raise click.ClickException("this machine cannot trap CPUID")


if __name__ == "__main__":
    main(prog_name="python -m benchmarks.avx2")
