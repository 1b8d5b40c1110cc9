"""`opdock bench`."""

import json
from contextlib import ExitStack
from pathlib import Path

import click

from opdock.cli.bench_report import print_profile, print_summary, report_of
from opdock.cli.bench_trace import chrome_trace
from opdock.cli.feeds import Feed, InputOptions
from opdock.cli.measurement import Measurement
from opdock.cli.options import FILE, SECONDS, ModelOptions, json_option, with_inputs, with_model
from opdock.cli.output import note, print_json, refuse_to_overwrite
from opdock.files import whole_file
from opdock.runtime.timing import time_in_turns

_FEWEST_RUNS = 5
_EXAMPLES = """\b
Examples:
  opdock bench model.tflite --threads 2
  opdock bench model.tflite --profile --trace trace.json
  opdock bench model.tflite --backends neon,cpu --backends opencl,cpu
"""


@click.command(epilog=_EXAMPLES)
@with_model
@with_inputs
@click.option("--runs", type=click.IntRange(min=1), metavar="N", help="Time exactly N runs.")
@click.option(
    "--seconds",
    type=SECONDS,
    default=1.0,
    metavar="S",
    help=f"Otherwise, time runs for this long, and {_FEWEST_RUNS} at least.  [default: 1]",
)
@click.option(
    "--warmup",
    type=click.IntRange(min=0),
    default=2,
    metavar="N",
    help="Runs after the first that are not timed.  [default: 2]",
)
@click.option("--profile", is_flag=True, help="Also time each node and permute on its own.")
@click.option("--trace", type=FILE, help="Write one profiled run as a Chrome trace.")
@json_option
def bench(
    model_options: ModelOptions,
    input_options: InputOptions,
    runs: int | None,
    seconds: float,
    warmup: int,
    profile: bool,
    trace: Path | None,
    as_json: bool,
) -> None:
    """Measure latency, load time and memory.

    Inputs that are not given are noise. Repeat --backends to compare lists side by side.
    """
    least, seconds = (runs, 0) if runs else (_FEWEST_RUNS, seconds)
    with ExitStack() as stack:
        file = stack.enter_context(whole_file(trace)) if trace else None
        measurements: list[Measurement] = []
        for backends in model_options.backend_lists or [None]:
            measurement = Measurement(model_options, backends)
            stack.enter_context(measurement.model)
            if not measurements:
                feed = Feed(measurement.model, input_options)
                refuse_to_overwrite(trace, model_options.paths + feed.paths)
                arrays = feed.arrays(random=True)
            with feed.suggesting_shapes():
                measurement.warm_up(arrays, warmup)
            measurements.append(measurement)
        calls = [measurement.run for measurement in measurements]
        latencies = time_in_turns(calls, least=least, seconds=seconds)
        for measurement, own in zip(measurements, latencies, strict=True):
            measurement.latencies = own
            if profile or trace:
                measurement.take_profile(least, seconds)
        reports = [report_of(measurement, with_profile=profile) for measurement in measurements]
        if file:
            file.write(json.dumps(chrome_trace(measurements)).encode())
    if trace:
        note(f"wrote {trace}, which Perfetto and chrome://tracing open")
    if as_json:
        print_json({"model": str(model_options.path), "results": reports})
        return
    for report in reports if profile else ():
        print_profile(report)
    print_summary(reports)
