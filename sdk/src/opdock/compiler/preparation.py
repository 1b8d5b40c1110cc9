"""The kernels of nodes. Each is prepared once for a model, however many plans hold it."""

from __future__ import annotations

import copy
from collections.abc import Collection, Sequence
from typing import Any, TypeAlias
from weakref import WeakValueDictionary

from opdock.backend.kernel import Kernel, Partition, instantiate
from opdock.compiler.step import Step
from opdock.errors import blaming
from opdock.ir import ArrayIdentity, Constants, Node
from opdock.ir.quantization import key_of
from opdock.ir.sizes import structure
from opdock.mapped import release
from opdock.ops.window import WindowOperator
from opdock.records import changed

Configured: TypeAlias = tuple[Kernel, Kernel, Node[Any]]
"""A step's own kernel, the prepared one that it is a copy of, and the node as those take it."""

_Key: TypeAlias = tuple[object, ...]


class Preparer:
    def __init__(self, constants: Constants) -> None:
        self._constants = constants
        self._prepared: WeakValueDictionary[_Key, Kernel] = WeakValueDictionary()

    def configured(
        self, steps: Sequence[Step], bodies: tuple[Partition, ...] = ()
    ) -> list[Configured]:
        # Packing empties the processor's caches, so all else is done before it or after it.
        keys = {step: _preparation_key(step) for step in steps if step.task is None}
        prepared = {step: self._prepare(step, key) for step, key in keys.items()}
        return [
            _configure(step, *prepared[step], bodies) if step in keys else self._resume(step)
            for step in steps
        ]

    def _prepare(self, step: Step, key: _Key) -> tuple[Kernel, Node[Any]]:
        """The prepared kernel, and the step's node as that takes it from now on."""
        if (prepared := self._prepared.get(key)) is not None:
            node = self._in_order(step.node, packed=prepared.prepared_inputs)
        else:
            declared = step.kernel.prepared_inputs  # which may be a property
            node = self._in_order(step.node, passing=declared if type(declared) is tuple else ())
            with blaming(step.backend.id, "to prepare", node):
                prepared = self._prepared[key] = instantiate(
                    step.kernel, node, step.backend.context
                )
                if node is not step.node:
                    prepared.node = node = self._in_order(step.node, prepared.prepared_inputs)
        # Even if they were packed before, since placing the node may have read them again.
        for position, x in enumerate(step.node.inputs):
            if x and x.data is not None and position in prepared.prepared_inputs:
                release(x.data)
        return prepared, node

    def _resume(self, step: Step) -> Configured:
        """For a branch or a loop, which was configured when it was placed."""
        assert step.task is not None
        kernel = copy.copy(step.task.kernel)
        kernel.node = self._in_order(step.node, packed=kernel.prepared_inputs)
        return kernel, step.task.prepared[0], kernel.node

    def _in_order(
        self, node: Node[Any], packed: Collection[int] = (), passing: Collection[int] = ()
    ) -> Node[Any]:
        """With contiguous constants, but for those that a kernel has `packed` already.

        A `passing` one is about to be packed, so its copy is not kept for other plans.
        """
        inputs = [*node.inputs]
        for position, x in enumerate(node.inputs):
            if x and x.data is not None and position not in packed:
                inputs[position] = self._constants.in_order(x, is_kept=position not in passing)
        return node if (own := tuple(inputs)) == node.inputs else changed(node, inputs=own)


def _configure(
    step: Step, prepared: Kernel, node: Node[Any], bodies: tuple[Partition, ...]
) -> Configured:
    with blaming(step.backend.id, "to prepare", step.node):
        kernel = copy.copy(prepared)
        kernel.node = node
        if bodies:
            kernel.bodies = bodies
        kernel.configure(node)
    return kernel, prepared, node


def _preparation_key(step: Step) -> _Key:
    node = step.node
    operands: list[object] = []
    for x in (*node.inputs, *node.outputs):
        if x is None:
            operands.append(None)
        else:
            values = None if x.data is None else ArrayIdentity(x.data)
            operands += x.dtype, len(x.shape), key_of(x.quantization), values
    # A depthwise convolution's weights fit several numbers of channels, and mean another thing.
    has_window = isinstance(node.attrs, WindowOperator)
    channels = int(node.inputs[0].shape[node.layout.index("C")]) if has_window else None
    attrs = structure(node.attrs.preparation_key())
    name = None if step.kernel.shares_weights else node.name
    return step.backend, step.kernel, name, node.layout, attrs, channels, *operands
