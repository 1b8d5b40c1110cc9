import shutil
import sys

import pytest

from support.command_line import command, write_plugin
from support.small_models import convolution

BROKEN = {
    "unimportable": ("import a_missing_driver", "No module named 'a_missing_driver'"),
    "quitter": ("print('bye'); raise SystemExit(3)", "SystemExit: 3"),
    "deviceless": (
        """
        import opdock
        def connect(settings):
            raise RuntimeError("no device\\nwas found")
        backend = opdock.Backend("deviceless", context=connect)
        """,
        "failed to initialize: RuntimeError: no device",
    ),
    "future": (
        "import opdock; backend = opdock.Backend('future'); backend.api_version = 99",
        "API version 99",
    ),
    "typo": (
        """
        import opdock
        class Backend(opdock.Backend):
            @opdock.hookimpl
            def opdock_kernel(self): ...
        backend = Backend("typo")
        """,
        "did you mean 'opdock_kernels'",
    ),
}


@pytest.fixture
def broken_plugins(tmp_path, monkeypatch):
    for name, (source, _) in BROKEN.items():
        write_plugin(tmp_path, name, source)
    write_plugin(tmp_path, "toy", "raise AssertionError", distribution="impostor")
    for distribution in ("one", "another"):
        write_plugin(tmp_path, "shared", "raise AssertionError", distribution=distribution)
    monkeypatch.syspath_prepend(tmp_path)


@pytest.mark.usefixtures("broken_plugins")
def test_each_plugin_is_listed_with_its_device_or_its_failure():
    listed = {row["distribution"]: row for row in command("backends", "--json").json["backends"]}
    assert listed["opdock-planar"] == {
        "id": "planar",
        "distribution": "opdock-planar",
        "version": "1.2.3",
        "layout": "NCHW",
        "device": "host memory",
        "operators": ["Conv2D"],
        "error": None,
    }
    for name, (_, cause) in BROKEN.items():
        assert cause in listed[f"opdock-{name}"]["error"]
    assert listed["opdock-toy"]["error"] is None
    assert "belongs to opdock-toy" in listed["impostor"]["error"]
    assert "claimed by another and one" in listed["one"]["error"]
    lines = command("backends").out.splitlines()
    assert len(lines) == 1 + len(listed)
    assert any("unavailable" in line and "no device was found" in line for line in lines)


@pytest.mark.usefixtures("broken_plugins")
def test_a_broken_plugin_fails_only_when_asked_for(saved):
    model = saved(convolution())
    assert command("run", model, "--random").status == 0
    error = command("run", model, "--random", "--backends", "unimportable,toy").error
    assert "backend 'unimportable' failed to load" in error
    assert "a_missing_driver" in error


def listed_ids(outcome):
    return [row["id"] for row in outcome.json["backends"]]


@pytest.mark.parametrize(
    ("content", "is_named"),
    [
        (b"[console_scripts]\nno equals sign\n", False),
        (b"[console_scripts]\ncaf\xe9 = a:b\n", False),
        (b"[opdock.backends]\nno equals sign\n", True),
    ],
)
@pytest.mark.filterwarnings("always")
def test_malformed_entry_points_do_no_harm(tmp_path, monkeypatch, content, is_named):
    write_plugin(tmp_path, "other", "")
    (tmp_path / "opdock_other-1.2.3.dist-info/entry_points.txt").write_bytes(content)
    monkeypatch.syspath_prepend(tmp_path)
    outcome = command("backends", "--json")
    assert "toy" in listed_ids(outcome)
    assert ("malformed line 'no equals sign'" in outcome.err) == is_named


def test_a_second_copy_of_a_distribution_is_hidden(tmp_path, monkeypatch):
    assert listed_ids(command("backends", "--json")).count("toy") == 1
    write_plugin(tmp_path, "toy", "import opdock; backend = opdock.Backend('toy')")
    monkeypatch.setattr("sys.path", [*sys.path, str(tmp_path)])
    assert listed_ids(command("backends", "--json")).count("toy") == 1


def test_a_backend_may_be_in_a_zip_or_be_installed_meanwhile(tmp_path, monkeypatch):
    source = "import opdock; backend = opdock.Backend({!r})".format
    (tmp_path / "tree").mkdir()
    write_plugin(tmp_path / "tree", "zipped", source("zipped"))
    monkeypatch.syspath_prepend(shutil.make_archive(str(tmp_path / "plugin"), "zip", "tree"))
    monkeypatch.syspath_prepend(tmp_path)
    assert "late" not in listed_ids(command("backends", "--json"))
    write_plugin(tmp_path, "late", source("late"))
    errors = {row["id"]: row["error"] for row in command("backends", "--json").json["backends"]}
    assert (errors["zipped"], errors["late"]) == (None, None)
