"""`opdock tune`."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from opdock.cli.feeds import Feed, InputOptions
from opdock.cli.options import FILE, SECONDS, ModelOptions, json_option, with_inputs, with_model
from opdock.cli.output import (
    note,
    print_json,
    print_line,
    print_table,
    refuse_to_overwrite,
)
from opdock.files import whole_file
from opdock.tuning import tuner
from opdock.tuning.tuner import Candidate, Outcome

_MILLI = 1e3
_EXAMPLES = """\b
Examples:
  opdock tune model.tflite --backends neon,opencl,cpu -o placement.toml
  opdock run model.tflite photo.jpg --config placement.toml
"""


@click.command(epilog=_EXAMPLES)
@with_model
@with_inputs
@click.option("-o", "--output", type=FILE, required=True, help="The config file to write.")
@click.option(
    "--seconds",
    type=SECONDS,
    default=1.0,
    metavar="S",
    help="How long to time each backend, and then each plan.  [default: 1]",
)
@json_option
def tune(
    model_options: ModelOptions,
    input_options: InputOptions,
    output: Path,
    seconds: float,
    as_json: bool,
) -> None:
    """Measure, and write the fastest placement as a config file.

    Inputs that are not given are noise.
    """
    with model_options.load() as model, whole_file(output) as file:
        feed = Feed(model, input_options)
        refuse_to_overwrite(output, model_options.paths + feed.paths)
        outcome = tuner.tune(model, feed.arrays(random=True), seconds=seconds, progress=note)
        remarks = _remarks(model_options.path, outcome, model.settings.thread_count)
        config = outcome.chosen.placement.to_toml(model.source, model.settings, remarks)
        file.write(config.encode())
    note(f"wrote {output}; use it with --config")
    if as_json:
        plans = [_record(candidate, outcome) for candidate in outcome.candidates]
        report = {"model": str(model_options.path), "output": str(output), "plans": plans}
        print_json(report | {"gain": outcome.gain, "exact": outcome.is_exact})
        return
    rows = [_row(_record(candidate, outcome)) for candidate in outcome.candidates]
    print_table([("plan", "ms", "permutes", "nodes", ""), *rows], right=(1, 2))
    print_line(_verdict(outcome))


def _record(candidate: Candidate, outcome: Outcome) -> dict[str, Any]:
    nodes = Counter(step.backend for step in candidate.plan.steps if step.permute is None)
    return {
        "name": candidate.name,
        "latency_ms": candidate.seconds * _MILLI,
        "nodes": dict(nodes),
        "permutes": len(candidate.plan.steps) - nodes.total(),
        "chosen": candidate is outcome.chosen,
    }


def _row(record: dict[str, Any]) -> tuple[str, ...]:
    return (
        record["name"],
        f"{record['latency_ms']:.3f}",
        str(record["permutes"]),
        ", ".join(f"{count} on {backend}" for backend, count in record["nodes"].items()),
        "<- chosen" if record["chosen"] else "",
    )


def _verdict(outcome: Outcome) -> str:
    untuned = outcome.candidates[0]
    if outcome.chosen is untuned:
        return f"No placement was faster than {untuned.name}."
    return f"{outcome.gain:.2f} times as fast as {untuned.name}."


def _remarks(path: Path, outcome: Outcome, threads: int) -> Iterator[str]:
    milliseconds = outcome.chosen.seconds * _MILLI
    yield f"From `opdock tune {path.name}`: {milliseconds:.3f} ms a run on {threads} thread(s)."
    yield _verdict(outcome)
    yield from (f"{name}: {device}" for name, device in outcome.chosen.plan.backends.items())
