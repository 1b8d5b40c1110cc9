"""One case against the whole contract. After a wrong result, further runs find out its cause."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from opdock.backend.kernel import Kernel
from opdock.compiler.schedule import Schedule
from opdock.errors import BackendError, InputError, OpdockError, blaming
from opdock.ir import Array, Graph, Layout, LayoutRule, Operand
from opdock.runtime.frame import Frame
from opdock.testing.cases.sketch import Case
from opdock.testing.conformance.buffers import NAN_BYTE, OTHER_BYTE, GuardedBuffer
from opdock.testing.conformance.derived import at_other_shapes, other_data
from opdock.testing.conformance.faults import Check, FaultError, RefusedError
from opdock.testing.conformance.guarded_frame import GuardedFrame
from opdock.testing.conformance.harness import Harness, is_permutes
from opdock.testing.conformance.resizing import check_resizing
from opdock.testing.subgraphs import all_tensors, arrays_of, excerpt
from opdock.testing.trial import Trial


def check_case(harness: Harness, case: Case, *, resizes: bool = True) -> None:
    """Raise `FaultError` or `RefusedError` unless the backend runs `case` and gets it right.

    With `resizes`, a backend that takes open sizes must also get it right at other shapes.
    """
    try:
        with np.errstate(all="ignore"):  # infinity and NaN are inputs and results like any other
            _Examination(harness, case).run()
            if resizes and harness.backend.plugin.open_sizes and not is_permutes(case.graph):
                check_resizing(harness, case)
    except (BackendError, InputError) as error:
        raise FaultError(Check.ERROR, f"{error}{_layout_hint(harness, case)}") from error
    except FaultError as fault:
        hint = _layout_hint(harness, case) if fault.check is Check.VALUES else ""
        raise FaultError(fault.check, fault.problem + hint) from None


def _layout_hint(harness: Harness, case: Case) -> str:
    """Where a kernel gets a layout that its author may not have expected."""
    plugin, layout = harness.backend.plugin, case.graph.layout
    rules = {node.attrs.layout_rule for node in case.graph.nodes if node.follows_layout}
    if plugin.layout is Layout.UNKNOWN:
        is_unusual = LayoutRule.SPATIAL in rules and layout is Layout.NCHW
        return "; a backend with no layout gets the model's, here NCHW" if is_unusual else ""
    is_foreign = plugin.flexible_layout and plugin.layout is not layout
    if is_foreign and rules - {LayoutRule.SPATIAL}:
        return f"; flexible_layout promises that only spatial kernels need {plugin.layout}"
    return ""


def check_transfers(harness: Harness) -> None:
    """Everything else that is found out about a device rests on its upload and download."""
    array = np.arange(1, 61, dtype=np.uint8)
    operand = Operand("x", array.shape, array.dtype)
    try:
        with blaming(harness.backend.id, "to move 60 bytes"):
            buffer = GuardedBuffer(harness.backend.context, operand, NAN_BYTE)
            buffer.write(array)
            is_intact = buffer.holds(array) and buffer.overrun() is None
    except BackendError as error:
        raise FaultError(Check.TRANSFER, str(error)) from error
    if not is_intact:
        raise FaultError(
            Check.TRANSFER,
            "what was uploaded did not come back: upload must be done with its array on return, "
            "download must wait for queued work, and a view must start at its offset",
        )


def is_still_working(harness: Harness, passed: Case | None) -> bool:
    """Whether the backend can still do what it did before, such as run the `passed` case."""
    context = harness.backend.context
    # The first sync may only report the queued work that has just failed.
    with suppress(BackendError), blaming(harness.backend.id, "to sync"):
        context.sync()
    try:
        if not context.host_memory:
            check_transfers(harness)
        if passed is not None:
            with np.errstate(all="ignore"):
                GuardedFrame(harness.plan(harness.unshared(passed.graph))).run(passed.arrays)
        with blaming(harness.backend.id, "to sync"):
            context.sync()
    except (BackendError, FaultError):
        return False
    return True


def _kept_arrays(schedule: Schedule) -> dict[str, bytes]:
    """What the kernels hold. Unlike a race between threads, a change to it shows every time."""
    return {
        f"self.{name} in the kernel of {task}": value.tobytes()
        for task in schedule.tasks
        for name, value in vars(task.kernel).items()
        if isinstance(value, np.ndarray)
    }


class _Examination:
    def __init__(self, harness: Harness, case: Case) -> None:
        self._harness = harness
        self._case = case
        self._graph = case.graph

    def run(self) -> None:
        schedule = self._plan()
        try:
            first, second = self._trials(self._graph, self._case.arrays, other_data(self._case))
        except InputError as error:
            self._check_refuses(schedule, error)
            return
        except OpdockError as error:
            raise RefusedError(f"the reference cannot judge it: {error}") from error

        frame = GuardedFrame(schedule)
        self._check_first_run(frame, first, NAN_BYTE)
        kept = _kept_arrays(schedule)
        results = frame.run(second.arrays, OTHER_BYTE)
        changed = [name for name, x in _kept_arrays(schedule).items() if x != kept.get(name)]
        if second.mismatch(results):
            frame.check_settled()
            self._check_first_run(GuardedFrame(self._plan()), second, OTHER_BYTE)
        if problem := second.mismatch(results):
            raise FaultError(Check.SECOND_RUN, f"right at first, but on new data {problem}")
        self._check_bindings(schedule, frame, first)
        if changed:
            remedy = "threads share a kernel, so use scratch_bytes, or make the array in bind"
            raise FaultError(Check.THREADS, f"a run changes {changed[0]}; {remedy}")
        if not is_permutes(self._graph):
            self._check_in_an_arena(schedule, [first, second])
            self._check_preparation(schedule, first)

    def _plan(self) -> Schedule:
        return self._harness.plan(self._harness.unshared(self._graph))

    def _trials(self, graph: Graph, *inputs: Sequence[Array]) -> list[Trial]:
        reference, allowance = self._harness.load_reference, self._harness.allowance(graph)
        run = reference(graph)
        return [Trial(graph, arrays, run(arrays), reference, allowance) for arrays in inputs]

    def _check_first_run(self, frame: GuardedFrame, trial: Trial, poison: int) -> None:
        results = frame.run(trial.arrays, poison)
        problem = trial.mismatch(results)
        if problem is None:
            return
        frame.check_settled()
        other_poison = OTHER_BYTE if poison == NAN_BYTE else NAN_BYTE
        repeated = GuardedFrame(self._plan()).run(trial.arrays, other_poison)
        if replace(trial, expected=results).mismatch(repeated):
            cause = "an output or scratch buffer is not wholly written before it is read"
            raise FaultError(Check.OUTPUTS, f"{cause}: {problem}")
        if len(self._graph.nodes) == 1 or is_permutes(self._graph):
            raise FaultError(Check.VALUES, problem)
        # Errors that each node may make can add up to any size, so from here on the backend's
        # own nodes say what is expected.
        trial.expected, trial.allows_drift = self._check_node_by_node(trial.arrays), True
        if problem := trial.mismatch(results):
            raise FaultError(Check.PARTITION, f"right node by node, but together {problem}")

    def _check_node_by_node(self, arrays: Sequence[Array]) -> list[Array]:
        """Judge each node on the inputs that the backend gave it. Gives the graph's outputs."""

        def load(graph: Graph) -> Callable[[Sequence[Array]], list[Array]]:
            return GuardedFrame(self._harness.plan(self._harness.unshared(graph), fuse=False)).run

        values = all_tensors(self._graph, arrays, load)
        for node in self._graph.nodes:
            alone = excerpt(self._graph, [node])
            (trial,) = self._trials(alone, arrays_of(alone.inputs, values))
            if problem := trial.mismatch(arrays_of(node.outputs, values)):
                raise FaultError(Check.VALUES, f"in {node}, {problem}")
        return arrays_of(self._graph.outputs, values)

    def _check_bindings(self, schedule: Schedule, earlier: GuardedFrame, trial: Trial) -> None:
        """A kernel is bound once for each arena, and again for a caller's own arrays."""
        later = GuardedFrame(schedule, as_caller=True)
        for frame, when in (later, "bound again"), (earlier, "after another binding was made"):
            if problem := trial.mismatch(frame.run(trial.arrays)):
                frame.check_settled()
                raise FaultError(Check.BINDING, f"right at first, but {when}, {problem}")

    def _check_in_an_arena(self, schedule: Schedule, trials: Sequence[Trial]) -> None:
        """As a model runs: buffers are reused, and nothing waits between tasks."""
        arena = Frame(schedule)
        for trial in trials:
            if problem := trial.mismatch(arena.run(trial.arrays)):
                check = Check.SYNC if self._harness.backend.queues_work else Check.BINDING
                raise FaultError(check, f"right one task at a time, but in one arena {problem}")

    def _check_preparation(self, schedule: Schedule, trial: Trial) -> None:
        """Let the kernels be prepared for other shapes and pads, as when a model is resized."""
        steps = [step for task in schedule.tasks for step in task.steps if step.node.origin]
        if all(step.kernel.prepare is Kernel.prepare for step in steps):
            return
        graph = self._harness.unshared(self._graph)
        variant = at_other_shapes(graph, lambda other: self._harness.refusal(other) is None)
        if variant is None:
            return
        with suppress(RefusedError):
            earlier = self._harness.plan(variant)
            try:
                problem = trial.mismatch(GuardedFrame(self._harness.plan(graph)).run(trial.arrays))
            except (BackendError, FaultError) as error:
                problem = str(error)
            if problem:
                shapes = ", ".join(str(list(x.shape)) for x in earlier.inputs)
                cause = f"prepare depends on shapes or pads; after a plan for {shapes}"
                raise FaultError(Check.PREPARE, f"{cause}, {problem}")

    def _check_refuses(self, schedule: Schedule, reason: InputError) -> None:
        try:
            GuardedFrame(schedule).run(self._case.arrays)
        except BackendError:
            return
        raise FaultError(Check.INDICES, f"it gave a result where the reference says: {reason}")
