"""The order of steps, in which each backend's stretches are long.

A backend that works *apart*, as a device does, should get its work early and be waited for late. So
each step has a *round*: the number of waits on the longest way to it. Within a round, first comes
what the host must do for the devices, then the devices' work, then the rest of the host's, which
runs while they are busy. With no such backend, there is one round and the file's order is kept.
"""

from __future__ import annotations

import heapq
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence

from opdock.compiler.step import Step
from opdock.ir import HOST

_FOR_DEVICES, _ON_DEVICES, _MEANWHILE = range(3)


def sources_of(steps: Sequence[Step]) -> list[set[int]]:
    """For each step, the positions of those whose outputs it reads."""
    writer = {y.name: index for index, step in enumerate(steps) for y in step.node.outputs}
    return [{writer[x.name] for x in s.node.variable_inputs if x.name in writer} for s in steps]


def long_stretches(steps: Sequence[Step], groups: Mapping[Step, Hashable]) -> list[list[Step]]:
    """Stay with an owner while it has a step that is ready, and then go to the most urgent."""
    waiting_for = sources_of(steps)
    times = _times(steps, waiting_for)
    owners = [
        step if step.crosses_memory else groups.get(step) or (step.backend, time)
        for step, time in zip(steps, times, strict=True)
    ]
    followers: dict[int, list[int]] = defaultdict(list)
    ready: dict[Hashable, list[int]] = defaultdict(list)
    awaited: Counter[Hashable] = Counter()  # a group starts once it can be finished
    for index, sources in enumerate(waiting_for):
        for source in sources:
            followers[source].append(index)
            if steps[index] in groups and owners[source] != owners[index]:
                awaited[owners[index]] += 1
        if not sources:
            ready[owners[index]].append(index)

    stretches = []
    while ready:
        owner = min(ready, key=lambda x: (awaited[x] > 0, times[ready[x][0]], ready[x][0]))
        stretch = []
        while ready[owner]:
            index = heapq.heappop(ready[owner])
            stretch.append(steps[index])
            for follower in followers[index]:
                waiting_for[follower].remove(index)
                if owners[follower] != owner:
                    awaited[owners[follower]] -= 1
                if not waiting_for[follower]:
                    heapq.heappush(ready[owners[follower]], follower)
        del ready[owner]
        stretches.append(stretch)
    return stretches


def _times(steps: Sequence[Step], sources: Sequence[set[int]]) -> list[tuple[int, int]]:
    """Each step's round, and its phase within that."""
    if not any(step.backend.is_apart for step in steps):
        return [(0, 0)] * len(steps)
    rounds: list[int] = []
    for step, own in zip(steps, sources, strict=True):
        rounds.append(max((rounds[x] + _waits(steps[x], step) for x in own), default=0))
    phases = [
        _FOR_DEVICES
        if step.crosses_memory
        else _ON_DEVICES
        if step.backend.is_apart
        else _MEANWHILE
        for step in steps
    ]
    for index in reversed(range(len(steps))):
        for source in sources[index] if phases[index] != _MEANWHILE else ():
            if phases[source] == _MEANWHILE and rounds[source] == rounds[index]:
                phases[source] = _FOR_DEVICES
    return list(zip(rounds, phases, strict=True))


def _waits(source: Step, reader: Step) -> bool:
    """Whether a backend that works apart must be done with `source` before `reader` can go on."""
    if reader.crosses_memory and reader.output_memory == HOST:
        return True
    backend = source.backend
    return backend.is_apart and backend.memory == HOST and reader.backend is not backend
