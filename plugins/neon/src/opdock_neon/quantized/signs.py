"""Inside a partition, 8-bit tensors take the sign that the dot-product instruction wants.

Arm multiplies signed values, and x86-64 unsigned ones. int8 and uint8 differ only in their top bit
and by 128 in the zero point, and a kernel can write either at little cost. So a tensor that never
leaves the partition changes its type, and a pointwise convolution then reads it without a copy.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from opdock import Operand, Quantization
from opdock_neon import _native
from opdock_neon.kernel import NodeKernel
from opdock_neon.quantized.encoding import parameters


def with_native_signs(
    kernels: Sequence[NodeKernel], outputs: Sequence[Operand]
) -> list[NodeKernel]:
    """Change each tensor whose writer and readers all take either sign."""
    is_signed = _native.multiplies_signed_values()
    foreign, native, shift = ("quint8", np.int8, -128) if is_signed else ("qint8", np.uint8, 128)
    results = (y for kernel in kernels if kernel.takes_either_sign for y in kernel.node.outputs)
    free = {y.name: y for y in results if y.type_name == foreign}
    fixed = (x for one in kernels if not one.takes_either_sign for x in one.node.variable_inputs)
    for x in (*outputs, *fixed):
        free.pop(x.name, None)
    dtype = np.dtype(native)

    def shifted(y: Operand) -> Operand:
        steps = parameters(y)
        return Operand(y.name, y.shape, dtype, Quantization(steps.scale, steps.zero_point + shift))

    changed = {name: shifted(y) for name, y in free.items()}

    def rewritten(kernel: NodeKernel) -> NodeKernel:
        if not changed or not kernel.takes_either_sign:
            return kernel
        node = kernel.node
        inputs = [changed.get(x.name, x) if x and x.data is None else x for x in node.inputs]
        results = [changed.get(y.name, y) for y in node.outputs]
        return kernel.fused(inputs=tuple(inputs), outputs=tuple(results))

    return [rewritten(kernel) for kernel in kernels]
