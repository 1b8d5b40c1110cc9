"""opdock's reference backend: every operator, in NumPy and NHWC."""

from opdock_cpu.plugin import backend

__all__ = ["backend"]
