"""The packages of `opdock new`, and the tutorials, in an empty folder with only wheels."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.manual import code_blocks

PROJECT = Path(__file__).parents[2]
DIGITS = PROJECT / "examples" / "digits"


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    wheels, venv = folder / "wheels", folder / "venv"
    for member in "sdk", "plugins/cpu":
        subprocess.check_call(["uv", "build", "--wheel", "--out-dir", wheels, PROJECT / member])
    subprocess.check_call(["uv", "venv", "--seed", "--python", sys.executable, venv])
    install = ["uv", "pip", "install", "--python", venv, "pillow", *wheels.glob("*.whl")]
    subprocess.check_call(install)
    return venv


class Shell:
    def __init__(self, environment, folder):
        self.folder = folder
        path = os.pathsep.join([str(environment / "bin"), os.environ["PATH"]])
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("PYTEST", "SKBUILD"))}
        self._variables = inherited | {
            "PATH": path,
            "PIP_COMPILE": "false",
            "WHEELS": str(environment.with_name("wheels")),
            "OPDOCK_CACHE": str(folder / "cache"),
        }

    def __call__(self, line):
        """Gives what the line prints. It must succeed, unless it ends in `# fails`."""
        if line.startswith("cd "):
            self.folder /= line.removeprefix("cd ")
            return ""
        result = subprocess.run(
            line, shell=True, cwd=self.folder, env=self._variables, capture_output=True, text=True
        )
        assert result.returncode == line.endswith("# fails"), result.stdout + result.stderr
        return result.stdout


def assert_reads_the_sample(shell, backend):
    arguments = f"tests/digits.tflite '{DIGITS}/sample.png' --backends {backend},cpu"
    assert f"{backend} (host memory): " in shell(f"opdock explain {arguments}")
    assert "seven" in shell(f"opdock run {arguments} --labels '{DIGITS}/labels.txt' --top 1")


def follow(page, shell, module):
    """Python is added to `module`, unless its first line is a comment that names another file."""
    printed = ""
    for language, block in code_blocks(page):
        lines = block.splitlines()
        match language:
            case "sh":
                printed = "".join(map(shell, lines))
            case "text":
                assert all(line in printed for line in lines), printed
            case "python" if block.startswith("# src/"):
                (shell.folder / lines[0].removeprefix("# ")).write_text(block)
            case "python":
                module.write_text(f"{module.read_text()}\n\n{block}")
            case "diff":
                old, new = (line[1:] for line in lines)
                assert old in module.read_text()
                module.write_text(module.read_text().replace(old, new))


def test_the_accelerators_tutorial_works_as_written(environment, tmp_path):
    shell = Shell(environment, tmp_path)
    follow("tutorial-accelerator.md", shell, tmp_path / "opdock-zeta/src/opdock_zeta/__init__.py")
    arguments = f"'{DIGITS}/sample.png' --labels '{DIGITS}/labels.txt' --top 1"
    assert "seven" in shell(f"opdock run digits.opdock {arguments} --backends zeta,cpu")


def test_the_tutorial_works_as_written(environment, tmp_path):
    shell = Shell(environment, tmp_path)
    follow("tutorial.md", shell, tmp_path / "opdock-acme/src/opdock_acme/__init__.py")
    assert_reads_the_sample(shell, "acme")
    assert any(shell.folder.glob("dist/opdock_acme-*.whl"))


def test_a_native_package_builds_and_passes_its_tests(environment, tmp_path):
    shell = Shell(environment, tmp_path)
    shell("opdock new my-npu --native")
    shell("cd opdock-my-npu")
    shell('pip install ".[test]"')
    assert "2 passed" in shell("pytest")
    assert_reads_the_sample(shell, "my-npu")
