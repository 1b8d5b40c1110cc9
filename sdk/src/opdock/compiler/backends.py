"""The backends that one model uses, each initialized for it."""

from __future__ import annotations

import operator
import weakref
from contextlib import ExitStack
from typing import Any

from opdock.backend.contract import HOST_CONTEXT, BackendSettings, Context
from opdock.backend.decorators import Backend
from opdock.backend.kernel import Kernel
from opdock.backend.plugin import Plugin
from opdock.backend.registry import Registry
from opdock.errors import BackendError, ConfigError, blaming
from opdock.ir import HOST, Node, Operand
from opdock.ir.sizes import Evaluation
from opdock.ops import Permute
from opdock.ops.custom import ShapeRule
from opdock.records import cached_property
from opdock.settings import DEFAULT_BACKENDS, Settings


class ActiveBackend:
    def __init__(
        self, plugin: Plugin, settings: BackendSettings, *, is_offline: bool = False
    ) -> None:
        """If it `is_offline`, its device is not opened, and so nothing is prepared for it."""
        self.plugin = plugin
        self.settings = settings
        self.is_offline = is_offline
        self.context = context = (plugin.offline_context if is_offline else plugin.initialize)(
            settings
        )
        self.id = plugin.id
        self.is_half = "float16" in (plugin.precision, context.precision)
        self.memory = HOST if context.host_memory else plugin.id
        self.queues_work = getattr(context.sync, "__func__", None) is not Context.sync
        self.is_apart = self.queues_work or self.memory != HOST or plugin.loads_blobs
        """Whether it may work while the host does. An offline backend must give the same answer."""

    def kernel_for(self, node: Node[Any]) -> type[Kernel] | str:
        """This backend's kernel for a node in its layout, or why it has none.

        Unless it takes open sizes, it is asked about the example's.
        """
        if self.must_be_asked_again(node):
            node = node.at(Evaluation.of_example())
        if isinstance(node.attrs, Permute):
            return self._permute_kernel(node)
        entry = self.plugin.find_kernel(node)
        return entry if isinstance(entry, str) else entry.kernel

    def nbytes(self, operand: Operand) -> int:
        """What `operand` takes in this backend's memory."""
        if self.memory == HOST:
            return operand.nbytes
        with blaming(self.id, f"to give the size of {operand}"):
            nbytes = operator.index(self.context.nbytes(operand))
            if nbytes < 0:
                raise BackendError(f"it gave {nbytes}")
        return nbytes

    def must_be_asked_again(self, node: Node[Any]) -> bool:
        """Whether its answer may be another at another shape, though no guard says so."""
        if self.plugin.open_sizes or not node.is_open:
            return False
        return isinstance(node.attrs, Permute) or self.plugin.has_kernel(node.op)

    def _permute_kernel(self, node: Node[Any]) -> type[Kernel] | str:
        with blaming(self.id, f"to offer a kernel for {node}"):
            kernel: type[Kernel] | None = self.plugin.hooks.opdock_permute(
                node=node, context=self.context
            )
            return "no Permute kernel" if kernel is None else kernel.validate(node) or kernel


class Backends:
    """Those in the order of preference, those that only a rule names, and the reference."""

    def __init__(self, settings: Settings, registry: Registry, *, offline: bool = False) -> None:
        """With `offline`, those that load blobs open no device."""
        self._offline = offline
        self._settings = settings
        self._registry = registry
        self._active: dict[Plugin, ActiveBackend] = {}
        finalizer = weakref.finalize(self, _close_all, self._active)
        finalizer.atexit = False  # runs may be in flight on other threads
        self.close = finalizer

        plugins = [
            registry.get(choice) if isinstance(choice, str) else registry.add(choice)
            for choice in settings.backends or _installed_defaults(registry)
        ]
        for backend_id in settings.backend_options:
            _check_known(registry, backend_id, f"[backend.{backend_id}]")
        for rule in settings.rules:
            _check_known(registry, rule.backend, rule.label)
        ids = dict.fromkeys(plugin.id for plugin in plugins)
        self.preferred = [self._activate(registry.get(backend_id)) for backend_id in ids]
        ids |= dict.fromkeys(name for rule in settings.rules for name in rule.backends)
        self.by_id = {backend_id: self._activate(registry.get(backend_id)) for backend_id in ids}

        self.rewritten_ops = {op for one in self.by_id.values() for op in one.plugin.rewrites}
        self.custom_ops: dict[str, ShapeRule] = {}
        for backend in reversed(self.by_id.values()):
            self.custom_ops |= backend.plugin.custom_ops
        for backend in self.by_id.values():
            backend.plugin.check_operator_names(self.custom_ops)

    @cached_property
    def core(self) -> ActiveBackend:
        """Has the branches and loops that no backend takes. The runtime runs them itself."""
        return ActiveBackend(Plugin(Backend("core", open_sizes=True)), HOST_CONTEXT.settings)

    def reference(self, purpose: str) -> ActiveBackend:
        return self._activate(self._registry.require_reference(purpose))

    def _activate(self, plugin: Plugin) -> ActiveBackend:
        if plugin not in self._active:
            options = self._settings.backend_options.get(plugin.id, {})
            settings = BackendSettings(self._settings.thread_count, options)
            is_offline = self._offline and plugin.loads_blobs
            self._active[plugin] = ActiveBackend(plugin, settings, is_offline=is_offline)
        return self._active[plugin]


def why_unusable(settings: Settings, registry: Registry, backend_id: str) -> str | None:
    """What keeps a package from having a backend: it is not chosen, not installed, or fails."""
    chosen = [str(getattr(choice, "id", choice)) for choice in settings.backends or ()]
    candidates = chosen or list(registry.installed)
    if backend_id not in candidates:
        return f"the backends here are {', '.join(candidates)}"
    if not chosen:
        trial = BackendSettings(1, settings.backend_options.get(backend_id, {}))
        try:
            _close(ActiveBackend(registry.get(backend_id), trial))
        except BackendError as error:
            return str(error)
    return None


def _installed_defaults(registry: Registry) -> list[str]:
    if defaults := [name for name in DEFAULT_BACKENDS if name in registry.installed]:
        return defaults
    distributions = " or ".join(f"opdock-{name}" for name in DEFAULT_BACKENDS)
    others = f", or choose from {', '.join(registry.installed)}" if registry.installed else ""
    raise ConfigError(f"no default backend is installed; install {distributions}{others}")


def _check_known(registry: Registry, backend_id: str, where: str) -> None:
    try:
        registry.check_known(backend_id)
    except ConfigError as error:
        raise ConfigError(f"{where}: {error}") from None


def _close_all(active: dict[Plugin, ActiveBackend]) -> None:
    with ExitStack() as stack:  # one that fails must not keep the others open
        for backend in active.values():
            stack.callback(_close, backend)


def _close(backend: ActiveBackend) -> None:
    with blaming(backend.id, "to close"):
        backend.context.close()
