import logging
import os
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import pytest

import opdock
from opdock.cli import COMMANDS
from support.command_line import command, write_plugin
from support.small_models import convolution, echo

LABELS = "tench\ncafé\n"


def python(*arguments, **variables):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)} | variables
    return subprocess.run(
        [sys.executable, *map(str, arguments)], env=environment, capture_output=True, check=True
    )


def test_version():
    assert command("--version").out == f"opdock {opdock.__version__}\n"


def test_without_a_command_it_lists_them():
    outcome = command()
    assert outcome.status == 0
    assert all(f"\n  {name} " in outcome.out for name in COMMANDS)


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_examples(name):
    assert f"Examples:\n    opdock {name}" in command(name, "--help").out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["explian"], "unknown command 'explian'; did you mean 'explain'?"),
        (["run"], "(see 'opdock run --help')"),
        (["run", "m", "--lables", "x"], "--labels"),
        (["bench", "m", "--seconds", "nan"], "--seconds"),
    ],
)
def test_a_mistake_of_usage_is_one_line(arguments, message):
    outcome = command(*arguments)
    assert message in outcome.error
    assert (outcome.status, outcome.err.count("\n")) == (2, 1)


@pytest.mark.parametrize("name", ["run", "inspect", "explain", "bench"])
def test_a_file_that_is_no_model_is_named(name):
    Path("page.tflite").write_text("<!DOCTYPE html>")
    assert "page.tflite: this is not a model but an HTML page" in command(name, "page.tflite").error
    assert "cannot read absent.tflite" in command(name, "absent.tflite").error


def test_a_pipe_gets_plain_text_in_any_encoding(saved):
    Path("labels.txt").write_text(LABELS, encoding="utf-8")
    arguments = ("run", saved(echo({"shape": (2,)})), "0", "--labels", "labels.txt")
    finished = python("-m", "opdock", "--verbose", *arguments, PYTHONIOENCODING="latin-1")
    assert finished.stdout.endswith("  0.0000  1  café\n".encode("latin-1"))
    assert b"opdock.compiler.pipeline: planned" in finished.stderr


def test_a_command_imports_only_what_it_uses(saved):
    script = """if True:
        import atexit, sys
        import opdock
        assert "click" not in sys.modules
        from opdock.cli import main
        atexit.register(lambda: print(*sys.modules))
        main(sys.argv[1:])
    """
    modules = python("-c", script, "run", saved(convolution()), "--random").stdout.decode().split()
    assert "opdock_toy" in modules
    assert {"rich", "PIL", "onnx", "opdock.cli.bench", "opdock_planar"}.isdisjoint(modules)


def test_the_library_speaks_only_through_logging(caplog, capsys):
    with caplog.at_level(logging.DEBUG, "opdock"):
        opdock.load(convolution())
    assert any(record.name.startswith("opdock.") for record in caplog.records)
    assert capsys.readouterr() == ("", "")
    assert not logging.getLogger("opdock").handlers


def test_the_package_is_typed():
    assert files("opdock").joinpath("py.typed").is_file()


def test_a_warning_is_one_line(saved, tmp_path, monkeypatch):
    source = """
        import warnings, opdock
        warnings.warn("the driver is old")
        backend = opdock.Backend("wary")
    """
    write_plugin(tmp_path, "wary", source)
    monkeypatch.syspath_prepend(tmp_path)
    outcome = command("explain", saved(convolution()), "--backends", "wary,toy")
    assert (outcome.status, outcome.err) == (0, "opdock: warning: the driver is old\n")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_stdout_is_one_line(monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    with Path("/dev/full").open("w") as full:
        words = [sys.executable, "-m", "opdock", "--version"]
        done = subprocess.run(words, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1
    assert done.stderr == "opdock: error: cannot write to stdout: No space left on device\n"
