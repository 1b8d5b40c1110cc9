"""Build opdock-neon for aarch64 and test it: under qemu on three processors, or natively on Arm.

    python tools/aarch64.py [--cpu MODEL]... [PYTEST ARGUMENTS]

Emulation needs Debian's g++-aarch64-linux-gnu and qemu-user, and both ways need the dependency
group `build`. What is downloaded and compiled stays in build/aarch64/, so a second run is quick.
"""

import argparse
import os
import platform
import subprocess
import sys
from pathlib import Path

from cross import PROJECT, Architecture, Target, build_wheel, emulated_target, run, run_tool

AARCH64 = Architecture("arm64", "aarch64", "aarch64-linux-gnu", "qemu-aarch64")
WORK = PROJECT / "build" / "aarch64"
PACKAGES = WORK / "packages"

ISA_OF_CPU = {"cortex-a53": "neon", "cortex-a76": "neon-dot", "max": "neon-i8mm"}
OF_LATER_PROCESSORS = "test_half or test_cores or test_stored"
PRINT_ISA = "from opdock_neon.context import select_isa; print(select_isa())"


def install(target: Target, *packages: str | Path) -> None:
    run(
        *("uv", "pip", "install", "--quiet", "--compile-bytecode"),
        "--python-platform=aarch64-manylinux_2_28",
        f"--python-version={target.version}",
        f"--python={sys.executable}",
        f"--target={PACKAGES}",
        *(f"--reinstall-package={name}" for name in ("opdock", "opdock-cpu", "opdock-neon")),
        *("--group=test", "./sdk[images]", "./plugins/cpu", *packages),
    )


def test(target: Target, cpu: str | None, arguments: list[str]) -> None:
    """Check which instruction set the backend picks on `cpu` (None: this one), and run pytest."""
    variables = {"PYTHONPATH": str(PACKAGES), "OPDOCK_NEON_ISA": "", "QEMU_CPU": cpu or ""}
    command = [str(target.python), "-c", PRINT_ISA]
    isa = subprocess.check_output(command, env=os.environ | variables, text=True).strip()
    print(f"== {cpu or 'this processor'} picks {isa}", flush=True)
    expected = [ISA_OF_CPU[cpu]] if cpu else list(ISA_OF_CPU.values())
    if isa not in expected:
        sys.exit(f"expected {' or '.join(expected)}")
    if cpu:
        # Emulation is slow, and the weaker sets have processors of their own.
        variables["OPDOCK_NEON_ISA"] = isa
        if isa != "neon":  # the other tests would run the same code again
            arguments = ["-k", f"{isa} or {OF_LATER_PROCESSORS}", *arguments]
    run(target.python, "-m", "pytest", *arguments, **variables)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--cpu", action="append", choices=ISA_OF_CPU, help="default: all three")
    parser.add_argument(
        "--for-benchmarks", action="store_true", help="add LiteRT for benchmarks.arm, and stop"
    )
    options, pytest_arguments = parser.parse_known_args()
    native = platform.machine() == "aarch64" and not options.for_benchmarks
    target = Target(Path(sys.executable)) if native else emulated_target(AARCH64, WORK)
    if options.for_benchmarks:
        install(target, build_wheel(target, WORK), "ai-edge-litert")
        return
    install(target, build_wheel(target, WORK))
    for cpu in [None] if native else options.cpu or ISA_OF_CPU:
        test(target, cpu, pytest_arguments or ["tests/neon"])


if __name__ == "__main__":
    run_tool(main)
