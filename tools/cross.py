"""Building opdock-neon for another of Debian's architectures, whose Python runs under qemu."""

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

PROJECT = Path(__file__).resolve().parent.parent


@dataclass(frozen=True)
class Architecture:
    debian_name: str
    machine: str
    """What Linux calls it."""
    triple: str
    emulator: str


@dataclass(frozen=True)
class Target:
    """A Python, and what it takes to build for it."""

    python: Path
    version: str = f"{sys.version_info.major}.{sys.version_info.minor}"
    build_options: list[str] = field(default_factory=list)
    build_variables: dict[str, str] = field(default_factory=dict)


def run(*command: str | Path, **variables: str) -> None:
    subprocess.run(command, check=True, cwd=PROJECT, env=os.environ | variables)


def run_tool(main: Callable[[], None]) -> None:
    try:
        main()
    except subprocess.CalledProcessError as error:
        sys.exit(f"{Path(error.cmd[0]).name} failed with status {error.returncode}")


def unpack_python(architecture: Architecture, root: Path) -> None:
    """Unpack Debian's Python into `root`, leaving the machine's own packages alone."""
    apt = root.with_name("apt")
    for folder in ("lists/partial", "archives/partial"):
        (apt / folder).mkdir(parents=True, exist_ok=True)
    (apt / "status").touch()
    settings = {
        "APT::Architecture": architecture.debian_name,
        "APT::Architectures": architecture.debian_name,
        "APT::Install-Recommends": "false",
        "Dir::Cache": apt,
        "Dir::State": apt,
        "Dir::State::status": apt / "status",
    }
    apt_get = ["apt-get", "-qq", *(f"--option={key}={value}" for key, value in settings.items())]
    run(*apt_get, "update")
    packages = "python3", "libpython3-dev", "libstdc++6", "libatomic1"
    run(*apt_get, "install", "--download-only", *packages)
    for package in (apt / "archives").glob("*.deb"):
        run("dpkg-deb", "--extract", package, apt / "root")
    (apt / "root").rename(root)
    shutil.rmtree(apt)


def write_launcher(emulator: str, root: Path, interpreter: Path) -> Path:
    """Write a script that stands for `sys.executable`, so that subprocesses are emulated too."""
    launcher = root.with_name("python")
    command = shlex.join([emulator, "-L", str(root), "-0", str(launcher), str(interpreter)])
    home = shlex.quote(str(root / "usr"))
    launcher.write_text(f'#!/bin/sh\nPYTHONHOME={home} exec {command} "$@"\n', encoding="utf-8")
    launcher.chmod(0o755)
    return launcher


def emulated_target(architecture: Architecture, work: Path) -> Target:
    root = work / "root"
    if not root.exists():
        unpack_python(architecture, root)
    interpreter = (root / "usr/bin/python3").resolve()
    version = interpreter.name.removeprefix("python")
    digits = version.replace(".", "")
    launcher = write_launcher(architecture.emulator, root, interpreter)
    definitions = {
        "CMAKE_SYSTEM_NAME": "Linux",
        # What a 64-bit kernel says, even to a 32-bit system.
        "CMAKE_SYSTEM_PROCESSOR": "aarch64",
        "CMAKE_CXX_COMPILER": f"{architecture.triple}-g++",
        # Debian keeps pyconfig.h in a folder for each architecture.
        "CMAKE_CXX_FLAGS": f'-idirafter "{root}/usr/include"',
        "Python_EXECUTABLE": launcher,
        "Python_INCLUDE_DIR": root / "usr/include" / interpreter.name,
    }
    return Target(
        launcher,
        version,
        build_options=[
            f"-Cwheel.tags=cp{digits}-cp{digits}-linux_{architecture.machine}",
            *(f"-Ccmake.define.{name}={value}" for name, value in definitions.items()),
        ],
        build_variables={"SETUPTOOLS_EXT_SUFFIX": f".cpython-{digits}-{architecture.triple}.so"},
    )


def build_wheel(target: Target, work: Path, *options: str) -> Path:
    wheels = work / "wheels"
    run(
        *("uv", "build", "--wheel", "--clear", "--no-build-isolation", "plugins/neon"),
        f"--python={sys.executable}",
        f"--out-dir={wheels}",
        f"-Cbuild-dir={work / 'cmake'}",
        "-Ccmake.define.OPDOCK_NEON_WERROR=ON",
        *target.build_options,
        *options,
        **target.build_variables,
    )
    [wheel] = wheels.glob("*.whl")
    return wheel
