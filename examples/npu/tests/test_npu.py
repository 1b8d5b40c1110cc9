import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import opdock_npu
import pytest

import opdock
from opdock.testing import assert_conforms

MOBILENETS = ("coral_mobilenet_v2_1.0_224_quant", "coral_tf2_mobilenet_v2_1.0_224_ptq")
IMAGES = np.random.default_rng(1).integers(256, size=(6, 1, 3, 96, 96), dtype=np.uint8)


@pytest.fixture(autouse=True)
def cache(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("OPDOCK_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="module")
def small(tmp_path_factory: pytest.TempPathFactory) -> Path:
    path = tmp_path_factory.mktemp("models") / "small.onnx"
    subprocess.check_call([sys.executable, Path(__file__).with_name("small_model.py"), path])
    return path


def command(*arguments: Any) -> str:
    return subprocess.check_output([sys.executable, "-m", "opdock", *arguments], text=True)


def test_it_conforms() -> None:
    assert_conforms("npu", effort=0.1)


def test_a_partition_is_cut_where_a_tensor_does_not_fit_and_callers_share_the_device(
    small: Path,
) -> None:
    model, reference = opdock.load(small, ["npu", "cpu"]), opdock.load(small, ["cpu"])
    assert [part.backend for part in model.plan.partitions] == ["cpu", "npu", "npu", "cpu"]
    with ThreadPoolExecutor(3) as pool:
        for image, result in zip(IMAGES, pool.map(model.run, IMAGES), strict=True):
            np.testing.assert_allclose(result["y"].astype(int), reference.run(image)["y"], atol=1)


def test_a_compiled_file_gives_the_same_with_no_compiler(
    small: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    expected = opdock.load(small, ["npu", "cpu"]).run(IMAGES[0])["y"]
    command("compile", small, "--backends", "npu,cpu", "-o", tmp_path / "small.opdock")
    monkeypatch.setenv("OPDOCK_CACHE", str(tmp_path / "another"))
    monkeypatch.setitem(sys.modules, "npu_compiler", None)
    model = opdock.load(tmp_path / "small.opdock", ["npu", "cpu"])
    assert "npu" in model.plan.backends
    np.testing.assert_array_equal(model.run(IMAGES[0])["y"], expected)


def test_a_damaged_blob_is_refused_or_stays_within_its_buffers(
    small: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    import npu_compiler

    random, compile_onnx = np.random.default_rng(2), npu_compiler.compile_onnx

    def damaged(content: bytes) -> bytes:
        words = np.frombuffer(compile_onnx(content), "<i4").copy()
        words[random.integers(36)] = random.choice([-1, 2, 5, 1 << 16, 1 << 30])
        return words.tobytes()

    monkeypatch.setattr(npu_compiler, "compile_onnx", damaged)
    uncached = {"limits": {"cached_blob_bytes": 1}}
    refusals = 0
    for _ in range(40):
        try:
            opdock.load(small, [opdock_npu.backend, "cpu"], config=uncached).run(IMAGES[0])
        except opdock.BackendError:
            refusals += 1
    assert refusals > 20


@pytest.mark.parametrize("name", MOBILENETS)
def test_it_takes_a_mobilenet_and_gets_it_right(name: str) -> None:
    if "OPDOCK_TEST_DATA" not in os.environ:
        pytest.skip("OPDOCK_TEST_DATA is not set")
    path = Path(os.environ["OPDOCK_TEST_DATA"], "models", f"{name}.tflite")
    (model,) = json.loads(command("coverage", path, "--backend", "npu", "--json"))["models"]
    assert model["multiply_adds_taken"] >= 0.95 * model["multiply_adds"]
    assert "Every node is within" in command("diff", path, "--backends", "npu,cpu")
