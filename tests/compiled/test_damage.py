"""Any compiled file either runs or raises an OpdockError that names it."""

import struct

import pytest

import opdock
from opdock.formats.compiled.container import framed, unframed
from support import onnx_seeds, small_models
from support.compiled_mutation import MUTATORS
from support.mutation import assert_survives_damage
from support.onnx_oracle import BACKENDS

MODELS = {
    **onnx_seeds.MODELS,
    "strings": small_models.vocabulary,
    "state": small_models.accumulator,
    "signatures": small_models.two_signatures,
}


@pytest.mark.parametrize("name", MODELS)
def test_a_damaged_file(compiled, name):
    assert_survives_damage(compiled(MODELS[name]()).read_bytes(), 160, BACKENDS, MUTATORS)


@pytest.mark.parametrize("kept", [9, 40, -1])
def test_a_file_that_is_cut_short(compiled, kept):
    content = compiled(small_models.convolution()).read_bytes()
    with pytest.raises(opdock.ModelError, match=r"cut short|should have"):
        opdock.load(content[:kept])


def test_a_file_of_a_later_version(compiled):
    content = bytearray(compiled(small_models.convolution()).read_bytes())
    struct.pack_into("<Q", content, 8, 99)
    with pytest.raises(opdock.UnsupportedError, match=r"version 99.*upgrade"):
        opdock.load(content)


def test_the_limits_hold(compiled):
    path = compiled(small_models.convolution())
    with pytest.raises(opdock.ModelError, match=r"limits\.tensor_bytes"):
        opdock.load(path, config={"limits": {"tensor_bytes": 100}})


def test_an_input_of_a_negative_size(compiled):
    model, arrays = unframed(compiled(small_models.convolution()).read_bytes())
    model["signatures"][0]["inputs"][0]["shape"][1] = -1
    with pytest.raises(opdock.ModelError, match="negative size"):
        opdock.load(b"".join(framed(model, arrays)))
