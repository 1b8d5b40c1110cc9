"""Series of calls whose sizes keep changing, beside ONNX Runtime."""

import os
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from statistics import geometric_mean
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

import opdock
from benchmarks.report import MILLI, Section, figure, ratio, table
from benchmarks.runtimes import onnxruntime_session
from benchmarks.subjects import default_arguments
from benchmarks.workload import PAUSE_SECONDS, Workload

Tensors: TypeAlias = Mapping[str, NDArray[Any]]

_ROUNDS = 3
_TOKENS = 24


class Side:
    """One runtime on one model. It adds up the time of its calls."""

    def __init__(self, model: opdock.Model, run: Callable[[Tensors], Tensors]) -> None:
        self.inputs = model.inputs
        self.calls, self.seconds = 0, 0.0
        self._run = run

    def __call__(self, **tensors: NDArray[Any]) -> Tensors:
        """Those that the model has no input for are left out."""
        given = {spec.name: tensors[spec.name] for spec in self.inputs}
        start = time.perf_counter()
        results = self._run(given)
        self.calls, self.seconds = self.calls + 1, self.seconds + time.perf_counter() - start
        return results


Job: TypeAlias = Callable[[Side, np.random.Generator], None]


def _embed(side: Side, random: np.random.Generator) -> None:
    for length in random.permutation(np.arange(5, 70))[:30]:
        words = random.integers(2000, 9000, (1, length))
        side(
            input_ids=words, attention_mask=np.ones_like(words), token_type_ids=np.zeros_like(words)
        )


def _find_text(side: Side, random: np.random.Generator) -> None:
    for height, width in 32 * random.integers(3, 13, (10, 2)):
        side(x=random.standard_normal((1, 3, height, width), np.float32))


def _speak(side: Side, random: np.random.Generator) -> None:
    """With no noise, so that both sides make equally long sounds."""
    for length in random.integers(20, 100, 4):
        phonemes = random.integers(14, 38, (1, length))
        side(input=phonemes, input_lengths=np.array([length]), scales=np.array([0, 1, 0], "f4"))


def _generate(side: Side, random: np.random.Generator, **fixed: NDArray[Any]) -> None:
    """A prompt, and then one token at a time. The caller passes the KV caches back in."""
    caches = {
        spec.name: np.zeros((1, spec.shape[1] or 0, 0, spec.shape[3] or 64), spec.dtype)
        for spec in side.inputs
        if spec.shape and spec.name.startswith("past_key_values.")
    }
    ends = np.arange(_TOKENS) + random.integers(4, 30)
    for start, end in zip([0, *ends], ends, strict=False):
        positions = np.arange(start, end)
        results = side(
            input_ids=random.integers(100, 9000, (1, len(positions))),
            attention_mask=np.ones((1, end), np.int64),
            position_ids=positions[np.newaxis],
            cache_position=positions,
            use_cache_branch=np.array([start > 0]),
            **caches,
            **fixed,
        )
        # Only the first call computes the caches of the encoder's output.
        changing = [name for name in caches if start == 0 or ".encoder." not in name]
        caches |= {
            name: results["present" + name.removeprefix("past_key_values")] for name in changing
        }


def _transcribe(side: Side, random: np.random.Generator) -> None:
    _generate(side, random, encoder_hidden_states=random.standard_normal((1, 1500, 384), "f4"))


_LARGE, _SMALL = "OPDOCK_LARGE_MODELS", "OPDOCK_TEST_DATA"
_JOBS: list[tuple[str, str, str, Job]] = [
    ("Sentence embeddings", _LARGE, "minilm/model.onnx", _embed),
    ("The same in 8 bits", _LARGE, "minilm/model_quantized.onnx", _embed),
    ("Text detection", _SMALL, "models/ppocr_det.onnx", _find_text),
    ("Speech synthesis", _LARGE, "piper/voice.onnx", _speak),
    ("Whisper's decoder", _LARGE, "whisper/decoder_model_merged.onnx", _transcribe),
    ("A language model", _LARGE, "smol/model.onnx", _generate),
    ("The same in 8 bits", _LARGE, "smol/model_int8.onnx", _generate),
    ("The same in 4 bits", _LARGE, "smol/model_q4.onnx", _generate),
]


def measure(workload: Workload) -> Section:
    rows, ratios = [], []
    for title, variable, name, job in _JOBS if workload.models == default_arguments() else ():
        if variable in os.environ and (path := Path(os.environ[variable], name)).exists():
            times = [time_job(job, path, threads) for threads in workload.threads]
            ratios.append([ours / theirs for ours, theirs in times])
            milliseconds = (figure(seconds * MILLI) for seconds in times[0])
            rows.append((title, name, *milliseconds, *map(ratio, ratios[-1])))
    if not rows:
        return Section("These models were not measured.")
    means = (ratio(geometric_mean(column)) for column in zip(*ratios, strict=True))
    header = ["Job", "File", "opdock, ms a call", "Peer, ms a call"]
    header += [f"Ratio, {threads} thread(s)" for threads in workload.threads]
    return Section(table(header, [*rows, ("Mean", "", "", "", *means)], text_columns=2))


def time_job(job: Job, path: Path, threads: int) -> list[float]:
    """The seconds of a mean call on each side, after one round that is not timed."""
    session = onnxruntime_session(path, threads)
    names = [port.name for port in session.get_outputs()]
    with opdock.load(path, threads=threads) as model:
        runs = model.run, lambda given: dict(zip(names, session.run(None, given), strict=True))
        for run in runs:
            job(Side(model, run), np.random.default_rng(0))
        sides = [Side(model, run) for run in runs]
        for seed in range(1, _ROUNDS + 1):
            for side in sides:
                time.sleep(PAUSE_SECONDS)
                job(side, np.random.default_rng(seed))
    return [side.seconds / side.calls for side in sides]
