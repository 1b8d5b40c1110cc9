"""Weights in other files, which must lie inside the model's folder."""

import pickle

import numpy as np
import pytest

import opdock
from support.arrays import noise
from support.onnx_oracle import model, onnx

WEIGHTS = noise(3)


def save(path, location, **place):
    proto = model("(float[3] x) => (float[3] y) { y = Mul(x, w) }")
    tensor = proto.graph.initializer.add(name="w", dims=[3], data_type=onnx.TensorProto.FLOAT)
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in {"location": location, **place}.items():
        tensor.external_data.add(key=key, value=str(value))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(proto.SerializeToString())
    return path


def assert_has_the_weights(loaded):
    np.testing.assert_array_equal(loaded.run(np.ones(3, np.float32))["y"], WEIGHTS)


def test_as_onnx_saves_it(tmp_path):
    proto = model("(float[3] x) => (float[3] y) { y = Mul(x, w) }", other=noise(5), w=WEIGHTS)
    onnx.save(proto, tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    assert_has_the_weights(opdock.load(tmp_path / "m.onnx"))


def test_in_a_subfolder_at_an_odd_offset(tmp_path, monkeypatch):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/gewichte ä.bin").write_bytes(b"abc" + WEIGHTS.tobytes() + b"rest")
    save(tmp_path / "m.onnx", "./data/gewichte ä.bin", offset=3, length=12)
    monkeypatch.chdir(tmp_path)
    assert_has_the_weights(opdock.load("m.onnx"))


def test_through_the_links_of_hugging_face_s_cache(tmp_path):
    save(tmp_path / "blobs/1a", "model.onnx_data")
    (tmp_path / "blobs/2b").write_bytes(WEIGHTS.tobytes())
    folder = tmp_path / "snapshots/main/onnx"
    folder.mkdir(parents=True)
    (folder / "model.onnx").symlink_to("../../../blobs/1a")
    (folder / "model.onnx_data").symlink_to("../../../blobs/2b")
    assert_has_the_weights(opdock.load(folder / "model.onnx"))


def test_a_pickled_model_takes_its_data_along(tmp_path):
    (tmp_path / "w").write_bytes(WEIGHTS.tobytes())
    pickled = pickle.dumps(opdock.load(save(tmp_path / "m.onnx", "w")))
    (tmp_path / "w").unlink()
    assert_has_the_weights(pickle.loads(pickled))


def test_a_config_for_one_model_is_refused_with_other_weights(tmp_path):
    path = save(tmp_path / "m.onnx", "w")
    (tmp_path / "w").write_bytes(WEIGHTS.tobytes())
    config = {"model": opdock.load(path)._loaded.source.fingerprint()}
    assert len(config["model"]) == 16
    assert_has_the_weights(pickle.loads(pickle.dumps(opdock.load(path, config=config))))
    (tmp_path / "w").write_bytes((2 * WEIGHTS).tobytes())
    with pytest.raises(opdock.ConfigError, match="for another model"):
        opdock.load(path, config=config)


@pytest.mark.parametrize("location", ["../private", "sub/../../private", "{}/private", "link"])
def test_data_outside_the_folder_are_refused(tmp_path, location):
    (tmp_path / "private").write_bytes(WEIGHTS.tobytes())
    path = save(tmp_path / "model/m.onnx", location.format(tmp_path))
    (path.parent / "link").symlink_to(tmp_path / "private")
    with pytest.raises(opdock.ModelError, match=r"m\.onnx: the tensor 'w'.*outside the model's"):
        opdock.load(path)


@pytest.mark.parametrize(
    ("location", "place", "cause"),
    [
        ("missing", {}, "no such file"),
        ("", {}, "no such file"),
        ("w\0", {}, "cannot read|no such file"),
        ("w", {"offset": 4, "length": 12}, "end at byte 16"),
        ("w", {"offset": -1}, "offset is '-1'"),
        ("w", {"length": 8}, "do not fit its shape"),
        ("pointer", {}, "Git LFS pointer"),
    ],
)
def test_a_wrong_place_is_named(tmp_path, location, place, cause):
    (tmp_path / "w").write_bytes(WEIGHTS.tobytes())
    (tmp_path / "pointer").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\n")
    with pytest.raises(opdock.ModelError, match=cause):
        opdock.load(save(tmp_path / "m.onnx", location, **place))


def test_bytes_have_no_folder(tmp_path):
    with pytest.raises(opdock.ModelError, match="load the model by its path"):
        opdock.load(save(tmp_path / "m.onnx", "w").read_bytes())
