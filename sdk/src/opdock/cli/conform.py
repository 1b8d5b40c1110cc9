"""`opdock conform`."""

import faulthandler
import sys
from contextlib import nullcontext
from pathlib import Path

import click

from opdock.cli.options import config_option, json_option, threads_option
from opdock.cli.output import plugins_to_stderr, print_json
from opdock.testing.conformance import suite
from opdock.testing.conformance.harness import open_harness

_EXAMPLES = """\b
Examples:
  opdock conform acme
  opdock conform acme --ops Conv2D,graphs --effort 10 --seed 7
"""


@click.command(epilog=_EXAMPLES)
@click.argument("backend")
@click.option("--ops", metavar="A,B", help="Only these operators. 'graphs' tests several at once.")
@click.option("--seed", type=int, default=0, metavar="N", help="Picks other cases.")
@click.option("--effort", type=float, default=1.0, metavar="X", help="Scales the number of cases.")
@threads_option
@config_option
@json_option
def conform(
    backend: str,
    ops: str | None,
    seed: int,
    effort: float,
    threads: int | None,
    config: Path | None,
    as_json: bool,
) -> int:
    """Test a backend against the contract and the reference.

    The exit status is 0 only if it conforms. A failure is printed as a test that can be pasted.
    """
    if sys.__stderr__:
        faulthandler.enable(sys.__stderr__)  # so that a native crash shows where it was
    chosen = None if ops is None else [op.strip() for op in ops.split(",")]
    # With --json, the progress and whatever a plugin prints must not spoil the report.
    aside = plugins_to_stderr() if as_json else nullcontext()
    with aside, open_harness(backend, threads, config) as harness:
        report = suite.conform(harness, chosen, seed=seed, effort=effort, show=click.echo)
    if as_json:
        print_json(report.to_dict())
    else:
        click.echo(f"\n{report.conclusion()}")
    return 0 if report.conforms else 1
