"""Tasks: prepared and configured kernels, one for a partition or one for each of its nodes."""

import copy
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any
from weakref import WeakValueDictionary

from opdock.backend.kernel import Kernel, Partition, instantiate
from opdock.backend.plugin import blaming
from opdock.compiler.backends import ActiveBackend
from opdock.compiler.partition import Run
from opdock.compiler.step import Step
from opdock.errors import BackendError
from opdock.ir import HOST, ArrayIdentity, Constants, Node, Operand
from opdock.ir.sizes import Evaluation, structure
from opdock.ops.window import WindowOperator


@dataclass(eq=False)
class _Resident:
    """A constant as a backend's kernels read it."""

    buffer: Any


@dataclass(frozen=True, eq=False)
class Task:
    """What becomes one `IFunction` in each arena."""

    placed: tuple[Step, ...]
    """Under `open_sizes`, these stay open at every shape, so that they cost it nothing."""
    kernel: Kernel
    inputs: tuple[Operand | None, ...]
    outputs: tuple[Operand, ...]
    prepared: tuple[Kernel, ...]
    """Held so that plans for other shapes find them."""
    constants: Mapping[int, _Resident] = field(default_factory=dict)
    """By position among the inputs."""
    inner: "tuple[Task, ...]" = ()
    """For a branch or a loop, a task for each node of its subgraphs."""
    evaluation: Evaluation | None = None

    @property
    def backend(self) -> ActiveBackend:
        return self.placed[0].backend

    @property
    def is_in_core(self) -> bool:
        """Whether this is a branch or a loop that no backend took."""
        first = self.placed[0]
        return first.task is None and bool(first.node.attrs.subgraphs)

    @property
    def gives_new_arrays(self) -> bool:
        """A node that defines sizes cannot be given its outputs, so its function returns them."""
        return self.is_in_core or self.placed[0].node.attrs.decides

    @cached_property
    def steps(self) -> tuple[Step, ...]:
        """With plain integers for their sizes."""
        if self.evaluation is None:
            return self.placed
        return tuple(step.at(self.evaluation) for step in self.placed)

    def at(self, evaluation: Evaluation) -> "Task":
        """This task of a backend with `open_sizes`, at one shape."""
        with blaming(self.backend.id, f"to resize {self}"):
            kernel = self.kernel.resized(evaluation.size)
        inputs = tuple([x and x.at(evaluation) for x in self.inputs])
        outputs = tuple([y.at(evaluation) for y in self.outputs])
        return replace(self, kernel=kernel, inputs=inputs, outputs=outputs, evaluation=evaluation)

    def __str__(self) -> str:
        first, last = self.placed[0].node, self.placed[-1].node
        return str(first) if first is last else f"the partition from {first} to {last}"


class DeclinedError(Exception):
    """Their backends compiled no partition of these steps, and have no kernels for them."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self.steps = steps


class TaskMaker:
    """Prepares each of a model's nodes once, however many plans hold it."""

    def __init__(self, constants: Constants) -> None:
        self._constants = constants
        self._prepared: WeakValueDictionary[object, Kernel] = WeakValueDictionary()
        self._uploaded: WeakValueDictionary[Hashable, _Resident] = WeakValueDictionary()

    def make_all(self, runs: Sequence[Run]) -> list[list[Task]]:
        made, declined = [], list[Step]()
        for run in runs:
            try:
                made.append(self.make(run))
            except DeclinedError as error:
                declined += error.steps
        if declined:
            raise DeclinedError(declined)
        return made

    def make(self, run: Run) -> list[Task]:
        tasks = [self.node_task(step) for step in run.steps]
        if not run.steps[0].crosses_memory and (whole := _partition_task(run, tasks)):
            return [whole]
        bare = [step for step in run.steps if step.kernel is Kernel]
        if bare and run.steps[0].backend.plugin.has_compiler:
            raise DeclinedError(bare)
        return [replace(task, constants=self._residents(task)) for task in tasks]

    def node_task(self, step: Step, bodies: tuple[Partition, ...] = ()) -> Task:
        node = step.node.with_inputs(self._constants.in_order)
        if step.task is not None:
            kernel, prepared = copy.copy(step.task.kernel), step.task.prepared[0]
            kernel.node = node
        else:
            with blaming(step.backend.id, f"to prepare {node}"):
                prepared = self._prepare(step, node)
                kernel = copy.copy(prepared)
                kernel.node = node
                if bodies:
                    kernel.bodies = bodies
                kernel.configure(node)
        packed = kernel.prepared_inputs
        inputs = tuple(None if i in packed else x for i, x in enumerate(node.inputs))
        return Task((step,), kernel, inputs, node.outputs, (prepared,))

    def _prepare(self, step: Step, node: Node[Any]) -> Kernel:
        key = (step.backend, step.kernel, _preparation_key(node))
        prepared = self._prepared.get(key)
        if prepared is None:
            prepared = self._prepared[key] = instantiate(step.kernel, node, step.backend.context)
        return prepared

    def _residents(self, task: Task) -> dict[int, _Resident]:
        return {
            position: self._resident(operand, task.backend)
            for position, operand in enumerate(task.inputs)
            if operand is not None and operand.data is not None
        }

    def _resident(self, constant: Operand, backend: ActiveBackend) -> _Resident:
        assert constant.data is not None
        if backend.memory == HOST:
            return _Resident(constant.data)
        key = (backend, ArrayIdentity(constant.data))
        resident = self._uploaded.get(key)
        if resident is None:
            context = backend.context
            with blaming(backend.id, f"to upload {constant.name!r}"):
                buffer = context.view(context.allocate(constant.nbytes), 0, constant)
                context.upload(buffer, constant.data)
            resident = self._uploaded[key] = _Resident(buffer)
        return resident


def _partition_task(run: Run, tasks: list[Task]) -> Task | None:
    backend = run.steps[0].backend
    kernels = tuple(task.kernel for task in tasks)
    partition = Partition(tuple(k.node for k in kernels), kernels, run.inputs, run.outputs)
    with blaming(backend.id, f"to compile the partition from {partition.nodes[0]}"):
        hooks = backend.plugin.hooks
        kernel = hooks.opdock_compile_partition(partition=partition, context=backend.context)
        if kernel is None:
            return None
        if not isinstance(kernel, Kernel):
            raise BackendError(f"it gave {kernel!r}, not an opdock.Kernel or None")
    prepared = tuple(task.prepared[0] for task in tasks)
    return Task(run.steps, kernel, run.inputs, run.outputs, prepared)


def _preparation_key(node: Node[Any]) -> Hashable:
    operands = tuple(
        x and (x.dtype, x.rank, x.quantization, None if x.data is None else ArrayIdentity(x.data))
        for x in (*node.inputs, *node.outputs)
    )
    # A depthwise convolution's weights fit several numbers of channels, and mean another thing.
    has_window = isinstance(node.attrs, WindowOperator)
    channels = node.inputs[0].shape[node.layout.index("C")] if has_window else None
    attrs = node.attrs.preparation_key()
    return node.name, node.layout, structure((attrs, channels)), operands
