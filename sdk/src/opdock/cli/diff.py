"""`opdock diff`."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from opdock.cli.array_files import save_archive
from opdock.cli.feeds import Feed, InputOptions
from opdock.cli.options import FILE, ModelOptions, json_option, with_inputs, with_model
from opdock.cli.output import (
    note,
    plugins_to_stderr,
    print_json,
    print_line,
    print_table,
    refuse_to_overwrite,
)
from opdock.errors import OpdockError
from opdock.files import whole_file
from opdock.ops import Custom
from opdock.runtime.loaded import LoadedModel
from opdock.settings import Settings, resolve_settings
from opdock.testing.diff import Comparison, Finding, NodeErrors, compare
from opdock.testing.reproduce import Reproduction

_EXAMPLES = """\b
Examples:
  opdock diff model.tflite photo.jpg --backends acme,cpu --against cpu
  opdock diff model.tflite --config placement.toml --save test_case.py
"""


@click.command(epilog=_EXAMPLES)
@with_model
@with_inputs
@click.option("--against", metavar="A,B", help="The backends to trust.  [default: the reference]")
@click.option("--save", type=FILE, metavar="TEST.py", help="Write the first wrong node as a test.")
@json_option
def diff(
    model_options: ModelOptions,
    input_options: InputOptions,
    against: str | None,
    save: Path | None,
    as_json: bool,
) -> int:
    """Find the first node where two placements disagree.

    A node's own error is taken on identical inputs, and its accumulated error on those that its
    own side gave it. Inputs that are not given are noise. The exit status is 1 if a node is over
    its tolerance, or if nodes that are right one by one are wrong when compiled together.
    """
    if save and save.suffix != ".py":
        raise click.UsageError(f"--save must end in .py, unlike {save}")
    with (
        plugins_to_stderr(),
        model_options.load() as model,
        _trusted(model, against) as trusted,
    ):
        feed = Feed(model, input_options)
        for path in [save, save.with_suffix(".npz")] if save else []:
            refuse_to_overwrite(path, model_options.paths + feed.paths)
        comparison = compare(model, trusted, feed.arrays(random=True))
    if as_json:
        print_json(_record(comparison))
    else:
        _print(comparison)
    if save and comparison.first:
        _save(save, comparison.first, model.settings)
    return 1 if comparison.first else 0


def _trusted(model: LoadedModel, against: str | None) -> LoadedModel:
    """No placement rule applies. What the reference lacks stays where it is."""
    active = model.compiler.backends
    if against is None:
        against = ",".join([active.reference("diff without --against").id, *active.by_id])
    backends = resolve_settings(against, config={}).backends
    settings = replace(model.settings, backends=backends, op_rules={}, node_rules={})
    return LoadedModel.open(model.file, settings, model.signature_name)


def _print(comparison: Comparison) -> None:
    rows = [("#", "op", "backend", "type", "own error", "accumulated", "name")]
    for row in comparison.nodes:
        node = row.node
        index = "" if node.index is None else str(node.index)
        errors = _text(row.own), _text(row.accumulated)
        name = f"{node.name}  <- over tolerance" if row.is_over else node.name
        rows.append((index, node.op, row.backend, node.outputs[0].type_name, *errors, name))
    print_table(rows, right=(4, 5))
    print_line()
    for name, error in comparison.outputs.items():
        amount = "has another shape" if error is None else f"is off by at most {_text(error)}"
        print_line(f"The output {name!r} {amount}.")
    for backend, lines in comparison.allowances.items():
        for line in lines:
            print_line(f"Allowed, as {backend} declares: {line}")
    if first := comparison.first:
        print_line(f"First over tolerance: {first.node} on {first.backend}: {first.problem}")
    else:
        print_line("Every node is within its tolerance.")


def _text(error: float | None) -> str:
    return "-" if error is None else f"{error:.3g}"


def _record(comparison: Comparison) -> dict[str, Any]:
    def number(error: float | None) -> float | str | None:
        return "inf" if error == math.inf else error  # which JSON has no number for

    def identity(row: Finding | NodeErrors) -> dict[str, Any]:
        node = row.node
        return {"index": node.index, "op": node.op, "name": node.name, "backend": row.backend}

    nodes = [
        {
            **identity(row),
            "own_error": number(row.own),
            "accumulated_error": number(row.accumulated),
            "over_tolerance": row.is_over,
        }
        for row in comparison.nodes
    ]
    first = comparison.first
    stretch = [node.name for node in first.case.graph.nodes] if first else []
    return {
        "nodes": nodes,
        "outputs": {name: number(error) for name, error in comparison.outputs.items()},
        "allowances": comparison.allowances,
        "first": first and {**identity(first), "problem": first.problem, "stretch": stretch},
    }


def _save(path: Path, finding: Finding, settings: Settings) -> None:
    if any(isinstance(node.attrs, Custom) for node in finding.case.graph.nodes):
        raise OpdockError(f"cannot write {path}: the reference cannot judge a custom operator")
    test = Reproduction(finding.case, finding.backend, settings)
    archive = path.with_suffix(".npz")
    with whole_file(path) as source, whole_file(archive) as arrays:
        source.write(test.source(finding.node.op, saved=True).encode())
        source.flush()  # so that a full disk is met before either file is replaced
        save_archive(arrays, test.arrays)
    note(f"wrote {path} and {archive}; run it with pytest")
