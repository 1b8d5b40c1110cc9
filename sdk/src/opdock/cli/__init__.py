"""The `opdock` command. Each subcommand is the function of that name in the module of that name."""

import importlib
import io
import logging
import sys
import warnings
from contextlib import suppress
from typing import Any, NoReturn

import click

from opdock import __version__
from opdock.errors import OpdockError, describe, unknown_name
from opdock.text import printable

COMMANDS = (
    "run",
    "exec",
    "compile",
    "inspect",
    "explain",
    "backends",
    "bench",
    "tune",
    "new",
    "conform",
    "diff",
    "coverage",
)

_INTERRUPTED = 130
_EXAMPLES = """\b
Examples:
  opdock run model.tflite photo.jpg --labels labels.txt
  opdock explain model.tflite --backends neon,cpu
  opdock bench model.tflite --profile
"""

_log = logging.getLogger(__name__)


class _Commands(click.Group):
    """Imports a command only when it is asked for, and reports a user's mistake in one line."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in COMMANDS:
            raise click.UsageError(unknown_name("command", cmd_name, COMMANDS), ctx)
        command: click.Command = getattr(
            importlib.import_module(f"{__name__}.{cmd_name}"), cmd_name
        )
        return command

    def main(self, *args: Any, **kwargs: Any) -> NoReturn:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # a name may not fit the locale
        kwargs["standalone_mode"] = False
        try:
            with warnings.catch_warnings():
                warnings.showwarning = _show_warning
                status: int | None = super().main(*args, **kwargs)
        except click.UsageError as error:
            command = error.ctx.command_path if error.ctx else "opdock"
            _fail(f"{error.format_message()} (see '{command} --help')", error.exit_code)
        except click.ClickException as error:
            _fail(error.format_message(), error.exit_code)
        except (OpdockError, MemoryError, OSError) as error:
            _log.debug("the command failed", exc_info=True)
            _fail(_stdout_failure() or describe(error))
        except click.Abort:
            _fail("interrupted", _INTERRUPTED)
        sys.exit(status or 0)


def _show_warning(message: Warning | str, *origin: object, **destination: object) -> None:
    click.echo(f"opdock: warning: {printable(str(message))}", err=True)


def _stdout_failure() -> str | None:
    """Why stdout cannot be written, if so. It is then closed, or Python would try again at exit."""
    try:
        sys.stdout.flush()
    except OSError as error:
        with suppress(OSError):
            sys.stdout.close()
        return f"cannot write to stdout: {error.strerror}"
    return None


def _fail(message: str, status: int = 1) -> NoReturn:
    lines = map(printable, message.split("\n"))
    click.echo("opdock: error: " + "\n".join(lines), err=True)
    sys.exit(status)


@click.group(
    "opdock",
    cls=_Commands,
    invoke_without_command=True,
    epilog=_EXAMPLES,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, message="opdock %(version)s")
@click.option("-v", "--verbose", is_flag=True, help="Show the log, and the traceback of an error.")
@click.pass_context
def main(context: click.Context, verbose: bool) -> None:
    """Run TFLite, Circle and ONNX models on backends that are installed with pip."""
    if verbose:
        logging.basicConfig(format="%(name)s: %(message)s")
        logging.getLogger("opdock").setLevel(logging.DEBUG)
    if context.invoked_subcommand is None:
        click.echo(context.get_help())
