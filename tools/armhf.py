"""Check that opdock-neon compiles and links for 32-bit Arm, with warnings as errors.

    python tools/armhf.py

It needs Debian's g++-arm-linux-gnueabihf and qemu-user, and the dependency group `build`. The build
is not optimized, to be quick, and stays in build/armhf/. PyPI has no NumPy to test it with.
"""

from cross import PROJECT, Architecture, build_wheel, emulated_target, run_tool

ARMHF = Architecture("armhf", "armv7l", "arm-linux-gnueabihf", "qemu-arm")
WORK = PROJECT / "build" / "armhf"


def main() -> None:
    build_wheel(emulated_target(ARMHF, WORK), WORK, "-Ccmake.build-type=None")


if __name__ == "__main__":
    run_tool(main)
