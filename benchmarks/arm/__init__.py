"""Cycles on Arm cores, estimated with no Arm processor. Run `python -m benchmarks.arm`."""
