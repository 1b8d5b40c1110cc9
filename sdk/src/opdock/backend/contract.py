"""What a backend hands to the core."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import field
from typing import Any, Protocol, runtime_checkable

import numpy as np

from opdock.ir import Array, Layout, Operand
from opdock.mapped import huge_pages
from opdock.records import dataclass

API_VERSION = 1
"""Grows only when a plugin written for an earlier contract would no longer work."""


@dataclass(frozen=True)
class BackendSettings:
    """One model's settings for one backend."""

    threads: int
    options: Mapping[str, Any] = field(default_factory=dict)
    """The backend's own table of the config file."""


class Context:
    """A backend's device, threads and memory for one model. This one is host memory.

    Runs on several threads share a context. A backend with memory of its own sets
    `host_memory` to False and overrides `allocate`, `view`, `upload` and `download`.
    """

    host_memory: bool = True
    alignment: int = 64
    """Offsets into an arena are multiples of this."""
    precision: str = "float32"
    """Set to "float16" if the backend's options have asked for that in this model."""

    def __init__(self, settings: BackendSettings) -> None:
        self.settings = settings

    def describe(self) -> str:
        """The device or instruction set in use, for people to read."""
        return "host memory"

    def nbytes(self, operand: Operand) -> int:
        """What `operand` takes in the backend's own memory, where it may be blocked or padded."""
        return operand.nbytes

    def allocate(self, nbytes: int) -> Any:
        """A new arena, which lasts as long as it or a view of it is referred to."""
        room = nbytes + self.alignment
        pages = huge_pages(room)
        memory = np.frombuffer(pages, np.uint8) if pages else np.empty(room, np.uint8)
        start = -memory.ctypes.data % self.alignment
        return memory[start : start + nbytes]

    def view(self, arena: Any, offset: int, operand: Operand) -> Any:
        """The buffer that kernels get for `operand`, which lies at `offset` in `arena`."""
        return np.ndarray(operand.shape, operand.dtype, arena, offset)

    def upload(self, buffer: Any, array: Array) -> None:
        """Copy `array` to `buffer` after the work queued so far; `array` is free on return."""
        buffer[...] = array

    def download(self, buffer: Any, array: Array) -> None:
        """Wait for the queued work that writes `buffer`, and copy it to `array`."""
        array[...] = buffer

    def sync(self) -> None:
        """Wait until the work that this thread has queued is done.

        A run stays on one thread. So if other threads' work is not waited for, callers pipeline.
        """

    def close(self) -> None:
        """Release the device. Nothing runs afterwards."""


HOST_CONTEXT = Context(BackendSettings(threads=1))
"""For buffers in the host's memory that belong to no backend."""


@runtime_checkable
class IBackendConfig(Protocol):
    """Who a backend is.

    A config may also have `flexible_layout = True`. It promises that every kernel but the
    spatial ones works in any axis order, so the core need not permute an operand just for them.
    With `precision = "float16"` it says that float32 operands are stored and computed as float16.

    With `open_sizes = True`, its nodes' sizes may be expressions, and it is asked only once.

    A backend that loads blobs changes its `version`, a text, when earlier blobs no longer serve.
    If its context has `host_memory = False`, so has its config: a plan is made with no device.
    """

    @property
    def id(self) -> str:
        """The name in settings, which is also the name of the entry point."""

    @property
    def api_version(self) -> int:
        """The version of the contract that the backend was written for."""

    def get_operand_layout(self) -> Layout:
        """The layout in which kernels want rank-4 operands. `UNKNOWN` takes the model's."""

    def initialize(self, settings: BackendSettings) -> Context | None:
        """Make the context for one model, or give `None` for plain host memory."""


@runtime_checkable
class IFunction(Protocol):
    """One piece of work, bound to its buffers. It never runs on two threads at once.

    A function may also have `run_sync()`, which returns only when the work is done. Profiling
    calls it, and defaults to `run()` and then the context's `sync()`.
    """

    def run(self) -> object:
        """Do the work or queue it. A device's function is done reading host arrays on return."""
