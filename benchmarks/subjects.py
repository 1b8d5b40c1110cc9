"""The models to measure, each with its inputs and its peer."""

import os
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import opdock
from benchmarks.runtimes import LITERT, ONNXRUNTIME, Arrays, Runtime
from opdock.cli.feeds.arrays import noise
from opdock.cli.feeds.shapes import narrowed
from opdock.formats.file import ModelFile
from opdock.runtime.default_shapes import is_open
from opdock.runtime.loaded import LoadedModel
from opdock.settings import resolve_settings

_FOLDER = Path(__file__).parent
_WITH_SHAPE = re.compile(r"(.+)@([\d,]+)")


@dataclass(frozen=True)
class Subject:
    path: Path
    arrays: Arrays
    kind: str
    """The type that most of its tensors have."""
    peer: Runtime

    @property
    def name(self) -> str:
        return self.path.stem


def default_arguments(listing: str = "models.txt") -> list[str]:
    """The models of docs/performance.md where they are at hand, and else the example."""
    if data := os.environ.get("OPDOCK_TEST_DATA"):
        names = (_FOLDER / listing).read_text().split()
        return [str(Path(data, "models", name)) for name in names]
    return [str(_FOLDER.parent / "examples" / "digits" / "digits.tflite")]


def subject_of(argument: str) -> Subject:
    """`argument` is a path. A shape after an `@` goes to each input that has open sizes."""
    match = _WITH_SHAPE.fullmatch(argument)
    path = Path(match[1] if match else argument)
    loaded = LoadedModel.open(ModelFile.open(path), resolve_settings(threads=1))
    with opdock.Model(loaded) as model:
        open_inputs = [x for x in model.inputs if is_open(x)]
        shape_options = [match[2]] * max(1, len(open_inputs)) if match else []
        specs = narrowed(loaded.signature, shape_options)
        shapes = loaded.default_shapes(specs)
        generator = np.random.default_rng(0)
        arrays = [noise(spec, shape, generator) for spec, shape in zip(specs, shapes, strict=True)]
        model.run(*arrays)
        types = Counter(step.type.partition("[")[0] for step in model.plan.steps)
    kind = max(types, key=types.__getitem__, default="").removeprefix("q")
    peer = ONNXRUNTIME if path.suffix.lower() == ".onnx" else LITERT
    try:
        peer.load(path, arrays, 1)()
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        raise opdock.ModelError(f"{peer.name} cannot run {path}: {error}") from error
    return Subject(path, arrays, kind, peer)
