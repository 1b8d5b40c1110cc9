"""Attention and rotary positions."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from opdock import Node, ops
from opdock.sizes import length, same
from opdock_neon import _native
from opdock_neon.kernel import NodeKernel
from opdock_neon.plugin import backend
from opdock_neon.sizes import is_fixed
from opdock_neon.steps import Step, constant

_ALL_KEYS = -1
_KEYS, _VALUES, _KEY_STORE, _VALUE_STORE = 1, 2, 5, 6


@backend.kernel("Attention", dtypes=["float32"])
class Attention(NodeKernel):
    """It absorbs the Concat that appends to a KV cache, and a Slice that takes that from a store.

    The stores then follow the inputs of the fused node, whose keys and values are the new ones.
    """

    caches: Mapping[int, tuple[int, int]] = {}
    """By the position of a store: the cache's slot there, which counts batches, and its length."""

    def absorb_writer(self, writer: Node[Any]) -> Self | None:
        inputs = [*self.node.inputs, None, None][: _VALUE_STORE + 1]
        position = [x and x.name for x in inputs].index(writer.outputs[0].name)
        if position in (_KEYS, _VALUES) and _is_append(writer):
            store = position + _KEY_STORE - _KEYS
            if store in self.caches:
                return None
            inputs[store], inputs[position] = writer.inputs
            cache = 0, writer.inputs[0].shape[2]
        elif position in self.caches and _takes_cache(writer):
            store, inputs[position] = position, writer.inputs[0]
            (slot, past), first = self.caches[store], writer.attrs.ranges[0].start
            batch = self.node.outputs[0].shape[0]
            if not is_fixed(skipped := first // batch) or not same(skipped * batch, first):
                return None
            cache = slot + skipped, past
        else:
            return None
        kernel = self.fused(inputs=tuple(inputs))
        kernel.caches = {**self.caches, store: cache}
        return kernel

    def _cache(self, store: int) -> tuple[int, ...]:
        """As the native kernel takes it: the store's batch and capacity, and the length."""
        if store not in self.caches:
            return 0, 0, 0
        batch, _, capacity, _ = self.node.inputs[store].shape
        return batch, capacity, self.caches[store][1]

    def steps(self) -> list[Step]:
        (queries, _, values, mask, starts, *_), attrs = self.node.inputs, self.node.attrs
        key_cache, value_cache = self._cache(_KEY_STORE), self._cache(_VALUE_STORE)
        batch, heads, new, channels = values.shape
        kernel = _native.attention(
            queries.shape,
            (batch, heads, value_cache[-1] + new, channels),
            () if mask is None else mask.shape,
            starts is not None,
            _ALL_KEYS if attrs.keys_before is None else attrs.keys_before,
            _ALL_KEYS if attrs.keys_after is None else attrs.keys_after,
            attrs.scale,
            attrs.soft_cap,
            getattr(_native.ZeroedRows, attrs.zeroed_rows),
            key_cache,
            value_cache,
            np.nan if attrs.fill is None else attrs.fill,
            bool(attrs.sinks),
        )
        inputs = [*filter(None, self.node.inputs)]
        if self.caches:
            slots = [self.caches.get(store, (0, 0))[0] for store in (_KEY_STORE, _VALUE_STORE)]
            inputs.append(constant(np.array(slots, np.int32)))
        if attrs.sinks:
            inputs.append(constant(np.array(attrs.sinks, np.float32)))
        return [Step(kernel, tuple(inputs), self.node.outputs[0])]


def _is_append(node: Node[Any]) -> bool:
    return bool(node.attrs == ops.Concat(2) and len(node.inputs) == 2)


def _takes_cache(node: Node[Any]) -> bool:
    """Whether `node` takes the first positions of some neighbouring items of a batch."""
    if not isinstance(node.attrs, ops.Slice):
        return False
    ranges, shape = node.attrs.ranges, node.inputs[0].shape
    is_forward = all(x.step == 1 for x in ranges) and all(same(x.start, 0) for x in ranges[1:])
    return is_forward and all(same(length(ranges[axis]), shape[axis]) for axis in (1, 3))


@backend.kernel("Rope", dtypes=["float32"])
class Rope(NodeKernel):
    def steps(self) -> list[Step]:
        x, cosines, _ = self.node.inputs
        kernel = _native.rope(x.shape, cosines.shape, self.node.attrs.interleaved)
        return [Step(kernel, self.node.inputs, self.node.outputs[0])]
