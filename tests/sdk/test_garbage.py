import gc

import pytest

import opdock
from support.small_models import echo
from support.toy_backends import toy_backend


def test_a_load_leaves_the_collector_as_it_was():
    before = gc.get_threshold(), gc.isenabled()
    opdock.load(echo({"shape": (2,)}), [toy_backend("toy")])
    with pytest.raises(opdock.ModelError):
        opdock.load(b"no model")
    assert (gc.get_threshold(), gc.isenabled()) == before
