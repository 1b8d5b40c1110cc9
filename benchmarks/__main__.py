"""The command."""

from importlib.util import find_spec
from pathlib import Path

import click

import opdock
from benchmarks import footprint, jobs, kernels, latency, scaling, small
from benchmarks.networks import Network
from benchmarks.options import models_argument, seconds_option
from benchmarks.report import Page, machine
from benchmarks.runtimes import LITERT
from benchmarks.subjects import default_arguments
from benchmarks.workload import Workload
from opdock.settings import Settings

PARTS = {
    "latency": latency.measure,
    "small": small.measure,
    "jobs": jobs.measure,
    "kernels": kernels.measure,
    "footprint": footprint.measure,
    "scaling": scaling.measure,
}
_EXAMPLES = """\b
Examples:
  python -m benchmarks model.tflite detector.onnx@1,3,320,320
  python -m benchmarks --part kernels
  python -m benchmarks --write docs/performance.md
"""


@click.command(epilog=_EXAMPLES)
@models_argument
@click.option(
    "--part", "parts", type=click.Choice(list(PARTS)), multiple=True, help="Run only this part."
)
@click.option(
    "--threads",
    type=click.IntRange(min=1),
    multiple=True,
    help="A thread count for latency.  [default: 1, and every core]",
)
@seconds_option
@click.option(
    "--write",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Put the tables in this page, and the chart beside it.",
)
def main(
    models: tuple[str, ...],
    parts: tuple[str, ...],
    threads: tuple[int, ...],
    seconds: float,
    write: Path | None,
) -> None:
    """Measure opdock beside LiteRT, or ONNX Runtime for .onnx, and print Markdown tables.

    SHAPE is for the inputs that have open sizes. --part and --threads may be repeated.
    """
    if find_spec("ai_edge_litert") is None:
        raise click.ClickException(f"the peer is missing: pip install {LITERT.distribution}")
    counts = sorted(set(threads or (1, Settings().thread_count)))
    workload = Workload(models or default_arguments(), counts, seconds)
    try:
        _run(workload, [name for name in PARTS if name in parts or not parts], write)
    except opdock.OpdockError as error:
        raise click.ClickException(str(error)) from error


def _run(workload: Workload, parts: list[str], write: Path | None) -> None:
    description = machine(opdock.load(Network((1, 8, 8, 8)).conv(8).content()))
    page = write and Page(write)
    if page:
        page.name_machine(description, is_partial=len(parts) < len(PARTS))
    click.echo(description)
    for name in parts:
        section = PARTS[name](workload)
        click.echo(f"\n## {name.capitalize()}\n\n{section.markdown}")
        if page:
            page.replace(name, section)
    if page:
        page.save()


if __name__ == "__main__":
    main(prog_name="python -m benchmarks")
