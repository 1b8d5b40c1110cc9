"""Kernels: what a backend supplies for a node, a partition or a permute."""

import copy
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from typing import Any, Self

from opdock.backend.contract import Context, IFunction
from opdock.errors import BackendError, UnsupportedError, unknown_name
from opdock.ir import TYPE_NAMES, Node, Operand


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

    bodies: "tuple[Partition, ...]" = ()
    """For an `If` or a `While`, its subgraphs. Set by the core before `configure`."""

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


@dataclass(frozen=True)
class KernelEntry:
    """A backend's claim to an operator. Its entries for an operator are tried in order."""

    op: str
    kernel: type[Kernel]
    dtypes: Collection[str] | None = None
    """The types that every data operand must be among; `None` takes any."""
    when: Callable[[Node[Any]], bool] | None = None
    tolerance: float = 0.0
    """The relative error of its float results, where that is more than the kit allows anyway."""
    tolerance_steps: int = 1
    """By how many steps its quantized results may be off."""
    finite_only: bool = False
    """Whether it is right only for inputs without infinities and NaN."""

    def __post_init__(self) -> None:
        if not 0 <= self.tolerance < 1 or not self.tolerance_steps >= 1:
            raise BackendError(
                f"the kernel for {self.op} needs a tolerance from 0 to below 1, "
                "and tolerance_steps of at least 1"
            )
        for name in self.dtypes or ():
            if name not in TYPE_NAMES:
                problem = unknown_name("dtype", str(name), TYPE_NAMES)
                raise BackendError(f"the kernel for {self.op} lists an {problem}")

    def unlisted_type(self, node: Node[Any]) -> str | None:
        """A type among `node`'s data operands that this entry does not list."""
        if self.dtypes is None:
            return None
        names = (operand.type_name for operand in node.data_operands())
        return next((name for name in names if name not in self.dtypes), None)

    def refusal(self, node: Node[Any]) -> str | None:
        """Why this entry does not take a node whose types it lists."""
        if self.when is not None and not self.when(node):
            return f"the condition of its {self.op} kernel does not hold"
        return self.kernel.validate(node)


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
        if find_spec("onnx") is None:
            raise UnsupportedError("to_onnx needs the onnx package: pip install 'opdock[onnx]'")
        from opdock.export.onnx.writer import to_onnx

        return to_onnx(self.inputs, self.nodes, self.outputs)

    def to_tflite(self) -> bytes:
        """A TFLite file with these inputs and outputs."""
        from opdock.export.tflite.writer import to_tflite

        return to_tflite(self.inputs, self.nodes, self.outputs)


def instantiate(kernel_type: type[Kernel], node: Node[Any], context: Context) -> Kernel:
    """A new kernel, prepared for `node`."""
    kernel = kernel_type()
    kernel.node = node
    kernel.prepare(node, context)
    return kernel
