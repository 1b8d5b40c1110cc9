"""Constant folding, on the reference backend."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from opdock.backend.contract import Context
from opdock.backend.kernel import Kernel, instantiate
from opdock.compiler.backends import Backends
from opdock.errors import ModelError, describe
from opdock.ir import Array, Constants, Layout, Node


def fold(backends: Backends, constants: Constants, node: Node[Any]) -> Sequence[Array] | None:
    """The outputs of a node of constants, or `None` if the reference does not take it."""
    reference = backends.reference(f"folding the constants of {node}")
    local = node.in_layout(Layout.UNKNOWN) if reference.plugin.flexible_layout else node
    local = local.in_layout(reference.plugin.layout)
    entry = reference.plugin.find_kernel(local)
    if isinstance(entry, str):
        return None

    results: list[Array] = []

    def output(position: int, *sources: Array) -> Array:
        if not results:
            results.extend(
                _run(entry.kernel, local.with_inputs(constants.in_order), reference.context)
            )
        y = results[position]
        return y.transpose(local.layout.axes_to(node.layout)) if y.ndim == 4 else y

    sources = [x.data for x in node.inputs if x is not None]
    recipe = (node.attrs, *(x and x.quantization for x in (*node.inputs, *node.outputs)))
    return [
        constants.derive((recipe, position), partial(output, position), *sources)
        for position in range(len(node.outputs))
    ]


def _run(kernel_type: type[Kernel], node: Node[Any], context: Context) -> list[Array]:
    outputs = [np.empty(y.shape, y.dtype) for y in node.outputs]
    try:
        kernel = instantiate(kernel_type, node, context)
        kernel.configure(node)
        scratch = [np.empty(kernel.scratch_bytes, np.uint8)] if kernel.scratch_bytes else []
        kernel.bind([x and x.data for x in node.inputs], outputs + scratch).run()
    except Exception as error:
        raise ModelError(f"its constants cannot be folded: {describe(error)}") from error
    return outputs
