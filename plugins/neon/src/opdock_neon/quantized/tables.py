"""Functions of one 8-bit value, which are tables of their 256 results."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np

from opdock import Node, Operand
from opdock_neon import _native
from opdock_neon.float32.unary import UNARY_OPS, Unary
from opdock_neon.plugin import backend
from opdock_neon.quantized.encoding import BYTE_TYPES, ByteKernel, parameters
from opdock_neon.steps import Array, Step, constant, image_shape

_EVERY_BYTE = np.arange(256, dtype=np.uint8)

_WITHOUT_FLOAT_KERNEL: dict[str, Callable[[Array], Array]] = {
    "Quantize": np.positive,
    "Sign": np.sign,
}
_OPS = (*UNARY_OPS, *_WITHOUT_FLOAT_KERNEL)


def _evaluate(node: Node[Any], reals: Array) -> Array:
    if node.op in _WITHOUT_FLOAT_KERNEL:
        return _WITHOUT_FLOAT_KERNEL[node.op](reals)
    results, samples = np.empty_like(reals), constant(reals)
    (step,) = Unary.of(replace(node, inputs=(samples,), outputs=(samples,))).steps()
    assert isinstance(step.kernel, _native.Kernel)
    step.kernel.run([reals], results)
    return results


def _flip(x: Operand) -> np.uint8:
    return np.uint8(0x80 if x.dtype.kind == "i" else 0)


def _table(node: Node[Any]) -> Array:
    """The step that each step becomes, both counted from the least of their types."""
    x: Operand = node.inputs[0]
    (result,) = node.outputs
    with np.errstate(all="ignore"):
        reals = _evaluate(node, parameters(x).dequantize((_EVERY_BYTE ^ _flip(x)).view(x.dtype)))
        return parameters(result).quantize(reals, result.dtype).view(np.uint8) ^ _flip(result)


@backend.kernel(*_OPS, dtypes=BYTE_TYPES)
class LookUp(ByteKernel):
    def pack(self, node: Node[Any]) -> None:
        self.table = _table(node)

    def absorb_reader(self, reader: Node[Any]) -> Self | None:
        if reader.op not in _OPS or reader.outputs[0].type_name not in BYTE_TYPES:
            return None
        kernel = self.fused(outputs=reader.outputs)
        kernel.table = _table(reader)[self.table]
        return kernel

    def steps(self) -> list[Step]:
        (x,), (result,) = self.node.inputs, self.node.outputs
        table = self.table[_EVERY_BYTE ^ _flip(x)] ^ _flip(result)
        if np.array_equal(table, _EVERY_BYTE):
            return [Step(None, self.node.inputs, result)]
        kernel = _native.look_up(image_shape(result.shape), table.tobytes())
        return [Step(kernel, self.node.inputs, result)]
