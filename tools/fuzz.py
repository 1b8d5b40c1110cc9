"""Damage the models that the tests build, and load and run each mutant.

A mutant must run or be refused with an error that names it. Any other exception, a crash, or
passing the cap on memory or time is a fault: the file and its report are saved, and the search
goes on. Exits with 1 if there was any. Linux only.
"""

import argparse
import faulthandler
import multiprocessing
import os
import random
import re
import resource
import signal
import sys
import time
import traceback
import warnings
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import cycle
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

import pytest

import opdock
from opdock.formats.magic import COMPILED_START, FLATBUFFER_IDENTIFIERS, ZIP_START
from opdock.runtime.loaded import LoadedModel

TESTS = Path(__file__).resolve().parent.parent / "tests"
sys.path.insert(0, str(TESTS))

from support import compiled_mutation, mutation, onnx_mutation, tflite_mutation  # noqa: E402

READERS = ("tflite", "onnx")
COMPILED = "compiled"
FORMATS = (*READERS, COMPILED)
LARGEST_SEED_BYTES = 32 << 10
MEMORY_BYTES = 1 << 30
SECONDS_FOR_ONE = 20
SECONDS_BETWEEN_REPORTS = 60

STDERR = 2
FORK = multiprocessing.get_context("fork")


class SeedRecorder:
    """A pytest plugin that saves each small model that loads, in a folder for each test."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @pytest.fixture(autouse=True)
    def record(self, request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch) -> None:
        initialize = opdock.Model.__init__
        folder = self._folder / request.path.parent.name / request.node.originalname

        def initialize_and_save(model: opdock.Model, loaded: LoadedModel) -> None:
            initialize(model, loaded)
            content = loaded.file.content or tflite_mutation.zipped(loaded.file.attachments)
            if len(content) <= LARGEST_SEED_BYTES:
                save(folder, content)

        monkeypatch.setattr(opdock.Model, "__init__", initialize_and_save)


def save(folder: Path, content: bytes) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{zlib.crc32(content):08x}.model"
    path.write_bytes(content)
    return path


def read_seeds(folder: Path, reader: str) -> list[list[bytes]]:
    """The models of each of a reader's tests, which run only if they have not been recorded."""
    if not (folder / reader).exists():
        arguments = [
            str(TESTS / reader),
            "-q",
            "--tb=no",
            "-k",
            "not damaged and not shapes_before",
        ]
        process = FORK.Process(target=pytest.main, args=(arguments, [SeedRecorder(folder)]))
        process.start()
        process.join()
    tests = sorted((folder / reader).iterdir())
    return [[path.read_bytes() for path in sorted(test.iterdir())] for test in tests]


def mutators(content: bytes) -> Sequence[Callable[[bytes, random.Random], bytes]]:
    if content[4:8] in FLATBUFFER_IDENTIFIERS:
        return list(tflite_mutation.MUTATORS)
    if content.startswith(COMPILED_START):
        return list(compiled_mutation.MUTATORS)
    is_package = content.startswith(ZIP_START)
    return list(tflite_mutation.PACKAGE_MUTATORS if is_package else onnx_mutation.MUTATORS)


def compiled(content: bytes, folder: Path) -> bytes:
    """The model as a compiled file, or as it is if it needs examples for that."""
    path = folder / "compiled.opdock"
    try:
        with warnings.catch_warnings(action="ignore"):
            opdock.compile(content, path, "cpu")
    except opdock.OpdockError:
        return content
    return path.read_bytes()


def mutants(folder: Path, formats: Sequence[str], rng: random.Random) -> Iterator[bytes]:
    """The formats take turns. A test with many models counts for more, but drowns out no other."""
    seeds = {reader: read_seeds(folder, reader) for reader in READERS}
    seeds[COMPILED] = [models for tests in seeds.values() for models in tests]
    compile_once = cache(compiled)
    for name in cycle(formats):
        (models,) = rng.choices(seeds[name], [len(models) ** 0.5 for models in seeds[name]])
        content = rng.choice(models)
        if name == COMPILED:
            content = compile_once(content, folder)
        yield rng.choice(mutators(content))(content, rng)


