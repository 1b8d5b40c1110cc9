"""Any compiled file either runs or raises an OpdockError that names it."""

import json
import struct

import pytest

import opdock
from opdock.formats.compiled.container import framed, unframed
from opdock.formats.magic import COMPILED_START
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


@pytest.mark.parametrize(
    ("shape", "offset"),
    [([128], 2**63 - 2**16), ([2**63 - 1], 64), ([-1], 0), ([-2, -2], 0), ([1], -64), ([1], 2**20)],
)
def test_an_array_outside_the_file(compiled, shape, offset):
    model, _ = unframed(compiled(small_models.convolution()).read_bytes())
    index = json.dumps({"arrays": [["uint8", shape, offset]], "model": model}).encode()
    index = index.ljust(2**16 - 32)
    content = struct.pack("<8sQQQ", COMPILED_START, 1, len(index), 2**17) + index
    with pytest.raises(opdock.ModelError, match="wrong place or shape"):
        opdock.load(content.ljust(2**17))


def test_a_package_s_wrong_setting_is_the_file_s_fault(compiled):
    model, arrays = unframed(compiled(small_models.convolution()).read_bytes())
    model["package"] = {"backends": [], "threads": -1, "op_rules": [], "node_rules": []}
    with pytest.raises(opdock.ModelError, match=r"bytes: the package: threads"):
        opdock.load(b"".join(framed(model, arrays)))
