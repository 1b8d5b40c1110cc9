"""Tasks: prepared and configured kernels, one for a partition or one for each of its nodes."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import field, replace
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from opdock.backend.kernel import Kernel, Partition
from opdock.compiler.backends import ActiveBackend
from opdock.compiler.partition import PlacedPartition
from opdock.compiler.preparation import Prepared, Preparer
from opdock.compiler.step import Step
from opdock.errors import BackendError, blaming
from opdock.ir import HOST, ArrayIdentity, Constants, Node, Operand
from opdock.ir.sizes import Evaluation
from opdock.records import cached_property, dataclass

if TYPE_CHECKING:
    from opdock.compiler.blobs import Blobs

_DECLINED = "it declined the node's partition, and has no kernel for the node alone"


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
    prepared: tuple[Prepared, ...]
    """Held so that plans for other shapes find them."""
    constants: Mapping[int, _Resident] = field(default_factory=dict)
    """By position among the inputs."""
    inner: tuple[Task, ...] = ()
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

    def resized(self, evaluation: Evaluation) -> Kernel:
        with blaming(self.backend.id, "to resize", self):
            return self.kernel.resized(evaluation.size)

    def at(self, evaluation: Evaluation) -> Task:
        """This task of a backend with `open_sizes`, at one shape."""
        kernel = self.resized(evaluation)
        inputs = tuple([x and x.at(evaluation) for x in self.inputs])
        outputs = tuple([y.at(evaluation) for y in self.outputs])
        return replace(self, kernel=kernel, inputs=inputs, outputs=outputs, evaluation=evaluation)

    def __str__(self) -> str:
        first, last = self.placed[0].node, self.placed[-1].node
        return str(first) if first is last else f"the partition from {first} to {last}"


class DeclinedError(Exception):
    """Steps that their backends accepted and will not run after all, each with the reason."""

    def __init__(self, reasons: Mapping[Step, str]) -> None:
        self.reasons = reasons


class TaskMaker:
    """For one model, whose plans share its prepared kernels and uploaded constants."""

    def __init__(self, constants: Constants, blobs: Blobs | None = None) -> None:
        self._constants = constants
        self._blobs = blobs
        self._preparer = Preparer(constants)
        self._uploaded: WeakValueDictionary[Hashable, _Resident] = WeakValueDictionary()

    def make_all(self, partitions: Sequence[PlacedPartition]) -> list[list[Task]]:
        made, declined = [], dict[Step, str]()
        for part in partitions:
            try:
                made.append(self.make(part))
            except DeclinedError as error:
                declined |= error.reasons
        if declined:
            raise DeclinedError(declined)
        return made

    def make(self, part: PlacedPartition) -> list[Task]:
        backend, reason = part.steps[0].backend, _DECLINED
        is_whole = backend.plugin.has_compiler and not part.steps[0].crosses_memory
        if is_whole and backend.plugin.loads_blobs:
            loaded = self._loaded(part)
            if isinstance(loaded, Kernel):
                return [Task(part.steps, loaded, part.inputs, part.outputs, ())]
            reason = loaded
        if backend.is_offline:
            tasks = [_unprepared(step) for step in part.steps]
        else:
            kernels, prepared, nodes = zip(*self._preparer.configured(part.steps), strict=True)
            if is_whole and (whole := _partition_kernel(part, kernels)) is not None:
                return [Task(part.steps, whole, part.inputs, part.outputs, prepared)]
            tasks = [*map(_node_task, part.steps, kernels, prepared, nodes)]
        if is_whole and (bare := [step for step in part.steps if step.kernel is Kernel]):
            raise DeclinedError(dict.fromkeys(bare, reason))
        return [replace(task, constants=self._residents(task)) for task in tasks]

    def _loaded(self, part: PlacedPartition) -> Kernel | str:
        assert self._blobs is not None
        backend = part.steps[0].backend
        nodes = tuple(step.node.with_inputs(self._constants.in_order) for step in part.steps)

        def load(blob: bytes) -> Kernel:
            if backend.is_offline:
                return Kernel()
            with blaming(backend.id, f"to load the partition from {nodes[0]}"):
                kernel = backend.plugin.hooks.opdock_load_blob(blob=blob, context=backend.context)
                if not isinstance(kernel, Kernel):
                    raise BackendError(f"it gave {kernel!r}, not an opdock.Kernel")
            return kernel

        return self._blobs.load(Partition(nodes, (), part.inputs, part.outputs), backend, load)

    def node_task(self, step: Step, bodies: tuple[Partition, ...] = ()) -> Task:
        return _node_task(step, *self._preparer.configured([step], bodies)[0])

    def _residents(self, task: Task) -> dict[int, _Resident]:
        return {
            position: self._resident(operand, task.backend)
            for position, operand in enumerate(task.inputs)
            if operand is not None and operand.data is not None
        }

    def _resident(self, constant: Operand, backend: ActiveBackend) -> _Resident:
        assert constant.data is not None
        if backend.memory == HOST or backend.is_offline:
            return _Resident(constant.data)
        key = (backend, ArrayIdentity(constant.data))
        resident = self._uploaded.get(key)
        if resident is None:
            context = backend.context
            with blaming(backend.id, f"to upload {constant.name!r}"):
                buffer = context.view(context.allocate(backend.nbytes(constant)), 0, constant)
                context.upload(buffer, constant.data)
            resident = self._uploaded[key] = _Resident(buffer)
        return resident


def _unprepared(step: Step) -> Task:
    return Task((step,), Kernel(), step.node.inputs, step.node.outputs, ())


def _node_task(step: Step, kernel: Kernel, prepared: Prepared, node: Node[Any]) -> Task:
    packed = kernel.prepared_inputs
    inputs = [None if at in packed else x for at, x in enumerate(node.inputs)]
    return Task((step,), kernel, tuple(inputs), node.outputs, (prepared,))


def _partition_kernel(part: PlacedPartition, kernels: tuple[Kernel, ...]) -> Kernel | None:
    backend = part.steps[0].backend
    partition = Partition(tuple([k.node for k in kernels]), kernels, part.inputs, part.outputs)
    with blaming(backend.id, "to compile the partition from", partition.nodes[0]):
        hooks = backend.plugin.hooks
        kernel = hooks.opdock_compile_partition(partition=partition, context=backend.context)
        if kernel is not None and not isinstance(kernel, Kernel):
            raise BackendError(f"it gave {kernel!r}, not an opdock.Kernel or None")
    return kernel
