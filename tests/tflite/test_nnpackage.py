"""Packages: their files, their manifests and their settings."""

import json
import pickle
import shutil
import zipfile

import numpy as np
import pytest

import opdock
from support.command_line import command, write_plugin
from support.tflite_writer import ModelWriter

pytest.importorskip("opdock_cpu")

X = np.float32([[1, -2, 3]])
MANIFEST = {"major-version": "1", "models": ["net.tflite"], "configs": ["config.cfg"]}


def network():
    model = ModelWriter()
    x = model.input((1, 3))
    x = model.op("MUL", [model.op("ADD", [x, x]), x])
    return model.finish(model.op("SQUEEZE", [model.op("NEG", [x])]))


@pytest.fixture
def package(tmp_path):
    def write(config="", **manifest):
        (root := tmp_path / "package" / "metadata").mkdir(parents=True, exist_ok=True)
        (root / "MANIFEST").write_text(json.dumps(MANIFEST | manifest))
        (root / "config.cfg").write_bytes(config if isinstance(config, bytes) else config.encode())
        (root.parent / "net.tflite").write_bytes(network())
        return root.parent

    return write


def assert_runs(model):
    assert [y.tolist() for y in model.run(X).values()] == [[-2, -8, -18]]


def stand_in(backend_id):
    """A backend with that id, which takes every operator of the network and records its threads."""
    backend = opdock.Backend(
        backend_id, context=lambda s: threads.append(s.threads) or opdock.Context(s)
    )
    backend.threads = threads = []
    backend.accept("Add", "Mul", "Neg", "Reshape")
    return backend


def placement(path, **settings):
    model = opdock.load(path, ["cpu", stand_in("neon"), stand_in("opencl")], **settings)
    return [step.backend for step in model.plan.steps]


@pytest.mark.parametrize("folder", [".", "package"])
def test_a_zip_with_or_without_a_folder_around_the_package(package, folder, tmp_path):
    root = package()
    base = root if folder == "." else root.parent
    archive = shutil.make_archive(str(tmp_path / "archive"), "zip", base, folder)
    assert_runs(opdock.load(archive))
    assert_runs(opdock.load((tmp_path / "archive.zip").read_bytes()))


def test_the_first_of_several_models_is_the_default(package):
    assert_runs(opdock.load(package(models=["net.tflite", "for_an_npu.bin"])))


def test_a_pickled_model_needs_no_folder(package):
    pickled = pickle.dumps(opdock.load(root := package()))
    shutil.rmtree(root)
    assert_runs(pickle.loads(pickled))


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ('OP_BACKEND_ALLOPS="acl_cl"', "opencl opencl opencl opencl"),
        ("OP_BACKEND_BinaryArithmetic=acl_neon # both", "neon neon cpu cpu"),
        ("OP_BACKEND_Add=acl_cl\nOP_BACKEND_BinaryArithmetic=neon", "opencl neon cpu cpu"),
        ("OP_BACKEND_ElementwiseUnary=ruy\nOP_BACKEND_ALLOPS=acl_cl", "opencl opencl neon opencl"),
        ("OP_BACKEND_Squeeze=acl_neon", "cpu cpu cpu neon"),
        ('OP_BACKEND_MAP="0=cpu;3=neon"\nOP_BACKEND_ALLOPS=acl_cl', "neon opencl opencl neon"),
        ("\ufeff# note\r\n\r\n  OP_BACKEND_Mul = 'acl_cl' \r\n", "cpu opencl cpu cpu"),
        ("op_backend_mul=acl_cl", "cpu opencl cpu cpu"),
        (b"# caf\xe9\nOP_BACKEND_Mul=acl_cl", "cpu opencl cpu cpu"),
    ],
)
def test_placement_rules(package, config, expected):
    assert placement(package(config)) == expected.split()


def test_the_callers_settings_win(package):
    root = package("OP_BACKEND_Add=acl_neon\nOP_BACKEND_Mul=acl_neon\nNUM_THREADS=3")
    config = {"placement": {"ops": {"Add": "opencl"}}}
    assert placement(root, config=config) == ["opencl", "neon", "cpu", "cpu"]
    backend = stand_in("neon")
    opdock.load(root, [backend])
    opdock.load(root, [backend], threads=5)
    assert backend.threads == [3, 5]


def test_the_callers_rules_leave_the_packages_other_rules_in_force(package):
    root = package("OP_BACKEND_MAP=0=acl_neon;1=acl_neon;2=acl_neon")
    config = {"placement": {"ops": {"Add": "opencl"}, "nodes": {"2": "cpu"}}}
    assert placement(root, config=config) == ["opencl", "neon", "cpu", "cpu"]


def test_a_backend_without_its_device_is_a_warning(package, tmp_path, monkeypatch):
    source = "import opdock\nbackend = opdock.Backend('absent', context=lambda settings: 1 / 0)"
    write_plugin(tmp_path, "absent", source)
    monkeypatch.syspath_prepend(tmp_path)
    root = package("BACKENDS=absent;cpu\nOP_BACKEND_Add=absent")
    with pytest.warns(UserWarning, match="'absent' failed to initialize"):
        assert_runs(opdock.load(root))
    with pytest.raises(opdock.BackendError, match="'absent' failed to initialize"):
        opdock.load(root, "absent,cpu")


