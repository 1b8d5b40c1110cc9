"""Running a model on all of a file: once, or for each of its windows or frames."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from opdock.cli.feeds import Feed, Inputs
from opdock.cli.results import Interpretation, Result
from opdock.errors import InputError
from opdock.ir import Array
from opdock.records import dataclass
from opdock.runtime.stream import Stream


@dataclass(frozen=True)
class Outcome:
    inputs: Inputs
    results: list[Result]

    def to_dict(self) -> dict[str, Any]:
        return {
            **self.inputs.position,
            "inputs": [account.to_dict() for account in self.inputs.accounts],
            "outputs": [result.to_dict() for result in self.results],
        }

    def lines(self) -> Iterator[str]:
        if self.inputs.count > 1:
            for kind, place in self.inputs.position.items():
                yield f"at {place:.3f} s" if kind == "start" else f"{kind} {place}"
        for result in self.results:
            yield from result.lines()


def outcomes_of(
    stream: Stream, feed: Feed, runs: Iterable[Inputs], interpretation: Interpretation
) -> Iterator[Outcome]:
    """The state starts fresh, and goes on from one window or frame to the next."""
    stream.reset()
    for inputs in runs:
        with feed.suggesting_shapes():
            outputs = stream.run(*inputs.arrays)
        yield Outcome(inputs, interpretation.results(outputs))


def arrays_of(outcomes: Sequence[Outcome]) -> dict[str, Array]:
    """Each output. Those of several runs are stacked, and followed by their starts or frames."""
    first = outcomes[0]
    if len(outcomes) == 1:
        return {result.name: result.stored for result in first.results}
    arrays = {}
    for index, result in enumerate(first.results):
        parts = [outcome.results[index].stored for outcome in outcomes]
        if any(part.shape != result.stored.shape for part in parts):
            raise InputError(
                f"the output {result.name!r} changes its shape from run to run, "
                "so -o must be .json or .jsonl"
            )
        arrays[result.name] = np.stack(parts)
    for kind in first.inputs.position:
        name = kind
        while name in arrays:
            name += "_"
        arrays[name] = np.array([outcome.inputs.position[kind] for outcome in outcomes])
    return arrays
