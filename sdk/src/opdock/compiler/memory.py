"""Memory planning: one arena for each memory, reused by lifetime."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from opdock.backend.arena import pack_blocks
from opdock.backend.contract import HOST_CONTEXT, Context
from opdock.compiler.backends import ActiveBackend
from opdock.compiler.tasks import Task
from opdock.ir import HOST, Operand
from opdock.records import dataclass

# Copying this much takes about as long as binding a function again.
_SMALLEST_USED_IN_PLACE = 64 << 10
_MOST_COPIED = 24


@dataclass(frozen=True)
class ArenaLayout:
    context: Context
    nbytes: int
    offsets: Sequence[tuple[Operand, int]]


@dataclass(frozen=True)
class MemoryPlan:
    arenas: Mapping[str, ArenaLayout]
    """By memory: `host`, or a device backend's id."""
    in_place: frozenset[Operand]
    """Inputs and outputs that have no room in an arena: tasks use the caller's arrays."""
    scratch: Mapping[Task, Operand]
    syncs: Mapping[int, Collection[Task]]
    """After the task at a position, those to wait for. Until then, their buffers are not reused."""


@dataclass
class _Block:
    memory: str
    first: int
    last: int


def plan_memory(
    inputs: Sequence[Operand], tasks: Sequence[Task], outputs: Sequence[Operand]
) -> MemoryPlan:
    devices = {x.backend.memory: x.backend for x in tasks if x.backend.memory != HOST}
    waits: Mapping[int, int] = {}
    if any(task.backend.queues_work for task in tasks):
        from opdock.compiler.waits import plan_waits

        waits = plan_waits(tasks)
    scratch = {
        task: Operand("scratch", (task.kernel.scratch_bytes,), np.dtype(np.uint8))
        for task in tasks
        if task.kernel.scratch_bytes
    }
    in_place = _used_in_place([x for x in (*inputs, *outputs) if x.data is None], tasks)
    blocks = {operand: _Block(HOST, 0, 0) for operand in inputs if operand not in in_place}
    for time, task in enumerate(tasks):
        done = waits.get(time, time)
        for operand in task.inputs:
            if operand in blocks:
                blocks[operand].last = max(blocks[operand].last, done)
        for operand in task.outputs:
            if operand not in in_place:
                blocks[operand] = _Block(task.placed[-1].output_memory, time, done)
        if task in scratch:
            blocks[scratch[task]] = _Block(task.backend.memory, time, done)
    for operand in outputs:
        if operand in blocks:
            blocks[operand].last = len(tasks)

    arenas = {}
    for memory in (*devices, HOST):
        device = devices.get(memory)
        context = device.context if device else HOST_CONTEXT
        held = {operand: block for operand, block in blocks.items() if block.memory == memory}
        lifetimes = [
            (device.nbytes(x) if device else x.nbytes, block.first, block.last)
            for x, block in held.items()
        ]
        offsets, nbytes = pack_blocks(lifetimes, context.alignment)
        arenas[memory] = ArenaLayout(context, nbytes, list(zip(held, offsets, strict=True)))
    syncs: dict[int, dict[ActiveBackend, Task]] = {}
    for time, done in waits.items():
        syncs.setdefault(done, {})[tasks[time].backend] = tasks[time]
    return MemoryPlan(arenas, in_place, scratch, {at: x.values() for at, x in syncs.items()})


def _used_in_place(edges: Sequence[Operand], tasks: Sequence[Task]) -> frozenset[Operand]:
    """The large ones, and those whose sizes only their kernel can tell."""

    def is_large(x: Operand) -> bool:
        return x.is_open or x.nbytes >= _SMALLEST_USED_IN_PLACE

    # A sole task that is bound in every run anyway may as well be bound to them all.
    if len(tasks) == 1 and (len(edges) > _MOST_COPIED or any(map(is_large, edges))):
        return frozenset(edges)
    return frozenset(filter(is_large, edges))
