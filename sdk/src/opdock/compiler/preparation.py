"""The kernels of nodes. Each is prepared once for a model, however many plans hold it.

A step takes the kernel of an earlier one that has the same sketch and the same key. The sketch is
quick to make, and the key is not. In a first plan few steps match, so keys are made only once a
second step has the same sketch.
"""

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

_Key: TypeAlias = tuple[object, ...]

_SKETCHED_VALUES = 4


class Prepared:
    """A kernel after its `prepare`. It can be found for as long as some task holds this."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.sole_step: Step | None = None
        """Its step, for as long as no other has had the same sketch."""
        self.alike: _ByKey | None = None
        """From then on, all with that sketch. They keep the table alive between them."""


_ByKey: TypeAlias = WeakValueDictionary[_Key, Prepared]

Configured: TypeAlias = tuple[Kernel, Prepared, Node[Any]]
"""A step's own kernel, the prepared one that it is a copy of, and the node as those take it."""


class Preparer:
    def __init__(self, constants: Constants) -> None:
        self._constants = constants
        self._by_sketch: WeakValueDictionary[_Key, Prepared | _ByKey] = WeakValueDictionary()

    def configured(
        self, steps: Sequence[Step], bodies: tuple[Partition, ...] = ()
    ) -> list[Configured]:
        # Packing empties the processor's caches, so other work is done before it or after it.
        sketches = {step: _sketch(step) for step in steps if step.task is None}
        found = {step: self._found_or_prepared(step, one) for step, one in sketches.items()}
        return [
            _configure(step, *found[step], bodies) if step in found else self._resume(step)
            for step in steps
        ]

    def _found_or_prepared(self, step: Step, sketch: _Key) -> tuple[Prepared, Node[Any]]:
        """The kernel, and the step's node as that takes it from now on."""
        if (alike := self._by_sketch.get(sketch)) is None:
            prepared, node = self._prepare(step)
            self._by_sketch[sketch], prepared.sole_step = prepared, step
            return prepared, node
        if isinstance(alike, Prepared):
            first = alike
            assert first.sole_step is not None
            alike = WeakValueDictionary({_key(first.sole_step): first})
            self._by_sketch[sketch], first.alike, first.sole_step = alike, alike, None
        if (equal := alike.get(key := _key(step))) is not None:
            _release_packed(step, equal.kernel)  # placing the node may have read them again
            return equal, self._in_order(step.node, packed=equal.kernel.prepared_inputs)
        prepared, node = self._prepare(step)
        alike[key], prepared.alike = prepared, alike
        return prepared, node

    def _prepare(self, step: Step) -> tuple[Prepared, Node[Any]]:
        declared = step.kernel.prepared_inputs  # which may be a property
        node = self._in_order(step.node, passing=declared if type(declared) is tuple else ())
        with blaming(step.backend.id, "to prepare", node):
            kernel = instantiate(step.kernel, node, step.backend.context)
            if node is not step.node:
                kernel.node = node = self._in_order(step.node, packed=kernel.prepared_inputs)
        _release_packed(step, kernel)
        return Prepared(kernel), node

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


def _release_packed(step: Step, kernel: Kernel) -> None:
    for position, x in enumerate(step.node.inputs):
        if x and x.data is not None and position in kernel.prepared_inputs:
            release(x.data)


def _configure(
    step: Step, prepared: Prepared, node: Node[Any], bodies: tuple[Partition, ...]
) -> Configured:
    with blaming(step.backend.id, "to prepare", step.node):
        kernel = copy.copy(prepared.kernel)
        kernel.node = node
        if bodies:
            kernel.bodies = bodies
        kernel.configure(node)
    return kernel, prepared, node


def _sketch(step: Step) -> _Key:
    """Whatever takes a guard belongs here, since the key may be made during a later plan."""
    node = step.node
    # A depthwise convolution's weights fit several numbers of channels, and mean another thing.
    has_window = isinstance(node.attrs, WindowOperator)
    channels = int(node.inputs[0].shape[node.layout.index("C")]) if has_window else None
    name = None if step.kernel.shares_weights else node.name
    sample = None
    for x in node.inputs:
        if x and x.data is not None:
            sample = x.data.flat[:_SKETCHED_VALUES].tobytes()
            break
    return step.backend, step.kernel, name, channels, sample


def _key(step: Step) -> _Key:
    node = step.node
    operands: list[object] = []
    for x in (*node.inputs, *node.outputs):
        if x is None:
            operands.append(None)
        else:
            values = None if x.data is None else ArrayIdentity(x.data)
            operands += x.dtype, len(x.shape), key_of(x.quantization), values
    return node.layout, structure(node.attrs.preparation_key()), *operands
