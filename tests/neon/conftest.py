import importlib.util
import os

import pytest

if importlib.util.find_spec("opdock_neon"):
    from opdock_neon import _native

    ISAS = _native.supported_isas()
else:
    ISAS, collect_ignore_glob = [], ["*.py"]

# The other sets add only integer instructions.
FLOAT_ISAS = [name for name in ISAS if name in ("portable", "neon", "avx2", "avx512")]

# A run that forces a set tests no other.
if (forced := os.environ.get("OPDOCK_NEON_ISA")) in ISAS:
    FLOAT_ISAS = [name for name in FLOAT_ISAS if ISAS.index(name) <= ISAS.index(forced)][-1:]
    ISAS = [forced]


def _selected(name, monkeypatch):
    before = _native.active_isa()
    monkeypatch.setenv("OPDOCK_NEON_ISA", name)
    _native.select_isa(name)
    yield name
    _native.select_isa(before)


@pytest.fixture(params=ISAS)
def isa(request, monkeypatch):
    """Each instruction set that this processor has."""
    yield from _selected(request.param, monkeypatch)


@pytest.fixture(params=FLOAT_ISAS)
def float_isa(request, monkeypatch):
    """Each one that has float32 micro-kernels of its own."""
    yield from _selected(request.param, monkeypatch)


@pytest.fixture
def lanes(float_isa):
    """The width of a float32 vector, on each such set."""
    return {"avx2": 8, "avx512": 16}.get(float_isa, 4)


@pytest.fixture
def integer_lanes(isa):
    """The 32-bit sums in a vector, on every set."""
    return {"avx2": 8, "avx-vnni": 8, "avx512": 16, "avx512-vnni": 16}.get(isa, 4)
