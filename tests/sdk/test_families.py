"""A backend's families of kernels are imported only as far as a model needs them."""

import pkgutil
import subprocess
import sys

import numpy as np
import pytest

import opdock
from support.command_line import write_plugin
from support.small_models import convolution
from support.tflite_writer import ModelWriter, Out

BACKEND = "import opdock\nbackend = opdock.Backend('kin', families=['kin_a', 'kin_b', 'kin_c'])"
FAMILY = """
from opdock_kin import backend

@backend.kernel("Neg", when=lambda node: node.outputs[0].size <= {most})
def negate(node, inputs, outputs):
    outputs[0][...] = -inputs[0]
"""


@pytest.fixture
def site(tmp_path, monkeypatch):
    write_plugin(tmp_path, "kin", BACKEND)
    for most, name in enumerate("abc", start=1):
        (tmp_path / f"kin_{name}.py").write_text(FAMILY.format(most=most))
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path
    for module in tmp_path.glob("*.py"):
        sys.modules.pop(module.stem, None)


def negated(size):
    model = ModelWriter()
    content = model.finish(model.op("NEG", [model.input((size,))], Out(name="y")))
    return opdock.load(content, ["kin"]).run(np.ones(size, np.float32))["y"].tolist()


def imported():
    return "".join(name for name in "abc" if f"kin_{name}" in sys.modules)


def test_importing_stops_at_the_kernel_that_takes_the_node(site):
    assert (negated(1), imported()) == ([-1], "a")
    assert (negated(2), imported()) == ([-1, -1], "ab")
    with pytest.raises(opdock.UnsupportedError, match="condition of its Neg kernel"):
        negated(4)


def test_an_operator_s_own_families_come_first_and_the_others_still_follow(site):
    families = {"kin_a": [], "kin_b": ["Neg"], "kin_c": ["Abs"]}
    code = f"import opdock\nbackend = opdock.Backend('kin', families={families})"
    (site / "opdock_kin.py").write_text(code)
    assert (negated(1), imported()) == ([-1], "b")
    assert (negated(3), imported()) == ([-1] * 3, "abc")


def test_a_family_that_names_types_comes_first_only_for_those(site):
    families = {"kin_a": ["Neg", "qint8"], "kin_b": [], "kin_c": ["Neg", "float32"]}
    code = f"import opdock\nbackend = opdock.Backend('kin', families={families})"
    (site / "opdock_kin.py").write_text(code)
    assert (negated(1), imported()) == ([-1], "c")


def test_the_hook_lists_every_kernel(site):
    import opdock_kin

    assert [entry.op for entry in opdock_kin.backend.opdock_kernels()] == ["Neg"] * 3


def test_the_permute_may_be_in_a_family(site):
    import opdock_kin

    (site / "kin_b.py").write_text("from opdock_kin import backend\nbackend.permute(print)")
    assert opdock_kin.backend.opdock_permute(None) is not None
    assert imported() == "ab"


def test_a_family_that_fails_is_its_backend_s_fault(site):
    (site / "kin_b.py").write_text("import absent_driver")
    with pytest.raises(opdock.BackendError, match=r"backend 'kin' failed to load.*absent_driver"):
        negated(2)


@pytest.mark.parametrize("package", ["opdock_cpu", "opdock_neon"])
def test_no_module_with_kernels_is_left_out(package):
    path = pytest.importorskip(package).__path__
    modules = [module.name for module in pkgutil.walk_packages(path, f"{package}.")]
    count = f"print(len({package}.backend.opdock_kernels()))"
    code = f"import {package}; {count}; import {', '.join(modules)}; {count}"
    listed, present = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert listed == present


def test_a_plain_load_imports_nothing_slow(tmp_path):
    pytest.importorskip("opdock_neon")
    (path := tmp_path / "model.tflite").write_bytes(convolution())
    code = """if True:
        import sys, numpy, pluggy
        before = set(sys.modules)
        import opdock
        opdock.load(sys.argv[1], ["neon", "cpu"])
        print(*set(sys.modules) - before)
    """
    modules = subprocess.check_output([sys.executable, "-c", code, path], text=True).split()
    slow = {"logging", "pathlib", "opdock_cpu.convolution", "opdock_neon.float32.recurrent"}
    assert not slow.intersection(modules)
