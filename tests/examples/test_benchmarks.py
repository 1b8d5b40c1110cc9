"""The benchmarks run and write their page. No time is judged here."""

import re
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support.small_models import convolution

pytest.importorskip("ai_edge_litert")
supported_isas = pytest.importorskip("opdock_neon._native").supported_isas
pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]


def benchmarks(*arguments, module="benchmarks"):
    command = [sys.executable, "-m", module, "--seconds", "0", *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


@pytest.fixture
def page(tmp_path):
    return Path(shutil.copy(ROOT / "docs" / "performance.md", tmp_path))


def test_the_page_gets_every_table_and_keeps_its_prose(page, tmp_path):
    def prose():
        return re.sub(r"<!-- (\w+) -->.*?<!-- /\1 -->", "", page.read_text(), flags=re.DOTALL)

    before, model = prose(), tmp_path / "a|<b>.tflite"
    model.write_bytes(convolution((1, None, None, 3)))
    finished = benchmarks(f"{model}@1,16,16,3", "absent.tflite", "--threads", 1, "--write", page)
    assert finished.returncode == 0, finished.stderr
    assert "left out: cannot read absent.tflite" in finished.stderr
    assert prose() == before
    assert page.read_text().count(r"| a\|\<b\> ") == len(["latency", "footprint", "callers"])
    assert "| Transpose to NCHW " in page.read_text()
    assert "a|<b>" in ElementTree.parse(page.with_suffix(".svg")).getroot().itertext()


def test_a_page_never_mixes_machines(page):
    page.write_text(page.read_text().replace("<!-- /machine -->", "A board.\n<!-- /machine -->"))
    before = page.read_text()
    assert "run every part" in benchmarks("--part", "kernels", "--write", page).stderr
    assert page.read_text() == before


def test_the_mask_leaves_avx2_as_the_best_set(page, tmp_path):
    if "avx2" not in supported_isas():
        pytest.skip("this processor lacks AVX2")
    model = tmp_path / "small.tflite"
    model.write_bytes(convolution((1, 16, 16, 3)))
    finished = benchmarks(model, "--write", page, module="benchmarks.avx2")
    if "cannot trap CPUID" in finished.stderr:
        pytest.skip(finished.stderr)
    assert finished.returncode == 0, finished.stderr
    section = page.read_text().partition("<!-- avx2 -->")[2]
    assert "neon (avx2)" in section
    assert "| small " in section


def test_the_jobs_run_the_models_that_are_at_hand(tmp_path, monkeypatch):
    pytest.importorskip("onnxruntime")
    from support.onnx_oracle import model

    text = "(int64[1, n] input_ids) => (float[1, n] y) { y = Cast<to = 1>(input_ids) }"
    (tmp_path / "minilm").mkdir()
    (tmp_path / "minilm" / "model.onnx").write_bytes(model(text).SerializeToString())
    monkeypatch.setenv("OPDOCK_LARGE_MODELS", str(tmp_path))
    monkeypatch.delenv("OPDOCK_TEST_DATA", raising=False)
    finished = benchmarks("--part", "jobs")
    assert "| Sentence embeddings | minilm/model.onnx |" in finished.stdout, finished.stderr
