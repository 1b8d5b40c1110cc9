"""Changes of element type."""

from typing import Any

import numpy as np

from opdock import Node, ops
from opdock_cpu.formulas import Array, on_real, on_stored


@on_real("Quantize", "Dequantize")
def requantize(node: Node[Any], x: Array) -> Array:
    return x


@on_stored("Cast")
def cast(node: Node[ops.Cast], x: Array) -> Array:
    dtype = node.attrs.dtype
    if x.dtype.kind == "c" and dtype.kind != "c":
        x = x.real
    if x.dtype.kind != "f" or dtype.kind not in "iu":
        return x.astype(dtype)
    bounds, x = np.iinfo(dtype), x.astype(np.float64)
    fits = x < float(bounds.max + 1)  # a power of two is exact in floats, and the bound may not be
    inside = np.where(fits, np.maximum(x, bounds.min), 0).astype(dtype)
    return np.where(fits, inside, dtype.type(bounds.max))


@on_stored("Bitcast")
def bitcast(node: Node[ops.Bitcast], x: Array) -> Array:
    return x.reshape(-1).view(node.attrs.dtype).reshape(node.outputs[0].shape)
