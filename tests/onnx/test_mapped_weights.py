"""A large file is mapped, takes memory only while it is read, and may then change or go."""

import os
import pickle
import re
from pathlib import Path

import numpy as np
import pytest

import opdock
from opdock import mapped
from support.arrays import noise
from support.onnx_oracle import FASTEST, model, onnx

pytest.importorskip("opdock_cpu")

TABLE, WEIGHTS = noise(32768, 64), noise(64, 32768, seed=1)
LOOK_UP = "(int64[N] ids) => (float[N,32768] y) { x = Gather(table, ids) y = MatMul(x, weights) }"


@pytest.fixture(autouse=True)
def copies(monkeypatch, tmp_path):
    """The folder of the copies, which are made of these small files too."""
    monkeypatch.setattr(mapped, "LEAST_MAPPED_BYTES", 1 << 20)
    monkeypatch.setenv("TMPDIR", str(folder := tmp_path / "copies"))
    folder.mkdir()
    return folder


def saved(folder, form="whole"):
    """The model's path, and the file that has its weights."""
    proto, path = model(LOOK_UP, table=TABLE, weights=WEIGHTS), folder / "m.onnx"
    if form == "external":
        onnx.save(proto, path, save_as_external_data=True, location="data")
        return path, folder / "data"
    while proto.SerializeToString().index(TABLE[0].tobytes()) % 4 != (form == "unaligned"):
        proto.doc_string += "."
    onnx.save(proto, path)
    if form == "compiled":
        opdock.compile(path, path := folder / "m.opdock")
    return path, path


def assert_works(loaded):
    for ids in [3], [32767, 0, 20000]:
        np.testing.assert_allclose(loaded.run(np.int64(ids))["y"], TABLE[ids] @ WEIGHTS, atol=1e-4)


@pytest.mark.parametrize("form", ["whole", "unaligned", "external", "compiled"])
def test_a_file_too_small_to_be_mapped_keeps_its_weights_too(monkeypatch, tmp_path, form):
    """It is read onto huge pages, which unlike a mapping's must never be given back."""
    monkeypatch.setattr(mapped, "LEAST_MAPPED_BYTES", 1 << 30)
    path, weights = saved(tmp_path, form)
    loaded = opdock.load(path)
    weights.write_bytes(b"")
    assert_works(loaded)
    assert_works(pickle.loads(pickle.dumps(loaded)))


def resident_bytes(folder):
    """For each mapping of a file in `folder`."""
    listing = Path("/proc/self/smaps").read_text()
    sizes = re.findall(rf"{re.escape(str(folder))}/.*?\nRss: +(\d+) kB", listing, re.DOTALL)
    return [int(size) << 10 for size in sizes]


@pytest.mark.parametrize("form", ["whole", "unaligned", "external", "compiled"])
@pytest.mark.parametrize(
    "harm",
    [
        lambda path: os.truncate(path, 0),
        lambda path: path.write_bytes(bytes(20 << 20)),
        Path.unlink,
    ],
    ids=["cut", "overwritten", "removed"],
)
def test_what_happens_to_the_file_does_no_harm(tmp_path, copies, form, harm):
    path, weights = saved(tmp_path, form)
    loaded = opdock.load(path, FASTEST)
    harm(weights)
    assert_works(loaded)
    assert_works(pickle.loads(pickle.dumps(loaded)))
    assert not any(copies.iterdir())


@pytest.mark.parametrize(("form", "mappings"), [("whole", 1), ("unaligned", 2), ("external", 1)])
def test_packed_weights_and_rows_that_are_not_looked_up_take_no_memory(
    tmp_path, copies, form, mappings
):
    pytest.importorskip("opdock_neon")
    loaded = opdock.load(saved(tmp_path, form)[0], FASTEST)
    loaded.run(np.int64([0]))
    assert len(resident_bytes(copies)) == mappings
    # The system may map two MiB around a byte that is read.
    assert sum(resident_bytes(copies)) < TABLE.nbytes


def test_weights_that_are_placed_a_second_time_take_no_memory(tmp_path, copies):
    """A size that depends on values has the first run place the convolution again."""
    pytest.importorskip("opdock_neon")
    text = "(float[1,64,3,3] x) => (int64[] y) { scores = Conv(x, filters) y = NonZero(scores) }"
    onnx.save(model(text, filters=noise(4096, 64, 3, 3)), tmp_path / "m.onnx")
    loaded = opdock.load(tmp_path / "m.onnx", FASTEST)
    assert loaded.run(noise(1, 64, 3, 3))["y"].shape == (4, 4096)
    assert sum(resident_bytes(copies)) < 4 << 20


SCALED = """(float[N,64] x) => (float[] y) {
    product = MatMul(x, weights) scaled = Mul(product, half) flat = Squeeze(scaled) y = Neg(flat)
}"""


@pytest.mark.parametrize("has_room", [True, False])
def test_weights_that_were_folded_leave_memory_once_they_are_packed(copies, has_room):
    pytest.importorskip("opdock_neon")
    if not has_room:
        copies.rmdir()
    loaded = opdock.load(model(SCALED, weights=WEIGHTS, half=0.5).SerializeToString(), FASTEST)
    loaded.run(TABLE[:3])
    assert sum(resident_bytes(copies)) < WEIGHTS.nbytes
    for x in TABLE[:3], TABLE[:1]:  # the second takes another graph, which finds the same copy
        np.testing.assert_allclose(loaded.run(x)["y"], (x @ WEIGHTS).squeeze() / -2, atol=1e-4)
        assert len(resident_bytes(copies)) == has_room


def test_with_no_place_for_a_copy_the_file_is_read(tmp_path, copies):
    copies.rmdir()
    assert_works(opdock.load(saved(tmp_path)[0], FASTEST))


@pytest.mark.parametrize("shape", [(1, 300), (16, 256), (37, 301), (300, 5), (0, 300)])
def test_the_copy_of_a_transposed_matrix(shape):
    matrix = noise(*shape).T
    copy = mapped.copy_of(matrix)
    assert copy.flags.c_contiguous
    assert copy.flags.owndata
    np.testing.assert_array_equal(copy, matrix)
