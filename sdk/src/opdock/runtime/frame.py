"""The memory of one run in progress, and a schedule's functions bound to it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from itertools import starmap
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from opdock.backend.contract import HOST_CONTEXT, Context, IFunction
from opdock.compiler.schedule import Schedule
from opdock.compiler.tasks import Task
from opdock.errors import BackendError, InputError, ModelError, blaming, describe
from opdock.interrupt import INTERRUPT
from opdock.ir import HOST, Array, Node, Operand
from opdock.runtime.short_way import Edge, ShortWay, no_short_way, short_way, short_way_in_place

if TYPE_CHECKING:
    from opdock.compiler.sole_task import SoleCall
    from opdock.runtime.observer import Observer

RunControl: TypeAlias = Callable[[Node[Any], Sequence[Array]], list[Array]]
"""Runs a branch or a loop that no backend took."""

_Function: TypeAlias = IFunction | None
"""`None` for a task that is bound in each run."""


class Frame:
    """One thread runs it at a time. Its arenas outlast a change of shape, and only ever grow."""

    def __init__(self, schedule: Schedule | None = None) -> None:
        self._arenas: dict[str, tuple[Any, int]] = {}
        self._unbind()
        if schedule is not None:
            self.bind(schedule)

    def _unbind(self) -> None:
        self.schedule: Schedule | None = None
        self._scratch: Mapping[Task, Operand] = {}
        self._buffers: dict[Operand, Any] = {}
        self._inputs: list[tuple[Operand, Any]] = []
        self._outputs: list[tuple[Operand, Any]] = []
        """These two pair each operand with its buffer, or `None` if it is used in place."""
        self._work: list[tuple[Task, _Function, Collection[Task]]] = []
        self.run_again: ShortWay = no_short_way

    def _arena(self, memory: str, context: Context, nbytes: int) -> Any:
        if nbytes > self._arenas.get(memory, (None, -1))[1]:
            self._arenas.pop(memory, None)
            with blaming(memory, f"to allocate {nbytes:,} bytes"):
                self._arenas[memory] = context.allocate(nbytes), nbytes
        return self._arenas[memory][0]

    def bind(self, schedule: Schedule) -> None:
        self._unbind()
        self.schedule, self._scratch = schedule, schedule.memory.scratch
        for memory, layout in schedule.memory.arenas.items():
            arena = self._arena(memory, layout.context, layout.nbytes)
            with blaming(memory, f"to allocate {layout.nbytes:,} bytes"):
                for operand, offset in layout.offsets:
                    self._buffers[operand] = layout.context.view(arena, offset, operand)

        in_place = schedule.memory.in_place
        self._inputs = [(x, self._buffers.get(x)) for x in schedule.inputs]
        self._outputs = [
            (y, self._buffers.get(y) if y.data is None else np.asarray(y.data, order="C"))
            for y in schedule.outputs
        ]
        self._fresh_outputs = in_place.difference(schedule.inputs)
        for time, task in enumerate(schedule.tasks):
            awaited = schedule.memory.syncs.get(time, ())
            is_fixed = in_place.isdisjoint((*task.inputs, *task.outputs)) and not task.is_in_core
            self._work.append((task, self._bind(task, {}) if is_fixed else None, awaited))
        if len(self._work) == 1:
            self.run_again = self._short_way(schedule, *self._work[0])

    def _short_way(
        self, schedule: Schedule, task: Task, function: _Function, awaited: Collection[Task]
    ) -> ShortWay:
        inputs, outputs, in_place = schedule.inputs, schedule.outputs, schedule.memory.in_place
        if awaited or task.gives_new_arrays:
            return no_short_way
        if function and not in_place:
            return short_way(function, [x for _, x in self._inputs], [y for _, y in self._outputs])
        if len(in_place) < len(inputs) + len(outputs):  # an output is a copy of another array
            return no_short_way
        edges = {x: Edge(position) for position, x in enumerate((*inputs, *outputs))}
        return short_way_in_place(task.kernel, self._buffers_of(task, edges), inputs, outputs)

    def failure(self, error: Exception) -> Exception:
        """What the user is told of an error in `run_again`."""
        return _failure(self._work[0][0], error)

    def run(
        self,
        arrays: Sequence[Array],
        observer: Observer | None = None,
        run_control: RunControl | None = None,
    ) -> list[Array]:
        """Run on C-contiguous inputs of the planned shapes, and give outputs that are new."""
        borrowed: dict[Operand, Array] = {}
        for operand in self._fresh_outputs:
            if not operand.is_open:
                borrowed[operand] = np.empty(operand.shape, operand.dtype)
        for position, (operand, buffer) in enumerate(self._inputs):
            if buffer is None:
                borrowed[operand] = arrays[position]
            else:
                buffer[...] = arrays[position]
        check_interrupt = INTERRUPT.get()
        try:
            for task, function, awaited in self._work:
                if check_interrupt:
                    check_interrupt()
                if function is None and task.is_in_core:
                    assert run_control is not None
                    inputs, _ = self._buffers_of(task, borrowed)
                    results: Any = run_control(task.placed[0].node, inputs)
                else:
                    results = _run(task, function or self._bind(task, borrowed), observer)
                if awaited and observer is None:
                    _wait_for(awaited)
                if function is None and task.gives_new_arrays:
                    self._take(task, results, borrowed)
        except BaseException:
            self._drain()  # queued work must not outlive the frame, which its owner drops
            raise
        return self._results(borrowed)

    def run_unscheduled(self, call: SoleCall, arrays: Sequence[Array]) -> list[Array]:
        """As `run`. The frame lends its arena, and is then bound to nothing."""
        self._unbind()
        outputs = [*starmap(np.empty, call.outputs)]
        results = [*map(outputs.__getitem__, call.sole.results)]
        if scratch_bytes := call.kernel.scratch_bytes:
            outputs.append(self._arena(HOST, HOST_CONTEXT, scratch_bytes)[:scratch_bytes])
        try:
            call.kernel.bind(call.inputs(arrays), outputs).run()
        except Exception as error:
            raise _failure(call.sole.task, error) from error
        return results

    def _take(self, task: Task, results: Sequence[Array], borrowed: dict[Operand, Array]) -> None:
        for operand, array in zip(task.outputs, results, strict=True):
            if operand in self._fresh_outputs:
                borrowed[operand] = array
            else:
                self._buffers[operand][...] = array

    def _results(self, borrowed: dict[Operand, Array]) -> list[Array]:
        """An output is copied unless it is new and has not been given already."""
        results, unseen = [], set(self._fresh_outputs)
        for operand, buffer in self._outputs:
            if operand in unseen:
                unseen.remove(operand)
                results.append(borrowed[operand])
            else:
                results.append((borrowed[operand] if buffer is None else buffer).copy())
        return results

    def _buffers_of(self, task: Task, borrowed: dict[Operand, Any]) -> tuple[list[Any], list[Any]]:
        def find(operands: Sequence[Any]) -> list[Any]:
            return list(map(borrowed.get, operands, map(self._buffers.get, operands)))

        inputs = find(task.inputs)
        for position, constant in task.constants.items():
            inputs[position] = constant.buffer
        outputs = find(task.outputs)
        if scratch := self._scratch.get(task):
            outputs.append(self._buffers[scratch])
        return inputs, outputs

    def _bind(self, task: Task, borrowed: dict[Operand, Array]) -> IFunction:
        try:
            return task.kernel.bind(*self._buffers_of(task, borrowed))
        except Exception as error:
            raise _failure(task, error) from error

    def _drain(self) -> None:
        for backend in {task.backend for task, _, _ in self._work if task.backend.queues_work}:
            with suppress(Exception):  # the first failure is the one to report
                backend.context.sync()


def _run(task: Task, function: IFunction, observer: Observer | None) -> object:
    try:
        if observer is None:
            return function.run()
        observer.task(task, _to_completion(task, function))
    except Exception as error:
        raise _failure(task, error) from error
    return None


def _wait_for(tasks: Collection[Task]) -> None:
    for task in tasks:
        try:
            task.backend.context.sync()
        except Exception as error:
            raise _failure(task, error) from error


def _to_completion(task: Task, function: IFunction) -> Callable[[], None]:
    def run_and_sync() -> None:
        function.run()
        task.backend.context.sync()

    return getattr(function, "run_sync", run_and_sync)


def _failure(task: Task, error: Exception) -> Exception:
    if isinstance(error, ModelError) and any(step.task for step in task.placed):
        return ModelError(str(error))  # a loop has met a limit
    # A kernel raises InputError for data that it must refuse, such as an index out of range.
    kind = InputError if isinstance(error, InputError) else BackendError
    return kind(f"backend {task.backend.id!r} failed in {task}: {describe(error)}")
