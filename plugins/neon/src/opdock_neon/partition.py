"""A run of neon nodes becomes one program."""

from __future__ import annotations

import opdock
from opdock_neon.fusion import fused_steps
from opdock_neon.kernel import NodeKernel
from opdock_neon.plugin import backend
from opdock_neon.program import Program


@backend.partition
def compile_partition(partition: opdock.Partition, context: opdock.Context) -> opdock.Kernel:
    first = partition.kernels[0]
    if isinstance(first, NodeKernel) and (own := first.whole_partition(partition.inputs)):
        return own
    steps = fused_steps(partition)
    return Program(steps, partition.inputs, partition.outputs, context.settings.threads)
