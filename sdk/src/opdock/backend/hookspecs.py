"""The hooks. They run on one plugin at a time while a plan is made, and never while it runs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import pluggy

from opdock.backend.claims import KernelEntry, RewriteEntry
from opdock.backend.contract import BackendSettings, Context, IBackendConfig
from opdock.backend.kernel import Kernel, Partition
from opdock.ir import Node
from opdock.ops import Permute
from opdock.ops.custom import ShapeRule

PROJECT = "opdock"

hookspec = pluggy.HookspecMarker(PROJECT)
hookimpl = pluggy.HookimplMarker(PROJECT)


@hookspec(firstresult=True)
def opdock_backend_config() -> IBackendConfig | None:
    """Say who this backend is. The only required hook.

    Called when the plugin is loaded. It must not open a device: `initialize` does that.
    """


@hookspec(firstresult=True)
def opdock_kernels() -> Iterable[KernelEntry] | None:
    """List the backend's kernels for single nodes. Called when the plugin is loaded.

    A backend that runs only whole partitions lists what it accepts, with `Kernel` itself.
    """


@hookspec(firstresult=True)
def opdock_rewrites() -> Iterable[RewriteEntry] | None:
    """List other ways to write nodes that the backend refuses. Called when the plugin is loaded.

    They are tried in order, also on each other's nodes. One is kept only if the backend then takes
    some of the work. A rewrite may be called several times for a node, so it has no side effect.
    """


@hookspec(firstresult=True)
def opdock_custom_ops() -> Mapping[str, ShapeRule] | None:
    """Define operators that the core does not know, by name. Called when the plugin is loaded."""


@hookspec(firstresult=True)
def opdock_select(
    partition: Partition, context: Context
) -> Iterable[Iterable[Node[Any]]] | str | None:
    """Give lists of a candidate's nodes to keep as partitions, or a reason to keep none.

    `None` keeps it whole. Called for each shape before anything is prepared or compiled, so the
    partition has no `kernels`. No path may leave a list and re-enter it. The nodes that are left
    out go to the next backend, but a rule or a test may still bring one here on its own.
    """


@hookspec(firstresult=True)
def opdock_compile_partition(partition: Partition, context: Context) -> Kernel | None:
    """Give one kernel for a whole partition, or `None` to have its nodes run one by one.

    Called once for each partition and shape. The kernel must be ready to `bind` to the
    partition's inputs and outputs; the core neither prepares nor configures it.
    """


@hookspec(firstresult=True)
def opdock_compile_blob(partition: Partition, settings: BackendSettings) -> bytes | str | None:
    """Compile a partition to bytes for `opdock_load_blob`, or give a reason to decline it.

    No device need be present, and the partition has no `kernels`. The blob is cached and shipped,
    so it must follow from the partition's content, the options and the backend's version alone.
    """


@hookspec(firstresult=True)
def opdock_load_blob(blob: bytes, context: Context) -> Kernel | None:
    """Make a blob into a kernel that is ready to `bind`. No compiler need be present.

    A blob may come from a file that anyone has written, so check it, and raise if it is wrong.
    """


@hookspec(firstresult=True)
def opdock_permute(node: Node[Permute], context: Context) -> type[Kernel] | None:
    """Give the kernel that moves an operand between two factors, or `None` to decline.

    `node.attrs` holds the factors. The core asks the destination's backend, then the source's,
    and then goes through host memory. A device is asked only about its own memory and the
    host's. The kernel lives through the usual steps, `validate` included.
    """
