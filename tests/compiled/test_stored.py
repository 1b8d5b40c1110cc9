"""Compiled files of every version still give what they gave. They were made on x86-64.

Beside each file lies a record of some runs in a row: `2 in x` is the input `x` of the third.
"""

from pathlib import Path

import numpy as np
import pytest

import opdock
from opdock.formats.compiled.container import VERSION

pytest.importorskip("opdock_cpu")

FILES = sorted(Path(__file__).with_name("stored").glob("version-*/*.opdock"))


class Scale(opdock.Kernel):
    def __init__(self, blob, context):
        self.factor = np.frombuffer(blob, "<f4")

    def run(self, inputs, outputs):
        np.multiply(inputs[0], self.factor, out=outputs[0])


def board():
    """It loads the blob in `blob.opdock`, and has neither a compiler nor a kernel."""
    backend = opdock.Backend("scaler", version="1")
    backend.accept("Mul", dtypes=["float32"])
    backend.load(Scale)
    return backend


def recorded_runs(path):
    runs = {}
    with np.load(path.with_suffix(".npz")) as record:
        for key, array in record.items():
            turn, side, name = key.split(" ", 2)
            runs.setdefault(int(turn), {"in": {}, "out": {}})[side][name] = array
    return [(run["in"], run["out"]) for _, run in sorted(runs.items())]


def test_there_are_files_of_the_version_that_is_written():
    assert f"version-{VERSION}" in {path.parent.name for path in FILES}


@pytest.mark.parametrize("backends", ["cpu", "neon,cpu"])
@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_stored_file_gives_its_recorded_results(path, backends):
    pytest.importorskip(f"opdock_{backends.partition(',')[0]}")
    with opdock.load(path, [board()] if path.stem == "blob" else backends) as model:
        for inputs, expected in recorded_runs(path):
            results = model.run(inputs)
            assert results.keys() == expected.keys()
            for name, wanted in expected.items():
                if wanted.dtype.kind == "f":
                    np.testing.assert_allclose(results[name], wanted, 1e-4, 1e-4, strict=True)
                else:
                    np.testing.assert_array_equal(results[name], wanted)
