"""Files and arenas that are large enough for huge pages behave as small ones do."""

import pickle

import numpy as np
import pytest

import opdock
from opdock.mapped import read_content

MEBIBYTE = 1 << 20
AROUND_HUGE_PAGES = [MEBIBYTE - 1, MEBIBYTE, 2 * MEBIBYTE, 2 * MEBIBYTE + 1, 3 * MEBIBYTE + 5]


@pytest.mark.parametrize("nbytes", AROUND_HUGE_PAGES)
def test_content_has_the_file_s_length_and_outlasts_it(nbytes, tmp_path):
    written = np.random.default_rng(0).bytes(nbytes)
    (path := tmp_path / "model").write_bytes(written)
    content = read_content(path)
    path.write_bytes(b"")
    assert len(content) == nbytes
    assert content[:] == pickle.loads(pickle.dumps(content)) == written


@pytest.mark.parametrize("nbytes", AROUND_HUGE_PAGES)
def test_an_arena_has_its_size_and_alignment(nbytes):
    context = opdock.Context(opdock.BackendSettings(1, {}))
    arena = context.allocate(nbytes)
    arena[...] = 7
    assert arena.shape == (nbytes,)
    assert arena.ctypes.data % context.alignment == 0
    assert arena.sum() == 7 * nbytes
