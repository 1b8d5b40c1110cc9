"""Whole programs under `opdock exec`, and under `replace_runtimes`."""

import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from support.command_line import command, write_plugin
from support.small_models import echo

pytest.importorskip("opdock_cpu")

SPY = """
    import opdock
    backend = opdock.Backend(
        "spy", options=["key"], context=lambda s: print("spy", s.threads, dict(s.options))
    )
"""


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))


def run(source, *arguments):
    Path("program.py").write_text(textwrap.dedent(source))
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True)


def printed(source, *options):
    done = run(source, "-m", "opdock", "exec", *options, "program.py")
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


@pytest.mark.parametrize("program", [["program.py"], ["-m", "program"]])
def test_arguments_and_the_exit_status_pass_through(program):
    source = "import sys; print(__name__, sys.argv[1:], 'numpy' in sys.modules); sys.exit(7)"
    arguments = ["--threads", "x", "--", "-h", "-m", "a b", ""]
    done = run(source, "-m", "opdock", "exec", *program, *arguments)
    assert (done.returncode, done.stdout) == (7, f"__main__ {arguments} False\n")


def test_signals_reach_the_program():
    Path("program.py").write_text("import signal; print(flush=True); signal.pause()")
    words = [sys.executable, "-m", "opdock", "exec", "program.py"]
    with subprocess.Popen(words, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.terminate()
        assert process.wait() == -signal.SIGTERM


def test_each_runtime_looks_installed_and_is_opdock():
    source = """
        import importlib.metadata, importlib.util, pickle
        for name in "onnxruntime", "ai_edge_litert", "tflite_runtime":
            assert importlib.util.find_spec(name)
            assert importlib.metadata.version(name) == __import__(name).__version__
        import tflite_runtime.interpreter as tflite
        from ai_edge_litert.compiled_model import CompiledModel
        from onnxruntime import InferenceSession
        from onnxruntime.capi.onnxruntime_pybind11_state import Fail
        assert importlib.util.find_spec("onnxruntime.capi")
        for each in tflite.Interpreter, CompiledModel, InferenceSession, Fail:
            print(pickle.loads(pickle.dumps(each)).__module__.split(".")[0])
    """
    assert printed(source) == ["opdock"] * 4


def test_an_installed_package_keeps_its_tools():
    Path("ai_edge_litert").mkdir()
    Path("ai_edge_litert/__init__.py").write_text("raise AssertionError")
    Path("ai_edge_litert/interpreter.py").write_text("raise AssertionError")
    Path("ai_edge_litert/tool.py").write_text("from .interpreter import Interpreter")
    source = "from ai_edge_litert import tool; print(tool.Interpreter.__module__[:6])"
    assert printed(source) == ["opdock"]


def test_the_programs_own_sitecustomize_still_runs():
    Path("sitecustomize.py").write_text("mark = 'own'")
    assert printed("import sitecustomize; print(sitecustomize.mark)") == ["own"]


def test_the_settings_reach_a_child_in_another_folder(tmp_path):
    write_plugin(tmp_path, "spy", SPY)
    Path("model.tflite").write_bytes(echo({"shape": (1,)}))
    Path("settings.toml").write_text("[backend.spy]\nkey = 1")
    source = """
        import os, subprocess, sys
        if sys.argv[1:]:
            from tflite_runtime.interpreter import Interpreter
            Interpreter(sys.argv[1], num_threads=2)
        else:
            paths = map(os.path.abspath, [__file__, "model.tflite"])
            subprocess.run([sys.executable, *paths], cwd="/", check=True)
    """
    options = "--backends", "spy,cpu", "--threads", "3", "--config", "settings.toml"
    assert printed(source, *options) == ["spy 3 {'key': 1}"]


def test_one_call_does_the_same():
    source = """
        import opdock, os
        opdock.compat.replace_runtimes(backends=["cpu"])
        import onnxruntime
        opdock.compat.replace_runtimes()
        print(onnxruntime.get_build_info()[:6], os.environ["OPDOCK_BACKENDS"])
        print(os.environ["PYTHONPATH"].split(os.pathsep)[1:])
    """
    assert run(source, "program.py").stdout.splitlines() == ["opdock cpu", str([str(Path.cwd())])]


def test_a_runtime_that_is_imported_already_is_an_error():
    Path("onnxruntime.py").touch()
    done = run("import onnxruntime, opdock; opdock.compat.replace_runtimes()", "program.py")
    assert "onnxruntime is imported already" in done.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--backends", "cpi"], "did you mean 'cpu'"),
        (["--threads", "0"], "threads must be a whole number"),
        (["--config", "absent.toml"], "cannot read the config file"),
    ],
)
def test_a_wrong_setting_is_named_before_the_program_starts(options, message, monkeypatch):
    monkeypatch.setattr("opdock.compat.replacement.RUNTIMES", ())  # other tests import them
    monkeypatch.setattr(os, "execv", pytest.fail)
    assert message in command("exec", *options, "program.py").error