class Outcome(NamedTuple):
    kind: str
    """`ran`, `refused`, or a short name that faults with the same cause share."""
    seconds: float
    report: str = ""


def serve(connection: Connection, backends: str, log: Path) -> None:
    """The worker's life. Its cap on memory is relative, since a sanitizer reserves terabytes."""
    with log.open("w") as stream:
        os.dup2(stream.fileno(), STDERR)
    faulthandler.enable(STDERR)
    faulthandler.register(signal.SIGPROF, STDERR, chain=True)
    reserved = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (reserved + MEMORY_BYTES,) * 2)
    before = 0.0
    while True:
        content = connection.recv_bytes()
        signal.setitimer(signal.ITIMER_PROF, SECONDS_FOR_ONE)
        report = ""
        try:
            kind = "ran" if mutation.runs(content, backends) else "refused"
        except Exception as error:
            place = traceback.extract_tb((error.__cause__ or error).__traceback__)[-1]
            kind = f"{type(error).__name__}-{Path(place.filename).stem}-{place.lineno}"
            report = traceback.format_exc()
        now = time.process_time()
        connection.send(Outcome(kind, now - before, report))
        before = now


class Worker:
    """A process that runs mutants, and is replaced when one ends it."""

    def __init__(self, backends: str, log: Path) -> None:
        self._backends, self._log = backends, log
        self._start()

    def run(self, content: bytes) -> Outcome:
        self._connection.send_bytes(content)
        try:
            return Outcome(*self._connection.recv())
        except EOFError:
            self._process.join()
        status, report = self._process.exitcode, self._log.read_text(errors="replace")
        self._start()
        if status == -signal.SIGPROF:
            return Outcome("hang", SECONDS_FOR_ONE, report)
        place = re.search(r"(\w+\.[ch]pp):(\d+)", report)
        return Outcome("-".join(["crash", *(place.groups() if place else ())]), 0, report)

    def close(self) -> None:
        self._process.kill()
        self._process.join()

    def _start(self) -> None:
        self._connection, theirs = FORK.Pipe()
        arguments = (theirs, self._backends, self._log)
        self._process = FORK.Process(target=serve, args=arguments, daemon=True)
        self._process.start()
        theirs.close()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=1, help="of processor time")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=FORMATS)
    parser.add_argument("--backends", default="neon,cpu")
    parser.add_argument("--folder", type=Path, default=Path("build/fuzz"), help="for its files")
    arguments = parser.parse_args()

    arguments.folder.mkdir(parents=True, exist_ok=True)
    worker = Worker(arguments.backends, arguments.folder / "worker.log")
    counts: Counter[str] = Counter()
    start, worked, reported = time.process_time(), 0.0, 0.0
    for content in mutants(
        arguments.folder / "seeds", arguments.formats, random.Random(arguments.seed)
    ):
        outcome = worker.run(content)
        counts[outcome.kind] += 1
        if outcome.kind not in ("ran", "refused"):
            path = save(arguments.folder / "faults" / outcome.kind, content)
            path.with_suffix(".txt").write_text(outcome.report, "utf-8", "backslashreplace")
        worked += outcome.seconds
        spent = worked + time.process_time() - start
        is_over = spent >= 60 * arguments.minutes
        if is_over or spent >= reported + SECONDS_BETWEEN_REPORTS:
            tally = ", ".join(f"{count} {kind}" for kind, count in counts.most_common())
            print(f"{spent / 60:.1f} min, {counts.total()} mutants: {tally}", flush=True)
            reported = spent
        if is_over:
            break
    worker.close()
    return int(any(kind not in ("ran", "refused") for kind in counts))


if __name__ == "__main__":
    sys.exit(main())
