"""From a trace of blocks to cycles.

A run has tens of millions of instructions, which is too many for llvm-mca. So the instructions are
counted exactly, and the cycles that one takes are estimated on excerpts of the trace. An excerpt
follows the branches that were really taken, and is long enough for filling the pipeline to matter
little.
"""

import re
import subprocess
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from benchmarks.arm.cores import Core
from benchmarks.arm.recording import BUILD, Recording

_EXCERPTS = 240
_EXCERPT_INSTRUCTIONS = 1200
_INSTRUCTION_BYTES = 4
_CALL = re.compile(r"(bl|blr|br|ret|svc)\b")
_FUNCTION = re.compile(r"^(\w+) (\w+) [tTwW] (.*)$", re.MULTILINE)
_NOISE_IN_NAMES = re.compile(r"^void |opdock::|\(anonymous namespace\)::|\(.*")


@dataclass(frozen=True)
class Estimate:
    instructions: NDArray[np.int64]
    """How many each block of the recording has executed."""
    sampled_instructions: NDArray[np.float64]
    sampled_cycles: NDArray[np.float64]
    """Each block's share of the excerpts, whose cycles are divided evenly among instructions."""

    def cycles(self, blocks: NDArray[np.bool_] | slice = slice(None)) -> float:
        """Blocks that no excerpt met count at the pace of the whole run."""
        sample = blocks if self.sampled_instructions[blocks].any() else slice(None)
        pace = self.sampled_cycles[sample].sum() / self.sampled_instructions[sample].sum()
        return float(self.instructions[blocks].sum() * pace)


def estimates(recording: Recording, core: Core) -> Iterator[Estimate]:
    """One for each trace."""
    listings = _disassembled(recording.code)
    sizes = np.array([len(code) // _INSTRUCTION_BYTES for code in recording.code])
    for trace in recording.traces:
        excerpts = _excerpts(trace, sizes)
        sources = ["".join(listings[block] for block in excerpt) for excerpt in excerpts]
        sampled_instructions, sampled_cycles = np.zeros((2, len(sizes)))
        for excerpt, cycles in zip(excerpts, _simulated(sources, core), strict=True):
            own = np.bincount(excerpt, minlength=len(sizes)) * sizes
            sampled_instructions += own
            sampled_cycles += own * cycles / own.sum()
        instructions = np.bincount(trace, minlength=len(sizes)) * sizes
        yield Estimate(instructions, sampled_instructions, sampled_cycles)


def _excerpts(trace: NDArray[np.int32], sizes: NDArray[np.int64]) -> list[NDArray[np.int32]]:
    """One from each equal part of the run, at a random place so that no loop keeps step."""
    executed = np.cumsum(sizes[trace])
    places = np.arange(_EXCERPTS) + np.random.default_rng(0).random(_EXCERPTS)
    starts = places * executed[-1] / _EXCERPTS
    bounds = np.searchsorted(executed, [starts, starts + _EXCERPT_INSTRUCTIONS])
    return [trace[first : last + 1] for first, last in bounds.T]


def _disassembled(blocks: list[bytes]) -> list[str]:
    """Calls become plain branches, since llvm-mca would charge a fixed cost for the callee."""
    source = "\n".join(" ".join(map(hex, code)) for code in blocks)
    command = ["llvm-mc-19", "--disassemble", "--triple=aarch64", "--mattr=+all"]
    listing = subprocess.check_output(command, input=source, text=True)
    lines = (line.strip() for line in listing.splitlines())
    instructions = ("b .\n" if _CALL.match(x) else f"{x}\n" for x in lines if x != ".text")
    return ["".join(islice(instructions, len(code) // _INSTRUCTION_BYTES)) for code in blocks]


def _simulated(sources: list[str], core: Core) -> list[int]:
    """The cycles that each piece of assembly takes."""
    distinct = list(dict.fromkeys(sources))
    regions = "".join(f"# LLVM-MCA-BEGIN\n{source}# LLVM-MCA-END\n" for source in distinct)
    command = ["llvm-mca-19", "--mtriple=aarch64", f"--mcpu={core.modelled_as}", "--iterations=1"]
    command += ["--all-views=false", "--summary-view", "--skip-unsupported-instructions=any"]
    report = subprocess.run(command, input=regions, text=True, capture_output=True, check=True)
    totals = map(int, re.findall(r"^Total Cycles: +(\d+)", report.stdout, re.MULTILINE))
    cycles = dict(zip(distinct, totals, strict=True))
    return [cycles[source] for source in sources]


def profile(recording: Recording, estimate: Estimate) -> Counter[str]:
    """The cycles of each function of neon's, and those of everything else."""
    [library] = (BUILD / "cmake").glob("_native.*.so")
    command = ["llvm-nm-19", "--demangle", "--print-size", str(library)]
    names = np.full(len(recording.code), "outside neon", object)
    for start, size, name in _FUNCTION.findall(subprocess.check_output(command, text=True)):
        offsets = recording.addresses - int(start, 16)
        names[(offsets >= 0) & (offsets < int(size, 16))] = _NOISE_IN_NAMES.sub("", name)
    return Counter({name: round(estimate.cycles(names == name)) for name in set(names)})
