"""When a run waits for work that a backend has queued on the host's memory: as late as it can.

Work in a device's own memory needs no wait here, since the download of its result waits for it.
"""

from __future__ import annotations

from collections.abc import Sequence

from opdock.backend.kernel import Transfer
from opdock.compiler.backends import ActiveBackend
from opdock.compiler.tasks import Task
from opdock.ir import HOST


def plan_waits(tasks: Sequence[Task]) -> dict[int, int]:
    """For each task that queues such work, the last task that may run before it is waited for."""
    waits: dict[int, int] = {}
    queued: dict[ActiveBackend, list[int]] = {}
    writers: dict[str, int] = {}
    for time, task in enumerate(tasks):
        own, writes_host = task.backend, task.placed[-1].output_memory == HOST
        sources = {writers[x.name] for x in task.inputs if x and x.name in writers}
        needed = {tasks[source].backend for source in sources if source not in waits} - {own}
        if own in queued and not writes_host:
            needed.add(own)  # or the wait for a download would be one for this task too
        for backend in needed:
            waits |= dict.fromkeys(queued.pop(backend), time - 1)
        if own.queues_work and writes_host and task.placed[0].kernel is not Transfer:
            queued.setdefault(own, []).append(time)
            writers |= {y.name: time for y in task.outputs}
            if task.gives_new_arrays:
                waits |= dict.fromkeys(queued.pop(own), time)
    return waits | {time: len(tasks) - 1 for times in queued.values() for time in times}
