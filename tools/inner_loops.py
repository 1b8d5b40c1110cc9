"""Check the Arm inner loops that tools/aarch64.py has built, with no Arm processor at hand.

    python tools/inner_loops.py [--all]

For the largest loop of each product and depthwise kernel it counts accesses to the stack, and has
llvm-mca (Debian's llvm-19) estimate the cycles of one turn. The limit is what the multiply-adds
alone would take. It fails on a spill, or if a full tile of a product is 15% over the limit on N1.
"""

import argparse
import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

PROJECT = Path(__file__).resolve().parent.parent
BUILDS = [PROJECT / folder / "aarch64" / "cmake" / "CMakeFiles" for folder in ("build", ".tox")]
"""Where tools/aarch64.py compiles, when it is run by hand and by tox."""

JUDGED_PROCESSOR = "neoverse-n1"
PROCESSOR_OF_TARGET = {
    "float_neon": JUDGED_PROCESSOR,
    "quantized_conv_neon": JUDGED_PROCESSOR,
    "quantized_conv_neon_bytes": JUDGED_PROCESSOR,
    "quantized_conv_neon_dot": JUDGED_PROCESSOR,
    "quantized_conv_neon_i8mm": "neoverse-n2",  # The N1 has no i8mm.
    "half_neon_fp16": JUDGED_PROCESSOR,
    "attention_neon": JUDGED_PROCESSOR,
    "packed_neon": JUDGED_PROCESSOR,
    "packed_neon_dot": JUDGED_PROCESSOR,
    "packed_neon_i8mm": "neoverse-n2",
}
KERNEL = re.compile(
    r"^\w+ <.*?::((?:gemm_tiles|product_tiles|depthwise_fixed|Slider"
    r"|rounded_tile|rounded_row|unrounded_row|attention_tile)<.*?>)"
)
PRODUCT = re.compile(r"gemm_tiles|product_tiles<false")
VECTOR_ON_STACK = re.compile(r"\sq\d+,.*\[sp")
MULTIPLY_ADD = re.compile(r"fmla|smull|sadalp|[su]mlal2?|[su]*dot|[su]*mmla")
BRANCH = re.compile(r"(?:b|b\.\w+|[ct]bn?z)\s(?:.*, )?([0-9a-f]+) <")
FEWEST_MULTIPLY_ADDS = 8
FULL_TILE_SUMS = 16
MOST_OVER_LIMIT = 1.15
TURNS = 200


@dataclass(frozen=True)
class Loop:
    kernel: str
    instructions: list[str]
    function: str

    @property
    def multiply_adds(self) -> list[str]:
        return [line for line in self.instructions if MULTIPLY_ADD.match(line)]

    @property
    def spills(self) -> int:
        # All of a Slider is its inner loop, which has branches.
        if self.kernel.startswith("Slider"):
            return len(VECTOR_ON_STACK.findall(self.function))
        return sum("[sp" in line for line in self.instructions)

    @property
    def is_small_tile(self) -> bool:
        """These serve the last few pixels or channels, and wait for their loads."""
        sums = {line.split()[1] for line in self.multiply_adds}
        return "_tiles" in self.kernel and len(sums) < FULL_TILE_SUMS


def inner_loops(kernel: str, function: str) -> Iterator[Loop]:
    """The loops that have no branch but the one that closes them."""
    lines = re.findall(r"^ *([0-9a-f]+):\t(.*)$", function, re.MULTILINE)
    straight: dict[str, str] = {}
    for address, instruction in lines:
        straight[address] = instruction.split("//")[0].strip()
        if not (branch := BRANCH.match(instruction)):
            continue
        if branch[1] in straight:
            *body, _ = list(straight.values())[list(straight).index(branch[1]) :]
            yield Loop(kernel, [*body, instruction[: branch.start(1)] + "."], function)
        straight = {}


def last_compiled(build: Path) -> float:
    return max((file.stat().st_mtime for file in build.rglob("*.o")), default=0)


def largest_loops(build: Path, target: str) -> Iterator[Loop]:
    objects = sorted((build / f"{target}.dir").rglob("*.o"))
    if not objects:
        sys.exit(f"{target} is not built: run tools/aarch64.py first")
    command = ["aarch64-linux-gnu-objdump", "-dC", "--no-show-raw-insn", *map(str, objects)]
    for function in subprocess.check_output(command, text=True).split("\n\n"):
        if name := KERNEL.match(function):
            loops = list(inner_loops(name[1], function))
            loops.sort(key=lambda loop: len(loop.multiply_adds))
            if loops and len(loops[-1].multiply_adds) >= FEWEST_MULTIPLY_ADDS:
                yield loops[-1]


def estimate(figure: str, instructions: list[str], processor: str) -> float:
    """The figure of that name in llvm-mca's report."""
    command = ["llvm-mca-19", "-mtriple=aarch64", f"-mcpu={processor}", f"-iterations={TURNS}"]
    report = subprocess.check_output(command, input="\n".join(instructions), text=True)
    return float(re.findall(rf"{figure}: +([\d.]+)", report)[0])


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--all", action="store_true", help="list the smaller tiles too")
    lists_all = parser.parse_args().all
    build, failures = max(BUILDS, key=last_compiled), 0
    for target, processor in PROCESSOR_OF_TARGET.items():
        print(f"{target} on {processor}".ljust(48), "multiply-adds  spills  cycles  over limit")
        for loop in largest_loops(build, target):
            if loop.is_small_tile and not lists_all and not loop.spills:
                continue
            turn = estimate("Total Cycles", loop.instructions, processor) / TURNS
            ratio = turn / estimate("Block RThroughput", loop.multiply_adds, processor)
            is_judged = processor == JUDGED_PROCESSOR and not loop.is_small_tile
            is_slow = is_judged and bool(PRODUCT.match(loop.kernel)) and ratio > MOST_OVER_LIMIT
            fails = is_slow or loop.spills > 0
            failures += fails
            counts = f"{len(loop.multiply_adds):13}{loop.spills:8}{turn:8.1f}{ratio:12.2f}"
            print(f"  {loop.kernel:46}", counts, "FAILS" * fails)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
