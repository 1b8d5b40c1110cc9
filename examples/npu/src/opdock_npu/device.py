"""The driver as opdock sees it: a context with blocked memory, and a kernel for a program."""

import ctypes
import math
import threading
import weakref
from collections.abc import Sequence
from ctypes import c_char_p, c_size_t, c_uint64, c_void_p
from functools import cache
from importlib import resources
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import opdock

_LANES = 16
_SIGNATURES: dict[str, tuple[Any, list[Any]]] = {
    "npu_open": (c_void_p, []),
    "npu_close": (None, [c_void_p]),
    "npu_load": (c_void_p, [c_char_p, c_size_t]),
    "npu_free": (None, [c_void_p]),
    "npu_submit": (c_uint64, [c_void_p, c_void_p, c_size_t, c_void_p, c_void_p]),
    "npu_wait": (None, [c_void_p, c_uint64]),
}


@cache
def _driver() -> ctypes.CDLL:
    library = ctypes.CDLL(str(resources.files("opdock_npu") / "libnpu.so"))
    for name, (result, arguments) in _SIGNATURES.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    return library


def _stored_shape(operand: opdock.Operand) -> tuple[int, ...]:
    if operand.rank != 4:
        return operand.shape
    batch, channels, height, width = operand.shape
    return batch, -(-channels // _LANES), height, width, _LANES


def stored_bytes(operand: opdock.Operand) -> int:
    return math.prod(_stored_shape(operand)) * operand.dtype.itemsize


class Buffer(NamedTuple):
    """Main memory that the device can reach."""

    stored: NDArray[Any]

    def pairs(self, array: NDArray[Any]) -> list[tuple[NDArray[Any], NDArray[Any]]]:
        """Views of this buffer, each with the view of an NCHW `array` that it stands for."""
        if array.ndim != 4:
            return [(self.stored, array)]
        parts = (array[:, start : start + _LANES] for start in range(0, array.shape[1], _LANES))
        return [
            (self.stored[:, block, :, :, : part.shape[1]], part.transpose(0, 2, 3, 1))
            for block, part in enumerate(parts)
        ]


class Device(opdock.Context):
    host_memory = False

    def __init__(self, settings: opdock.BackendSettings) -> None:
        super().__init__(settings)
        self._handle = _driver().npu_open()
        if not self._handle:
            raise OSError("the device cannot be opened")
        self._caller = threading.local()

    def describe(self) -> str:
        return "simulated NPU"

    def nbytes(self, operand: opdock.Operand) -> int:
        return stored_bytes(operand)

    def view(self, arena: Any, offset: int, operand: opdock.Operand) -> Buffer:
        return Buffer(np.ndarray(_stored_shape(operand), operand.dtype, arena, offset))

    def upload(self, buffer: Buffer, array: NDArray[Any]) -> None:
        self.sync()
        for stored, given in buffer.pairs(array):
            stored[...] = given

    def download(self, buffer: Buffer, array: NDArray[Any]) -> None:
        self.sync()
        for stored, wanted in buffer.pairs(array):
            wanted[...] = stored

    def submit(self, program: int, buffers: Sequence[Buffer]) -> None:
        ports = np.array([x.stored.ctypes.data for x in buffers], np.uintp)
        sizes = np.array([x.stored.nbytes for x in buffers], np.uintp)
        arguments = len(buffers), ports.ctypes.data, sizes.ctypes.data
        ticket = _driver().npu_submit(self._handle, program, *arguments)
        if not ticket:
            raise ValueError("the program is not one for these tensors")
        self._caller.ticket = ticket

    def sync(self) -> None:
        """Other callers' later jobs are not waited for, so they pipeline."""
        _driver().npu_wait(self._handle, getattr(self._caller, "ticket", 0))

    def close(self) -> None:
        _driver().npu_close(self._handle)


class Program(opdock.Kernel):
    def __init__(self, blob: bytes, device: Device) -> None:
        self._device = device
        self._handle = _driver().npu_load(blob, len(blob))
        if not self._handle:
            raise ValueError("the blob is not a sound program for this device")
        weakref.finalize(self, _driver().npu_free, self._handle).atexit = False

    def run(self, inputs: Sequence[Buffer], outputs: Sequence[Buffer]) -> None:
        self._device.submit(self._handle, [*inputs, *outputs])


class Repack(opdock.Kernel):
    """An NHWC image goes straight into blocks and back, with no NCHW copy on the host."""

    @staticmethod
    def validate(node: opdock.Node[Any]) -> str | None:
        attrs = node.attrs
        is_crossing = attrs.source_on_host != attrs.destination_on_host
        own = attrs.destination if attrs.source_on_host else attrs.source
        return None if is_crossing and own.layout == "NCHW" else "it only repacks its own images"

    def prepare(self, node: opdock.Node[Any], context: Device) -> None:
        self._device = context

    def run(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        attrs, (source,), (destination,) = self.node.attrs, inputs, outputs
        if attrs.source_on_host:
            self._device.upload(destination, source.transpose(attrs.axes))
        else:
            self._device.download(source, destination.transpose(np.argsort(attrs.axes)))
