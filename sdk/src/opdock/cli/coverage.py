"""`opdock coverage`."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import redirect_stderr
from dataclasses import asdict
from io import StringIO
from pathlib import Path
from typing import Any

import click

from opdock.backend.registry import Registry
from opdock.cli.feeds import Feed, InputOptions
from opdock.cli.options import FILE, config_option, json_option
from opdock.cli.output import note, plugins_to_stderr, print_json, print_line, print_table
from opdock.errors import ConfigError, InputError, OpdockError
from opdock.formats.file import ModelFile
from opdock.ir import Array
from opdock.runtime.loaded import LoadedModel
from opdock.settings import resolve_settings
from opdock.testing.coverage import Coverage, Missing, measure, ranked

_SUFFIXES = (".tflite", ".circle", ".onnx", ".opdock", ".zip")
_MOST_LISTED = 15
_LEAST_LENGTH = 256
_EXAMPLES = """\b
Examples:
  opdock coverage models/ --backend acme
  opdock coverage models/ --backend acme --json
"""


@click.command(epilog=_EXAMPLES)
@click.argument("folder", type=FILE)
@click.option("--backend", required=True, metavar="ID", help="The backend to ask.")
@config_option
@json_option
def coverage(folder: Path, backend: str, config: Path | None, as_json: bool) -> int:
    """Show how much of each model in FOLDER a backend takes, and what it misses most.

    The backend compiles nothing. A model that cannot be run is listed with its error, and the exit
    status is then 1.
    """
    settings = resolve_settings(config=config)
    paths = list(_models(folder, set()))
    if not paths:
        raise InputError(f"there is no model in {folder}")
    results: dict[str, Coverage] = {}
    errors: dict[str, str] = {}
    with plugins_to_stderr():
        Registry().get(backend)
        for path in paths:
            name = str(path if path == folder else path.relative_to(folder))
            try:
                results[name] = measure(ModelFile.open(path), backend, settings, _noise)
            except ConfigError:
                raise
            except OpdockError as error:
                errors[name] = str(error)
                note(f"opdock: {name} is left out: {str(error).splitlines()[0]}")
    missing = ranked(one for result in results.values() for one in result.missing)
    if as_json:
        models = [_entry(name, result) for name, result in results.items()]
        models += [{"file": name, "error": error} for name, error in errors.items()]
        print_json({"backend": backend, "models": models, "missing": [*map(asdict, missing)]})
    else:
        _print(results, missing)
    return 1 if errors else 0


def _models(path: Path, visited: set[Path]) -> Iterator[Path]:
    """Those at any depth, in the order of their names. An nnpackage is a folder itself."""
    if not path.is_dir() or (path / "metadata/MANIFEST").is_file():
        if not visited or path.is_dir() or path.suffix.lower() in _SUFFIXES:
            yield path
    elif path.resolve() not in visited:
        visited.add(path.resolve())
        for member in sorted(path.glob("[!.]*")):
            yield from _models(member, visited)


def _noise(model: LoadedModel) -> Sequence[Array]:
    """An open last axis is usually that of a sound, which must be longer than a window."""
    specs = model.signature.inputs
    shapes = tuple(
        f"{spec.name}={[*likely[:-1], max(likely[-1], _LEAST_LENGTH)]}"
        for spec, likely in zip(specs, model.default_shapes(specs), strict=True)
        if spec.shape and spec.shape[-1] is None and spec.dtype.kind == "f"
    )
    with redirect_stderr(StringIO()):  # what each input was filled with is of no interest here
        return Feed(model, InputOptions(random=True, shapes=shapes)).arrays()


def _entry(name: str, result: Coverage) -> dict[str, Any]:
    return {"file": name, **{key: x for key, x in vars(result).items() if key != "missing"}}


def _print(results: Mapping[str, Coverage], missing: Sequence[Missing]) -> None:
    rows: list[Sequence[str]] = [("model", "nodes", "", "multiply-adds", "", "partitions")]
    for name, x in results.items():
        nodes = f"{x.nodes_taken} of {x.nodes}", _share(x.nodes_taken, x.nodes)
        work = f"{x.multiply_adds_taken:,}", _share(x.multiply_adds_taken, x.multiply_adds)
        rows.append((name, *nodes, *work, str(x.partitions)))
    print_table(rows, right=range(1, 6))
    if missing:
        rows = [("missing", "models", "nodes", "multiply-adds", "partitions merged", "reason")]
        for one in missing[:_MOST_LISTED]:
            counts = one.models, one.nodes, one.multiply_adds, one.partitions_merged
            rows.append((one.op, *(f"{count:,}" for count in counts), one.reason))
        print_line()
        print_table(rows, right=range(1, 5))
    if len(missing) > _MOST_LISTED:
        print_line(f"and {len(missing) - _MOST_LISTED} more, which --json lists")


def _share(part: int, whole: int) -> str:
    """Rounded down, so that 100% means all."""
    return f"{1000 * part // whole / 10:.1f}%" if whole else "-"
