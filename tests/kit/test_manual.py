"""The code of the pages for backend authors. tests/packaging follows the tutorial."""

import numpy as np
import pytest

from opdock.testing import assert_conforms
from opdock.testing.conformance.faults import Check
from support.manual import DOCS, run_python_of
from support.tflite_writer import ModelWriter

pytest.importorskip("opdock_cpu")


@pytest.mark.parametrize(
    ("page", "name"),
    [
        ("contract.md", "backend"),
        ("kernels.md", "backend"),
        ("devices.md", "device"),
        ("devices.md", "host"),
        ("partitions.md", "compiler"),
        ("partitions.md", "ahead"),
        ("backend-rewrites.md", "backend"),
        ("hooks.md", "raw"),
    ],
)
def test_each_backend_in_the_contract_conforms(page, name):
    assert_conforms(run_python_of(page)[name], effort=0.2)


def test_the_contracts_custom_operator_runs():
    pytest.importorskip("opdock_neon")
    writer = ModelWriter()
    repeated = writer.op("Repeat", [writer.input((1, 2))], custom={"times": 2})
    model = run_python_of("kernels.md")["load"](writer.finish(writer.op("RELU", [repeated])))
    [y] = model.run(np.array([[-1, 3]], np.float32)).values()
    assert y.tolist() == [[0, 0, 3, 3]]


@pytest.mark.parametrize("name", ["test_conformance", "test_two_relus", "test_a_mixed_plan"])
def test_the_tests_on_the_page_about_testing_pass(name):
    run_python_of("testing.md")[name]()


def test_every_check_is_explained():
    page = (DOCS / "testing.md").read_text(encoding="utf-8")
    assert [check for check in Check if f"\n| {check} |" not in page] == []
