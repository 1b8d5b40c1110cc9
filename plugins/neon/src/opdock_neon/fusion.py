"""The steps of a partition, with neighbours fused."""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

import opdock
from opdock_neon.kernel import NodeKernel, steps_of
from opdock_neon.steps import Step


def fused_steps(partition: opdock.Partition) -> list[Step]:
    kernels = cast(Sequence[NodeKernel], partition.kernels)
    # A model that needs neither of these passes starts sooner without their imports.
    if any(
        node.op == "Resize" and node.outputs[0].type_name == "float32" for node in partition.nodes
    ):
        from opdock_neon.float32.resize_sinking import convolve_before_enlarging

        kernels = convolve_before_enlarging(kernels, _uses(kernels, partition))
    kernels = _fuse(kernels, _uses(kernels, partition))
    if any(kernel.takes_either_sign for kernel in kernels):
        from opdock_neon.quantized.signs import with_native_signs

        kernels = with_native_signs(kernels, partition.outputs)
    return steps_of(kernels, partition.outputs)


def _uses(kernels: Sequence[NodeKernel], partition: opdock.Partition) -> opdock.Uses:
    return opdock.Uses((kernel.node for kernel in kernels), partition.outputs)


def _fuse(unfused: Sequence[NodeKernel], uses: opdock.Uses) -> list[NodeKernel]:
    """Let kernels absorb their neighbours, wherever nothing else reads the tensor between."""
    # By the name of its result. A fused kernel takes the place of the later of its two parts.
    kernels: dict[str, NodeKernel] = {}
    for kernel in unfused:
        while fusion := _fuse_with_a_writer(kernel, kernels, uses):
            kernel, between = fusion
            del kernels[between]
        kernels[kernel.node.outputs[0].name] = kernel
    return list(kernels.values())


def _fuse_with_a_writer(
    kernel: NodeKernel, kernels: dict[str, NodeKernel], uses: opdock.Uses
) -> tuple[NodeKernel, str] | None:
    """The fused kernel, and the name of the tensor that it does away with."""
    for operand in kernel.node.variable_inputs:
        writer = kernels.get(operand.name)
        if writer is None or not uses.private_writer(operand):
            continue
        fused = None if writer.is_fused else kernel.absorb_writer(writer.node)
        if fused is None and not kernel.is_fused:
            fused = writer.absorb_reader(kernel.node)
        if fused is not None:
            return fused, operand.name
    return None
