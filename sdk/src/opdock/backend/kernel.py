"""Kernels: what a backend supplies for a node, a partition or a permute."""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any, Self

from opdock.backend.contract import Context, IFunction
from opdock.errors import BackendError, UnsupportedError
from opdock.ir import Node, Operand
from opdock.ops import Permute
from opdock.records import dataclass


class Kernel:
    """The four steps of a kernel's life. Override those that have something to do.

    The core makes one instance for a node and prepares it. Each shape gets a shallow copy of
    that instance to configure, so what `prepare` stores is shared and must not change.
    """

    node: Node[Any]
    """Set by the core before `prepare`, and again before `configure`."""

    scratch_bytes: int = 0
    """If `configure` sets this, a uint8 buffer of that size follows the outputs."""

    prepared_inputs: Collection[int] = ()
    """Positions of constants that `prepare` has packed. They are bound as `None`."""

    shares_weights: bool = False
    """Whether nodes that differ only in their names and shapes may share one `prepare`."""

    bodies: tuple[Partition, ...] = ()
    """For an `If` or a `While`, its subgraphs. Set by the core before `configure`."""

    takes_sections: bool = False
    """For a `While`, whether its body may come as several `Section`s, each with checks to make."""

    @staticmethod
    def validate(node: Node[Any]) -> str | None:
        """The reason for refusing `node`, or `None` to take it. Has no side effect."""
        return None

    def prepare(self, node: Node[Any], context: Any) -> None:
        """Pack or upload weights, once a model. Other shapes and `pads` may come later."""

    def configure(self, node: Node[Any]) -> None:
        """Pick tiles and windows, once a shape."""

    def resized(self, value_of: Callable[[int], int]) -> Self:
        """Under `open_sizes`, the kernel to bind at the shape where sizes have these values."""
        kernel = copy.copy(self)
        kernel.scratch_bytes = value_of(self.scratch_bytes)
        return kernel

    def bind(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> IFunction:
        """Give the work for these buffers. Cheap: it may be called for every run."""
        return BoundCall(self.run, inputs, outputs)

    def run(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> object:
        """Write every element of the outputs. Only the default `bind` calls this."""
        raise BackendError("its kernel has neither run nor bind, and no partition took its place")


class BoundCall:
    """An `IFunction` that calls a function with fixed arguments."""

    __slots__ = ("run",)

    def __init__(self, function: Callable[..., Any], *arguments: object) -> None:
        self.run: Callable[[], Any] = partial(function, *arguments)


class Transfer(Kernel):
    """A plain copy between a device and the host, which every device's context can do."""

    def prepare(self, node: Node[Permute], context: Context) -> None:
        self._context = context

    def run(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        if self.node.attrs.source_on_host:
            self._context.upload(outputs[0], inputs[0])
        else:
            self._context.download(inputs[0], outputs[0])


@dataclass(frozen=True)
class Partition:
    """A stretch of one backend's nodes that no path leaves and re-enters."""

    nodes: tuple[Node[Any], ...]
    """In an order in which they can run, connected by the names of their operands."""
    kernels: tuple[Kernel, ...]
    """Each node's kernel, prepared and configured. Empty where no device is at hand."""
    inputs: tuple[Operand, ...]
    """What the nodes read from outside, constants aside, in the order that `bind` gets them."""
    outputs: tuple[Operand, ...]
    """What is read outside. Every other operand is the backend's to store, or to fuse away."""

    def to_onnx(self) -> bytes:
        """An ONNX file with these inputs and outputs. Quantized nodes are in the QDQ form."""
        from importlib.util import find_spec

        if find_spec("onnx") is None:
            raise UnsupportedError("to_onnx needs the onnx package: pip install 'opdock[onnx]'")
        from opdock.export.onnx.writer import to_onnx

        return to_onnx(self.inputs, self.nodes, self.outputs)

    def to_tflite(self) -> bytes:
        """A TFLite file with these inputs and outputs."""
        from opdock.export.tflite.writer import to_tflite

        return to_tflite(self.inputs, self.nodes, self.outputs)


@dataclass(frozen=True)
class Section(Partition):
    """A part of a loop's body. Its inputs are the body's, then the earlier sections' outputs.

    The last section gives the body's outputs. Before a section runs, the kernel gives symbols their
    values by `reads`, and then checks the `margins`.
    """

    reads: tuple[tuple[int, tuple[int, ...]], ...] = ()
    """The position of a bool, int32 or int64 input, and the symbol for each of its elements."""
    margins: tuple[int, ...] = ()
    """Sizes of which none is negative in a turn that this body fits."""


def instantiate(kernel_type: type[Kernel], node: Node[Any], context: Context) -> Kernel:
    """A new kernel, prepared for `node`."""
    kernel = kernel_type()
    kernel.node = node
    kernel.prepare(node, context)
    return kernel
