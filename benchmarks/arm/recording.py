"""What the aarch64 builds of the runtimes execute, as qemu sees it."""

import os
import pickle
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from benchmarks.arm.cores import Core
from benchmarks.runtimes import Arrays, Runtime

_FOLDER = Path(__file__).resolve().parent
_PROJECT = _FOLDER.parents[1]
BUILD = _PROJECT / "build" / "aarch64"
"""What tools/aarch64.py has made."""

Job: TypeAlias = tuple[Runtime, Path, Arrays]


@dataclass(frozen=True)
class Recording:
    code: list[bytes]
    """The instructions of each block. A block is entered at its start and left at its end."""
    addresses: NDArray[np.int64]
    """Where each block lies, counted from the start of neon's library."""
    traces: list[NDArray[np.int32]]
    """For each job, the numbers of the blocks that one run executes, in order."""


def record(core: Core, jobs: Sequence[Job]) -> Recording:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        root, plugin = _root_for(core, folder / "root"), folder / "recorder.so"
        compiler = ["cc", "-O2", "-shared", "-fPIC", f"-o{plugin}", str(_FOLDER / "recorder.c")]
        subprocess.run(compiler, check=True)
        emulator = ["qemu-aarch64", "-cpu", core.emulated_as, "-L", root, "-plugin", plugin]
        variables = {
            "OPENBLAS_NUM_THREADS": "1",
            "PYTHONHOME": str(root / "usr"),
            "PYTHONPATH": os.pathsep.join(map(str, (BUILD / "packages", _PROJECT))),
            "RECORDINGS": name,
        }
        library_start = subprocess.check_output(
            [*map(str, emulator), root / "usr/bin/python3", "-m", "benchmarks.arm.guest"],
            input=pickle.dumps(jobs),
            env=os.environ | variables,
        )
        blocks = [line.split() for line in (folder / "blocks").read_text().splitlines()]
        return Recording(
            [bytes.fromhex(code) for _, code in blocks],
            np.array([int(address, 16) - int(library_start, 16) for address, _ in blocks]),
            [np.fromfile(folder / f"{number}.trace", np.int32) for number in range(len(jobs))],
        )


def _root_for(core: Core, root: Path) -> Path:
    """The guest's files, among which qemu finds a /proc/cpuinfo ahead of the real one."""
    (root / "proc").mkdir(parents=True)
    for entry in (BUILD / "root").iterdir():
        (root / entry.name).symlink_to(entry)
    facts = {"CPU implementer": "0x41", "CPU architecture": "8", "CPU part": hex(core.part_number)}
    with (root / "proc" / "cpuinfo").open("w") as listing:
        for number in range(os.cpu_count() or 1):
            for key, value in {"processor": number, **facts}.items():
                print(f"{key}\t: {value}", file=listing)
            print(file=listing)
    return root
