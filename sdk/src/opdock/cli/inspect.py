"""`opdock inspect`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from opdock.cli.contents import contents_of
from opdock.cli.feeds.pictures import normalization_text
from opdock.cli.feeds.shapes import narrowed
from opdock.cli.options import (
    config_option,
    json_option,
    model_argument,
    shape_option,
    signature_option,
)
from opdock.cli.output import print_json, print_line, print_table
from opdock.errors import locating
from opdock.formats.detect import read_model
from opdock.formats.file import ModelFile
from opdock.formats.source import Signature
from opdock.ir import Quantization
from opdock.runtime.default_shapes import default_shapes
from opdock.settings import resolve_settings

_LABELS_SHOWN = 3
_EXAMPLES = """\b
Examples:
  opdock inspect model.tflite
  opdock inspect model.onnx --shape 1,3,320,320 --json
"""


@click.command(epilog=_EXAMPLES)
@model_argument
@shape_option
@signature_option
@config_option
@json_option
def inspect(
    path: Path, shapes: tuple[str, ...], signature: str | None, config: Path | None, as_json: bool
) -> None:
    """Show a model's inputs, outputs, metadata, operators, work and weights, with no backend."""
    limits = resolve_settings(config=config).limits
    file = ModelFile.open(path)
    with locating(file.name):
        source = read_model(file, limits)
    chosen = source.signature(signature)
    sizes = default_shapes(chosen, narrowed(chosen, shapes), source.layout)
    contents = contents_of(source, chosen, sizes, limits)
    if as_json:
        print_json(contents)
    else:
        _print_contents(contents, chosen)


def _print_contents(contents: dict[str, Any], signature: Signature) -> None:
    ports = [("input", signature.caller_inputs), ("output", signature.caller_outputs)]
    print_table(
        [
            (role, spec.name, str(spec), _quantization_text(spec.quantization))
            for role, specs in ports
            for spec in specs
        ]
    )
    print_line()
    if stated := list(_metadata_rows(contents)):
        print_table(stated)
        print_line()
    foreign = contents["foreign_operators"]
    rows = [(op, str(count), foreign.get(op, "")) for op, count in contents["operators"].items()]
    print_table([("operator", "count", ""), *rows], right=(1,))
    print_line()
    by_type = ", ".join(f"{n:,} {name}" for name, n in contents["weight_bytes_by_type"].items())
    facts = {
        "format": contents["format"],
        "signatures": ", ".join(contents["signatures"]),
        "state": ", ".join(contents["state"]),
        "multiply-adds": _work_text(contents, signature),
        "weight bytes": f"{contents['weight_bytes']:,}" + (f" ({by_type})" if by_type else ""),
    }
    print_table([fact for fact in facts.items() if fact[1]])


def _metadata_rows(contents: dict[str, Any]) -> Iterator[tuple[str, str, str]]:
    for tensor in contents["inputs"] + contents["outputs"]:
        name, stated = tensor["name"], tensor["metadata"]
        if stated["mean"] or stated["std"]:
            yield "normalization", name, normalization_text(stated["mean"], stated["std"])
        if stated["sample_rate"]:
            yield "sample rate", name, f"{stated['sample_rate']:,} Hz"
        if stated["channels"]:
            yield "channels", name, str(stated["channels"])
        if labels := stated["labels"]:
            shown = labels if len(labels) <= _LABELS_SHOWN else [*labels[:_LABELS_SHOWN], "..."]
            yield "labels", name, f"{len(labels):,}: {' | '.join(shown)}"


def _quantization_text(quantization: Quantization | None) -> str:
    if quantization is None:
        return ""
    if quantization.axis is not None:
        return f"{quantization.scales.size} scales along axis {quantization.axis}"
    return f"scale {quantization.scale:.9g}, zero point {quantization.zero_point}"


def _work_text(contents: dict[str, Any], signature: Signature) -> str:
    work, gap = contents["multiply_adds"], contents["multiply_adds_incomplete"]
    text = "unknown"
    if work is not None:
        text = f"at least {work:,}" if gap else f"{work:,}"
    shapes = contents["multiply_adds_shapes"]
    if shapes != [spec.shape for spec in signature.inputs]:
        text += f" at --shape {' and '.join(dict.fromkeys(str(list(x)) for x in shapes))}"
    return f"{text}: {gap}" if gap else text