def test_diff_keeps_a_packages_rules_off_the_trusted_side(package, tmp_path, monkeypatch):
    source = """
        import opdock
        backend = opdock.Backend("zeros")
        backend.kernel("Neg")(lambda node, inputs, outputs: outputs[0].fill(0))
    """
    write_plugin(tmp_path, "zeros", source)
    monkeypatch.syspath_prepend(tmp_path)
    outcome = command("diff", package("OP_BACKEND_Neg=zeros"))
    assert outcome.status == 1
    assert "(Neg) on zeros" in outcome.out


def test_tune_is_not_bound_by_a_packages_rules(package, tmp_path, monkeypatch):
    source = """
        import numpy as np
        import opdock
        backend = opdock.Backend("other")
        backend.kernel("Neg")(lambda node, inputs, outputs: np.negative(*inputs, *outputs))
    """
    write_plugin(tmp_path, "other", source)
    monkeypatch.syspath_prepend(tmp_path)
    options = "--backends", "other,cpu", "--seconds", 0, "--json", "-o", tmp_path / "tuned.toml"
    report = command("tune", package("OP_BACKEND_ALLOPS=cpu"), *options).json
    assert any("other" in plan["nodes"] for plan in report["plans"])


def test_backends_gives_the_order_of_preference(package):
    with pytest.warns(UserWarning, match="BACKENDS names 'trix'"):
        model = opdock.load(package('BACKENDS="trix;cpu"'))
    assert model.plan.steps[0].backend == opdock.load(network()).plan.steps[0].backend


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("config", ["OP_BACKEND_ALLOPS=cpu", "OP_BACKEND_MAP=0=cpu;1=cpu;2=cpu"])
def test_onerts_cpu_is_neon_and_then_cpu(package, config):
    neon = opdock.Backend("neon")
    neon.accept("Mul")
    for others, expected in ([neon, "cpu"], "cpu neon cpu"), (["cpu"], "cpu cpu cpu"):
        steps = opdock.load(package(config), [stand_in("opencl"), *others]).plan.steps
        assert [step.backend for step in steps[:3]] == expected.split()


@pytest.mark.parametrize(
    ("config", "warning"),
    [
        ("EXECUTOR=Linear", "unknown key 'EXECUTOR'"),
        ("NUM_THREAD=2", "did you mean 'NUM_THREADS'"),
        ("NUM_THREADS=many", "NUM_THREADS is 'many'"),
        ("BACKENDS=os.path:join", "names 'os.path:join'"),
        ("OP_BACKEND_Convv2D=cpu", "did you mean 'Conv2D'"),
        ("OP_BACKEND_MAP=9=cpu", "no node '9'"),
        ("just words", "line 1 of config.cfg"),
    ],
)
def test_what_does_not_apply_is_a_warning(package, config, warning):
    with pytest.warns(UserWarning, match=warning):
        assert_runs(opdock.load(package(config)))


@pytest.mark.parametrize(
    ("manifest", "problem"),
    [
        ({"models": []}, "lists no models"),
        ({"models": [7]}, "must list names"),
        ({"models": ["missing.tflite"]}, "not in the package"),
        ({"models": ["metadata/MANIFEST"]}, "JSON text"),
        ({"models": ["../outside.tflite"]}, "outside it"),
        ({"models": ["/outside.tflite"]}, "outside it"),
        ({"configs": ["../../outside.cfg"]}, "outside it"),
        ({"models": ["link.tflite"]}, "link to a file outside"),
    ],
)
def test_a_bad_manifest(package, manifest, problem, tmp_path):
    root = package(**manifest)
    (tmp_path / "outside.tflite").write_bytes(network())
    (root / "link.tflite").symlink_to(tmp_path / "outside.tflite")
    with pytest.raises(opdock.OpdockError, match=problem):
        opdock.load(root)


def test_what_is_not_a_package(package, tmp_path):
    with pytest.raises(opdock.OpdockError, match="folder is not an nnpackage"):
        opdock.load(tmp_path)
    with zipfile.ZipFile(tmp_path / "bundle.task", "w") as archive:
        archive.writestr("detector.tflite", network())
    with pytest.raises(opdock.OpdockError, match=r"unpack it and load 'detector\.tflite'"):
        opdock.load(tmp_path / "bundle.task")
    with pytest.raises(opdock.OpdockError, match="not UTF-8"):
        opdock.load(package("BACKENDS=cpu".encode("utf-16")))


def test_a_zip_may_not_unpack_to_more_than_the_limit(package, tmp_path):
    archive = shutil.make_archive(str(tmp_path / "archive"), "zip", package(" " * 100_000))
    with pytest.raises(opdock.OpdockError, match=r"limits\.unpacked_bytes"):
        opdock.load(archive, config={"limits": {"unpacked_bytes": 50_000}})
