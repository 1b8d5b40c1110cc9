"""`opdock run`."""

import json
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import BinaryIO

import click

from opdock.cli.array_files import save_archive, save_array
from opdock.cli.feeds import Feed, InputOptions, noted
from opdock.cli.folder import INPUT_SUFFIXES, run_folder
from opdock.cli.labels import Labels
from opdock.cli.options import FILE, ModelOptions, json_option, with_inputs, with_model
from opdock.cli.output import note, refuse_to_overwrite
from opdock.cli.output_reports import OutputReporter
from opdock.cli.run_reports import RunReport, arrays_of, run_reports
from opdock.files import whole_file
from opdock.runtime.stream import Stream, carried_from

_EXAMPLES = """\b
Examples:
  opdock run model.tflite photo.jpg --labels labels.txt --top 3
  opdock run model.tflite photos/ --labels labels.txt -o results.jsonl
  opdock run model.onnx audio=speech.wav gain=1 -o outputs.npz
  opdock run vad.onnx speech.wav sr=16000 --shape input=1,512 --carry stateN=state
  opdock run model.onnx --random --shape 1,3,320,320
"""


def _carry_pairs(context: object, option: object, texts: Sequence[str]) -> dict[str, str]:
    pairs = [text.partition("=") for text in texts]
    if not all(map(all, pairs)):
        raise click.BadParameter("it takes OUTPUT=INPUT, as in stateN=state")
    return {output: name for output, _, name in pairs}


@click.command(epilog=_EXAMPLES)
@with_model
@with_inputs
@click.option(
    "--carry",
    metavar="OUTPUT=INPUT",
    multiple=True,
    callback=_carry_pairs,
    help="An output that becomes an input of the next window or frame, with * for any text.",
)
@click.option("--labels", "labels_path", type=FILE, help="The classes' names, one a line.")
@click.option("--top", type=click.IntRange(min=1), metavar="K", help="Show the K best classes.")
@click.option(
    "-o", "--output", type=FILE, help="Write .npz, .npy or .json; for a folder, JSON Lines."
)
@json_option
def run(
    model_options: ModelOptions,
    input_options: InputOptions,
    carry: dict[str, str],
    labels_path: Path | None,
    top: int | None,
    output: Path | None,
    as_json: bool,
) -> int:
    """Run a model on files, or on each file of a folder.

    An INPUT is a picture, a recording, a .npy or .npz file, a folder of those, or a number to fill
    the input with. Without NAME=, they go to the model's inputs in order. A long recording runs
    window by window, and an animation frame by frame.
    """
    labels = Labels.read(labels_path) if labels_path else None
    with model_options.load() as model:
        signature = model.signature
        carried = carried_from(carry, signature.caller_outputs, signature.caller_inputs)
        shown = [spec for spec in signature.caller_outputs if spec.name not in carried.values()]
        feed, stream = Feed(model, input_options, carried), Stream(model, carry)
        label_paths = [labels_path] if labels_path else []
        refuse_to_overwrite(output, model_options.paths + feed.paths + label_paths)
        _check_suffix(output, feed.folder, len(shown))
        reporter = OutputReporter(shown, feed.metadata, labels, top)

        def run_file(file: Path) -> Iterable[RunReport]:
            return run_reports(stream, feed, feed.runs(member=file), reporter)

        if feed.folder:
            return 1 if _run_folder(feed.folder, run_file, output) else 0
        reports: Iterable[RunReport] = run_reports(stream, feed, noted(feed.runs()), reporter)
        if output:
            with whole_file(output) as file:
                reports = list(reports)
                _save(file, output.suffix.lower(), reports)
            note(f"wrote {output}")
        for report in reports:
            click.echo(json.dumps(report.to_dict()) if as_json else "\n".join(report.lines()))
    return 0


def _run_folder(
    folder: Path, run_file: Callable[[Path], Iterable[RunReport]], output: Path | None
) -> int:
    with whole_file(output) if output else nullcontext() as file:
        # Lines that scroll by on the terminal would tear the bar, and show progress too.
        has_bar = sys.stderr.isatty() and (file is not None or not sys.stdout.isatty())
        return run_folder(folder, run_file, _line_writer(file), show_progress=has_bar)


def _check_suffix(output: Path | None, folder: Path | None, output_count: int) -> None:
    suffix = output.suffix.lower() if output else ""
    if folder and suffix in INPUT_SUFFIXES:
        raise click.UsageError(f"a folder's results are JSON Lines, so -o cannot be {suffix}")
    if suffix == ".npy" and output_count != 1:
        raise click.UsageError(f"the model has {output_count} outputs, so -o must be .npz")
    if output and not folder and suffix not in (".npz", ".npy", ".json", ".jsonl"):
        raise click.UsageError(f"-o must end in .npz, .npy or .json, unlike {output}")


def _line_writer(file: BinaryIO | None) -> Callable[[str], object]:
    if file is None:
        return partial(click.echo, nl=False)
    return lambda line: file.write(line.encode())


def _save(file: BinaryIO, suffix: str, reports: Sequence[RunReport]) -> None:
    if suffix == ".npz":
        save_archive(file, arrays_of(reports))
    elif suffix == ".npy":
        save_array(file, next(iter(arrays_of(reports).values())))
    elif suffix == ".json" and len(reports) > 1:
        file.write(f"{json.dumps([report.to_dict() for report in reports])}\n".encode())
    else:
        file.writelines(f"{json.dumps(report.to_dict())}\n".encode() for report in reports)
