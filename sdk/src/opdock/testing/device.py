"""A simulated device: opaque memory and deferred execution, without hardware."""

import copy
import threading
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from opdock.backend.claims import KernelEntry
from opdock.backend.contract import API_VERSION, BackendSettings, Context, IBackendConfig
from opdock.backend.hookspecs import hookimpl
from opdock.backend.kernel import Kernel, instantiate
from opdock.backend.plugin import Plugin
from opdock.backend.registry import Registry
from opdock.errors import BackendError, unknown_name
from opdock.ir import Array, Constants, Layout, Node, Operand
from opdock.ops import Permute

_UNWRITTEN = 0xFF  # NaN as a float, so that reading too early spoils a result for certain


class SimulatedDevice:
    """A backend whose buffers are not arrays, and whose work waits for a sync or a download.

    It runs the kernels of `kernels`, a host backend of any layout that defaults to the reference,
    and takes only `ops` if those are given. Without `permutes` it has no `Permute` kernel, so
    layouts change on the host. `uploads`, `downloads` and `syncs` count what the core asked for.
    """

    api_version = API_VERSION

    def __init__(
        self,
        id: str = "device",
        layout: Layout | str = Layout.NCHW,
        *,
        ops: Collection[str] | None = None,
        kernels: object = None,
        permutes: bool = True,
    ) -> None:
        self.id = id
        self.uploads = self.downloads = self.syncs = 0
        self._layout = Layout(layout)
        self._ops = ops
        self._kernels = kernels
        self._permutes = permutes

    def get_operand_layout(self) -> Layout:
        return self._layout

    def initialize(self, settings: BackendSettings) -> Context:
        return _Queue(settings, self, self._lender().initialize(BackendSettings(settings.threads)))

    @hookimpl
    def opdock_backend_config(self) -> IBackendConfig:
        return self

    @hookimpl
    def opdock_kernels(self) -> Iterator[KernelEntry]:
        lender = self._lender()
        for op in lender.entries if self._ops is None else self._ops:
            if op not in lender.entries:
                raise BackendError(unknown_name("operator", op, lender.entries))
            for entry in lender.entries[op]:
                members = {"entry": entry, "layout": lender.layout}
                yield KernelEntry(op, type("Borrowed", (_Borrowed,), members), entry.dtypes)

    @hookimpl
    def opdock_permute(self) -> type[Kernel] | None:
        return _Permute if self._permutes else None

    def _lender(self) -> Plugin:
        registry = Registry()
        if self._kernels is None:
            return registry.require_reference("a simulated device with no kernels of its own")
        if isinstance(self._kernels, str):
            return registry.get(self._kernels)
        return registry.add(self._kernels)

    def __repr__(self) -> str:
        return f"SimulatedDevice({self.id!r}, layout={self._layout.value!r})"


class _Buffer:
    """Device memory. Whoever takes it for an array gets an error."""

    __slots__ = ("contents",)

    def __init__(self, contents: Array) -> None:
        self.contents = contents

    def __array__(self, *arguments: object, **options: object) -> Array:
        raise BackendError("device memory was read as if it were the host's")


class _Queue(Context):
    host_memory = False

    def __init__(self, settings: BackendSettings, device: SimulatedDevice, host: Context) -> None:
        super().__init__(settings)
        self.device = device
        self.host = host
        self.lock = threading.RLock()
        self.pending: deque[Callable[[], None]] = deque()

    def describe(self) -> str:
        return "simulated device"

    def allocate(self, nbytes: int) -> _Buffer:
        memory = super().allocate(nbytes)
        memory.fill(_UNWRITTEN)
        return _Buffer(memory)

    def view(self, arena: _Buffer, offset: int, operand: Operand) -> _Buffer:
        return _Buffer(super().view(arena.contents, offset, operand))

    def upload(self, buffer: _Buffer, array: Array) -> None:
        with self.lock:
            self.device.uploads += 1
            self.pending.append(partial(np.copyto, buffer.contents, array.copy()))

    def queue_download(self, contents: Array, array: Array) -> None:
        with self.lock:
            self.device.downloads += 1
            self.pending.append(partial(np.copyto, array, contents))

    def download(self, buffer: _Buffer, array: Array) -> None:
        self.queue_download(buffer.contents, array)
        self._drain()

    def sync(self) -> None:
        with self.lock:
            self.device.syncs += 1
        self._drain()

    def close(self) -> None:
        self.pending.clear()
        self.host.close()

    def _drain(self) -> None:
        with self.lock:
            while self.pending:
                self.pending.popleft()()


class _Permute(Kernel):
    def prepare(self, node: Node[Permute], context: _Queue) -> None:
        self._queue = context

    def run(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        attrs, (source,), (destination,) = self.node.attrs, inputs, outputs
        moved = (source if attrs.source_on_host else source.contents).transpose(attrs.axes)
        if attrs.on_host:
            destination[...] = moved
        elif attrs.source_on_host:
            self._queue.upload(destination, moved)
        elif attrs.destination_on_host:
            self._queue.queue_download(moved, destination)
        else:
            self._queue.pending.append(partial(np.copyto, destination.contents, moved))


class _Borrowed(Kernel):
    """A host backend's kernel, run later and in that backend's layout."""

    entry: ClassVar[KernelEntry]
    layout: ClassVar[Layout]

    @classmethod
    def validate(cls, node: Node[Any]) -> str | None:
        return cls.entry.refusal(node.in_layout(cls.layout))

    def prepare(self, node: Node[Any], context: _Queue) -> None:
        self._queue = context
        self._constants = Constants()
        self._prepared = instantiate(self.entry.kernel, self._lent(node), context.host)
        self.prepared_inputs = self._prepared.prepared_inputs

    def configure(self, node: Node[Any]) -> None:
        self._kernel = copy.copy(self._prepared)
        self._kernel.node = self._lent(node)
        self._kernel.configure(self._kernel.node)

    def run(self, inputs: Sequence[_Buffer | None], outputs: Sequence[_Buffer]) -> None:
        self._queue.pending.append(partial(self._compute, inputs, outputs))

    def _lent(self, node: Node[Any]) -> Node[Any]:
        lent = node.in_layout(self.layout)
        return replace(lent, inputs=tuple(x and self._constants.in_order(x) for x in lent.inputs))

    def _compute(self, inputs: Sequence[_Buffer | None], outputs: Sequence[_Buffer]) -> None:
        kernel = self._kernel
        axes = self.node.layout.axes_to(kernel.node.layout)

        def turned(buffer: _Buffer) -> Array:
            contents = buffer.contents
            return contents.transpose(axes) if contents.ndim == 4 else contents

        arrays = [buffer and np.asarray(turned(buffer), order="C") for buffer in inputs]
        results = [turned(buffer).copy() for buffer in outputs]
        scratch = [np.empty(kernel.scratch_bytes, np.uint8)] if kernel.scratch_bytes else []
        kernel.bind(arrays, results + scratch).run()
        self._queue.host.sync()
        for buffer, result in zip(outputs, results, strict=True):
            turned(buffer)[...] = result
