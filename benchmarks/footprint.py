"""What it costs to have a model: the time to import and to load, and memory."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np

import opdock
from benchmarks.report import MEBI, MILLI, Section, figure, ratio, table
from benchmarks.runtimes import LITERT, OPDOCK, Runtime
from benchmarks.subjects import Subject
from benchmarks.workload import Workload

_IMPORTS = ("numpy", OPDOCK.module, LITERT.module)
_ROUNDS = 5
_TIMED_IMPORT = (
    "from time import perf_counter as now; start = now(); import {}; print(now() - start)"
)


def measure(workload: Workload) -> Section:
    header = ["Model", "First load, ms", "Ratio", "Later load, ms", "Ratio"]
    header += ["Peak memory, MiB", "Ratio", "Arena, KiB", "Over live set"]
    return Section(f"{_import_table()}\n\n{table(header, map(_row, workload.subjects))}")


def _import_table() -> str:
    rounds = [
        [float(_python("-c", _TIMED_IMPORT.format(module))) for module in _IMPORTS]
        for _ in range(_ROUNDS)
    ]
    times = dict(zip(_IMPORTS, map(min, zip(*rounds, strict=True)), strict=True))
    rows = [(name, figure(x * MILLI), ratio(x, times["numpy"])) for name, x in times.items()]
    return table(("Import", "ms", "Over NumPy's"), rows)


def _row(subject: Subject) -> list[str]:
    rounds = [[_cold_start(x, subject) for x in (OPDOCK, subject.peer)] for _ in range(_ROUNDS)]
    ours, theirs = (
        {key: min(figures[key] for figures in side) for key in side[0]}
        for side in zip(*rounds, strict=True)
    )
    cells = [subject.name]
    for key, unit in ("first", MILLI), ("later", MILLI), ("peak", 1 / MEBI):
        cells += [figure(ours[key] * unit), ratio(ours[key], theirs[key])]
    with opdock.load(subject.path, threads=1) as model:
        model.run(*subject.arrays)
        arena = sum(model.plan.arena_bytes.values())
        return [*cells, f"{arena >> 10:,}", ratio(arena, largest_live_set(model, subject))]


def largest_live_set(model: opdock.Model, subject: Subject) -> int:
    """The most bytes that the tensors need at one time, if every node runs on its own."""
    steps = model.plan.steps
    last_read = {name: position for position, step in enumerate(steps) for name in step.inputs}
    live = np.zeros(len(steps) + 1, np.int64)
    for spec, array in zip(model.inputs, subject.arrays, strict=True):
        live[: last_read.get(spec.name, 0) + 1] += array.nbytes
    for position, step in enumerate(steps):
        last = max(last_read.get(name, len(steps)) for name in step.outputs)
        live[position : last + 1] += step.bytes
    return int(live.max())


def _cold_start(runtime: Runtime, subject: Subject) -> dict[str, float]:
    request = pickle.dumps((runtime, subject.path.absolute(), subject.arrays))
    return dict(json.loads(_python("-m", "benchmarks.cold_start", stdin=request)))


def _python(*arguments: str, stdin: bytes = b"") -> bytes:
    """What a new interpreter prints."""
    root = Path(__file__).parents[1]
    finished = subprocess.run(
        [sys.executable, *arguments], input=stdin, capture_output=True, cwd=root
    )
    if finished.returncode:
        raise opdock.OpdockError(f"a measured process failed:\n{finished.stderr.decode()}")
    return finished.stdout
