"""`opdock exec`. It imports little, since every program that it starts waits for that."""

import os
import sys
from pathlib import Path

import click

from opdock.compat import replace_runtimes

_EXAMPLES = """\b
Examples:
  opdock exec detect.py photo.jpg
  opdock exec --backends acme,neon,cpu -m piper --model voice.onnx
"""


@click.command(epilog=_EXAMPLES, context_settings={"allow_interspersed_args": False})
@click.option("--backends", metavar="A,B", multiple=True, help="Backends in order of preference.")
@click.option("--threads", type=int, metavar="N", help="Threads for one run, whatever it asks for.")
@click.option("--config", type=click.Path(path_type=Path), help="A TOML file of settings.")
@click.option("-m", "is_module", is_flag=True, help="PROGRAM is a module, and not a script.")
@click.argument("program")
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def exec(
    backends: tuple[str, ...],
    threads: int | None,
    config: Path | None,
    is_module: bool,
    program: str,
    arguments: tuple[str, ...],
) -> None:
    """Run a Python program with opdock in the place of ONNX Runtime and LiteRT.

    Everything after PROGRAM is the program's own.
    """
    replace_runtimes(backends or None, threads, config)
    # The program takes this process over, so its signals and its exit status are its own.
    os.execv(sys.executable, [sys.executable, "-m" if is_module else "--", program, *arguments])
