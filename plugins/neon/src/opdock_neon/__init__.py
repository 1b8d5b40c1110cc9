"""The vector backend of opdock: NEON on Arm, AVX2 and AVX-512 on x86-64."""

from opdock_neon import movement, partition  # noqa: F401  (they register the permute and the compiler)
from opdock_neon.arrays import transpose
from opdock_neon.plugin import backend

__all__ = ["backend", "transpose"]
