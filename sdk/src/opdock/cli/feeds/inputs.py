"""What one run takes, and how it was made."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import field
from typing import Any

from opdock.cli.output import note
from opdock.ir import Array
from opdock.records import dataclass


@dataclass(frozen=True)
class Segment:
    """A window of a recording, a frame of an animation, or all of a file."""

    array: Array
    steps: Sequence[str]
    """What was done to the file, for people to read."""
    count: int = 1
    """How many segments the file has."""
    position: Mapping[str, float] = field(default_factory=dict)
    """A window's `start` in seconds, or the number of a `frame`."""


@dataclass(frozen=True)
class Provenance:
    """How one input was made."""

    origin: str
    name: str
    segment: Segment

    def to_dict(self) -> dict[str, Any]:
        return {"name": self.name, "from": self.origin, "steps": self.segment.steps}

    def __str__(self) -> str:
        array, steps = self.segment.array, self.segment.steps
        line = f"{self.origin} -> {self.name!r} {array.dtype}{list(array.shape)}"
        return f"{line}: {', '.join(steps)}" if steps else line


@dataclass(frozen=True)
class Inputs:
    """What one run takes."""

    arrays: list[Array]
    provenance: list[Provenance]
    position: Mapping[str, float]
    """Where in its file the run is: see `Segment`."""
    count: int
    """How many runs the files take."""


def noted(runs: Iterable[Inputs]) -> Iterator[Inputs]:
    """`runs`, with a note on how each input was made, unless the same was said before."""
    said = set()
    for inputs in runs:
        for line in map(str, inputs.provenance):
            if line not in said:
                said.add(line)
                note(line)
        yield inputs
