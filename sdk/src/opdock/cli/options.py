"""Options that commands share. Each group reaches the command as one object."""

import functools
import math
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeAlias

import click

from opdock.cli.feeds import InputOptions
from opdock.cli.output import plugins_to_stderr
from opdock.formats.file import ModelFile
from opdock.records import dataclass
from opdock.runtime.loaded import LoadedModel
from opdock.settings import resolve_settings

Decorator: TypeAlias = Callable[[Callable[..., Any]], Callable[..., Any]]

FILE = click.Path(path_type=Path, readable=False)
"""A path that is not checked here, so that whoever opens it words the error."""


@dataclass(frozen=True)
class ModelOptions:
    path: Path
    backend_lists: tuple[str, ...]
    """One for each `--backends`. Commands that compare take several; the others join them."""
    threads: int | None
    config: Path | None
    signature: str | None

    @property
    def backends(self) -> str | None:
        return ",".join(self.backend_lists) if self.backend_lists else None

    @property
    def paths(self) -> list[Path]:
        """The files that loading reads."""
        return [self.path] if self.config is None else [self.path, self.config]

    def load(self, backends: str | None = None) -> LoadedModel:
        """The model, on `backends` if they are given and else as the options say."""
        chosen = self.backends if backends is None else backends
        with plugins_to_stderr():
            settings = resolve_settings(chosen, self.threads, self.config)
            return LoadedModel.open(ModelFile.open(self.path), settings, self.signature)


class _Numbers(click.ParamType):  # type: ignore[type-arg,unused-ignore]
    name = "numbers"

    def convert(self, value: Any, param: Any, ctx: Any) -> tuple[float, ...]:
        try:
            numbers = tuple(map(float, value.split(",")))
        except ValueError:
            numbers = (math.nan,)
        if not all(map(math.isfinite, numbers)):
            self.fail(f"{value!r} is not a number, or numbers between commas", param, ctx)
        return numbers


class _Seconds(click.FloatRange):
    def convert(self, value: Any, param: Any, ctx: Any) -> float:
        seconds: float = super().convert(value, param, ctx)
        if math.isnan(seconds):  # which is in every range, and a deadline that never comes
            self.fail(f"{value!r} is not a number", param, ctx)
        return seconds


SECONDS = _Seconds(0, 24 * 60 * 60)


def _group(keyword: str, bundle: Any, *parameters: Decorator) -> Decorator:
    """Add `parameters` to a command, which gets them as the dataclass `bundle` under `keyword`."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(command)
        def bundled(*arguments: Any, **values: Any) -> Any:
            own = {field.name: values.pop(field.name) for field in fields(bundle)}
            return command(*arguments, **values, **{keyword: bundle(**own)})

        decorated: Callable[..., Any] = bundled
        for parameter in reversed(parameters):
            decorated = parameter(decorated)
        return decorated

    return decorate


json_option: Decorator = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
model_argument: Decorator = click.argument("path", metavar="MODEL", type=FILE)
config_option: Decorator = click.option("--config", type=FILE, help="A TOML file of settings.")
threads_option: Decorator = click.option(
    "--threads", type=int, metavar="N", help="Threads for one run."
)
signature_option: Decorator = click.option(
    "--signature", metavar="NAME", help="A named signature of the model."
)
shape_option: Decorator = click.option(
    "--shape",
    "shapes",
    metavar="[NAME=]1,3,H,W",
    multiple=True,
    help="The shape of an input that has open sizes, or a size that the file names. Repeatable.",
)

with_model = _group(
    "model_options",
    ModelOptions,
    model_argument,
    click.option(
        "--backends",
        "backend_lists",
        metavar="A,B",
        multiple=True,
        help="Backends in order of preference.",
    ),
    threads_option,
    config_option,
    signature_option,
)

with_inputs = _group(
    "input_options",
    InputOptions,
    click.argument("arguments", metavar="[[NAME=]INPUT]...", nargs=-1),
    click.option("--random", is_flag=True, help="Fill inputs that are not given with noise."),
    click.option(
        "--seed", type=click.IntRange(min=0), default=0, metavar="N", help="The noise's seed."
    ),
    shape_option,
    click.option(
        "--mean",
        type=_Numbers(),
        metavar="M[,M,M]",
        help="Subtracted from pixels, which run from 0 to 255.",
    ),
    click.option("--std", type=_Numbers(), metavar="S[,S,S]", help="Then divides them."),
    click.option(
        "--sample-rate",
        type=click.IntRange(1, 768_000),
        metavar="HZ",
        help="The rate at which the model takes sound.  [default: its own, or 16000]",
    ),
)
