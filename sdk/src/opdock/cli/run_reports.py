"""Running a model on all of a file: once, or for each of its windows or frames."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from opdock.cli.feeds import Feed, Inputs
from opdock.cli.output_reports import OutputReport, OutputReporter
from opdock.errors import InputError
from opdock.ir import Array
from opdock.records import dataclass
from opdock.runtime.stream import Stream


@dataclass(frozen=True)
class RunReport:
    inputs: Inputs
    outputs: list[OutputReport]

    def to_dict(self) -> dict[str, Any]:
        return {
            **self.inputs.position,
            "inputs": [made.to_dict() for made in self.inputs.provenance],
            "outputs": [output.to_dict() for output in self.outputs],
        }

    def lines(self) -> Iterator[str]:
        if self.inputs.count > 1:
            for kind, place in self.inputs.position.items():
                yield f"at {place:.3f} s" if kind == "start" else f"{kind} {place}"
        for output in self.outputs:
            yield from output.lines()


def run_reports(
    stream: Stream, feed: Feed, runs: Iterable[Inputs], reporter: OutputReporter
) -> Iterator[RunReport]:
    """The state starts fresh, and goes on from one window or frame to the next."""
    stream.reset()
    for inputs in runs:
        with feed.suggesting_shapes():
            outputs = stream.run(*inputs.arrays)
        yield RunReport(inputs, reporter.reports(outputs))


def arrays_of(reports: Sequence[RunReport]) -> dict[str, Array]:
    """Each output. Those of several runs are stacked, and followed by their starts or frames."""
    first = reports[0]
    if len(reports) == 1:
        return {output.name: output.stored for output in first.outputs}
    arrays = {}
    for index, output in enumerate(first.outputs):
        parts = [report.outputs[index].stored for report in reports]
        if any(part.shape != output.stored.shape for part in parts):
            raise InputError(
                f"the output {output.name!r} changes its shape from run to run, "
                "so -o must be .json or .jsonl"
            )
        arrays[output.name] = np.stack(parts)
    for kind in first.inputs.position:
        name = kind
        while name in arrays:
            name += "_"
        arrays[name] = np.array([report.inputs.position[kind] for report in reports])
    return arrays
