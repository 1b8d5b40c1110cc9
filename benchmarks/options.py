"""What the commands that time models share."""

import click

from opdock.cli.options import SECONDS

models_argument = click.argument("models", metavar="[MODEL[@SHAPE]]...", nargs=-1)
seconds_option = click.option(
    "--seconds",
    type=SECONDS,
    default=0.25,
    help="How long each side of a comparison runs.  [default: 0.25]",
)
