"""`opdock compile`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from opdock.cli.feeds import Feed, InputOptions
from opdock.cli.feeds.shapes import narrowed
from opdock.cli.options import FILE, ModelOptions, with_inputs, with_model
from opdock.cli.output import plugins_to_stderr, print_line, refuse_to_overwrite
from opdock.formats.file import ModelFile
from opdock.formats.source import Signature
from opdock.runtime.compile import Compilation
from opdock.runtime.default_shapes import is_open
from opdock.runtime.loaded import LoadedModel
from opdock.settings import resolve_settings

_EXAMPLES = """\b
Examples:
  opdock compile model.tflite -o model.opdock
  opdock compile model.onnx -o model.opdock --backends npu,neon,cpu --shape 1,3,320,320
"""


@click.command(epilog=_EXAMPLES)
@with_model
@with_inputs
@click.option("-o", "--output", type=FILE, required=True, metavar="F.opdock", help="The new file.")
def compile(model_options: ModelOptions, input_options: InputOptions, output: Path) -> None:
    """Write a model as a file that loads at once, and needs no backend's compiler.

    The file serves likely sizes, the INPUTs, and each --shape. A second --shape for one input
    starts another example.
    """
    with plugins_to_stderr():
        settings = resolve_settings(
            model_options.backends, model_options.threads, model_options.config
        )
        compilation = Compilation(ModelFile.open(model_options.path), settings)
        model = compilation.host.with_signature(model_options.signature)
        read = [*model_options.paths, *Feed(model, replace(input_options, shapes=())).paths]
        refuse_to_overwrite(output, read)
        compilation.write(output, _examples(model, input_options), model_options.signature)
    print_line(f"{output}: {output.stat().st_size:,} bytes")


def _examples(model: LoadedModel, options: InputOptions) -> Iterator[dict[str, Any]]:
    specs = model.signature.inputs
    groups = _grouped(options.shapes, model.signature)
    if options.arguments:
        feed = Feed(model, replace(options, shapes=groups.pop(0) if groups else ()))
        yield dict(zip((spec.name for spec in specs), feed.arrays(), strict=True))
    for group in groups:
        own = narrowed(model.signature, group)
        triples = zip(own, specs, model.default_shapes(own), strict=True)
        yield {spec.name: shape for spec, declared, shape in triples if spec != declared}


def _grouped(shapes: Sequence[str], signature: Signature) -> list[tuple[str, ...]]:
    """An example ends where a name comes again, or a shape with none finds no input still open."""

    def has_room(group: Sequence[str], text: str) -> bool:
        if name := text.rpartition("=")[0]:
            return all(name != other.rpartition("=")[0] for other in group)
        return any(map(is_open, narrowed(signature, group)))

    groups: list[tuple[str, ...]] = []
    for text in shapes:
        if not groups or not has_room(groups[-1], text):
            groups.append(())
        groups[-1] += (text,)
    return groups
