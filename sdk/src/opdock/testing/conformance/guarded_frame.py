"""A schedule run under inspection: each task on guarded buffers of its own."""

import time
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from opdock.backend.contract import HOST_CONTEXT
from opdock.compiler.schedule import Schedule
from opdock.compiler.tasks import Task
from opdock.errors import blaming
from opdock.ir import HOST, Array, Operand
from opdock.testing.conformance.buffers import NAN_BYTE, OTHER_BYTE, GuardedBuffer, filled
from opdock.testing.conformance.faults import Check, FaultError
from opdock.testing.subgraphs import arrays_of

_SECONDS_TO_SETTLE = 0.05


class GuardedFrame:
    """Like a `Frame`, it binds each task once and can be run many times.

    With `as_caller`, the graph's inputs and outputs are aligned only to their elements and the
    inputs are read-only, as a caller's own arrays may be. Functions then run by `run_sync`, as
    under the profiler.
    """

    def __init__(self, schedule: Schedule, *, as_caller: bool = False) -> None:
        self._schedule = schedule
        edges = {x.name for x in (*schedule.inputs, *schedule.outputs)} if as_caller else set()
        self._tasks = [_BoundTask(task, edges, as_caller) for task in schedule.tasks]

    def run(self, arrays: Sequence[Array], poison: int = NAN_BYTE) -> list[Array]:
        """Run with every byte of the outputs set to `poison` beforehand."""
        values = {x.name: array for x, array in zip(self._schedule.inputs, arrays, strict=True)}
        for task in self._tasks:
            values |= task.run(values, poison)
        return arrays_of(self._schedule.outputs, values)

    def check_settled(self) -> None:
        """Raise if the last run's results went on changing after they should have been whole."""
        for task in self._tasks:
            task.check_settled()


class _BoundTask:
    def __init__(self, task: Task, callers: Collection[str], by_run_sync: bool) -> None:
        self._task = task
        self._context = task.backend.context
        self._reads_host = task.steps[0].input_memory == HOST
        self._writes_host = task.steps[-1].output_memory == HOST
        self._results: list[Array] = []

        def guarded(operand: Operand, on_host: bool, guard: int) -> GuardedBuffer:
            context = HOST_CONTEXT if on_host else self._context
            is_loose = on_host and operand.name in callers
            return GuardedBuffer(context, operand, guard, misaligned=is_loose)

        with blaming(task.backend.id, f"to bind {task}"):
            # Guards differ, so that a copy that runs over both ends cannot go unseen.
            present = dict.fromkeys(filter(None, task.inputs))
            self._inputs = {x: guarded(x, self._reads_host, NAN_BYTE) for x in present}
            returned = task.outputs if task.gives_new_arrays else ()
            written = () if returned else task.outputs
            self._outputs = [guarded(y, self._writes_host, OTHER_BYTE) for y in written]
            if nbytes := task.kernel.scratch_bytes:
                scratch = Operand("scratch", (nbytes,), np.dtype(np.uint8))
                self._outputs.append(guarded(scratch, self._context.host_memory, OTHER_BYTE))
            inputs = [x and self._inputs[x].buffer for x in task.inputs]
            for operand, guarded_input in self._inputs.items():
                if operand.name in callers and self._reads_host:
                    guarded_input.buffer.flags.writeable = False
            outputs = [None] * len(returned) + [y.buffer for y in self._outputs]
            self._function = task.kernel.bind(inputs, outputs)
        is_profiled = by_run_sync and not returned
        self._run_sync = getattr(self._function, "run_sync", None) if is_profiled else None

    def run(self, values: dict[str, Array], poison: int) -> dict[str, Array]:
        given = dict(zip(self._inputs, arrays_of(self._inputs, values), strict=True))
        with blaming(self._task.backend.id, f"in {self._task}"):
            for operand, array in given.items():
                self._inputs[operand].write(array)
            for output in self._outputs:
                output.write(filled(output.operand, poison))
            changed = self._execute(given)
            overruns = {x.operand: x.overrun() for x in (*self._outputs, *self._inputs.values())}
        for operand, where in overruns.items():
            if where:
                problem = f"{self._task} wrote {where} {operand.name!r}, which is {operand}"
                raise FaultError(Check.BOUNDS, problem)
        if changed:
            raise FaultError(Check.INPUTS, f"{self._task} changed its input {changed[0].name!r}")
        return {y.name: x for y, x in zip(self._task.outputs, self._results, strict=True)}

    def check_settled(self) -> None:
        if not self._task.backend.queues_work:
            return
        time.sleep(_SECONDS_TO_SETTLE)
        with blaming(self._task.backend.id, "to sync"):
            self._context.sync()
            is_settled = all(map(GuardedBuffer.holds, self._outputs, self._results))
        if not is_settled:
            usual_waiter = "sync" if self._writes_host else "download"
            waiter = "run_sync" if self._run_sync else usual_waiter
            raise FaultError(Check.SYNC, f"{waiter} returned before {self._task} was done")

    def _execute(self, given: dict[Operand, Array]) -> list[Operand]:
        """Run and read the results, waiting no more than the runtime does. Gives changed inputs."""

        def changed_inputs() -> list[Operand]:
            return [x for x, array in given.items() if not self._inputs[x].holds(array)]

        returned: Any = (self._run_sync or self._function.run)()
        changed = None
        if self._reads_host and not self._writes_host:
            changed = changed_inputs()
            for operand, buffer in self._inputs.items():  # they are free once `run` has returned
                buffer.write(filled(operand, OTHER_BYTE))
        if self._writes_host and not self._run_sync:
            self._context.sync()
        if self._task.gives_new_arrays:
            self._results = [array.copy() for array in returned]
        else:
            self._results = [y.read() for y in self._outputs[: len(self._task.outputs)]]
        return changed_inputs() if changed is None else changed
