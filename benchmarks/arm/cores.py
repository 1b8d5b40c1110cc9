"""The cores that can be estimated."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Core:
    name: str
    emulated_as: str
    """A processor of qemu's that has the same instructions."""
    modelled_as: str
    """The scheduling model of LLVM's."""
    part_number: int
    """What Linux reports for it. XNNPACK chooses among its kernels by this."""


CORES = {
    "a53": Core("Cortex-A53", "cortex-a53", "cortex-a53", 0xD03),
    "a55": Core("Cortex-A55", "cortex-a76", "cortex-a55", 0xD05),
    "a72": Core("Cortex-A72", "cortex-a72", "cortex-a72", 0xD08),
    # LLVM's cortex-a76 is its model of the A57. The Neoverse N1 is an A76 for servers.
    "a76": Core("Cortex-A76", "cortex-a76", "neoverse-n1", 0xD0B),
    "v2": Core("Neoverse V2", "max,sve=off,sme=off", "neoverse-v2", 0xD4F),
}
