"""One plugin, checked against the contract."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeGuard, TypeVar

import pluggy

from opdock.backend import hookspecs
from opdock.backend.claims import Claim, KernelEntry, RewriteEntry
from opdock.backend.contract import API_VERSION, BackendSettings, Context, IBackendConfig
from opdock.backend.decorators import Backend
from opdock.backend.entry_points import EntryPoint
from opdock.errors import BackendError, blaming, unknown_name
from opdock.ir import HOST, Layout, Node, Operand
from opdock.ops.catalog import OPERATORS
from opdock.ops.custom import Custom, ShapeRule
from opdock.records import cached_property

_PRECISIONS = ("float32", "float16")
_HOOK_PREFIX = f"{hookspecs.PROJECT}_"
_HOOK_NAMES = [name for name in vars(hookspecs) if name.startswith(_HOOK_PREFIX)]

_Claim = TypeVar("_Claim", bound=Claim)


class _Adopted(Context):
    """A context that does not derive from `Context`, with the defaults for what it lacks."""

    def __init__(self, own: object, settings: BackendSettings) -> None:
        if not (hasattr(own, "sync") and hasattr(own, "close")):
            raise BackendError(f"initialize gave {own!r}, not a context with sync() and close()")
        super().__init__(settings)
        self._own = own
        for name in vars(Context):
            if not name.startswith("_") and hasattr(own, name):
                setattr(self, name, getattr(own, name))

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_own"), name)


class Plugin:
    """An object that implements the hooks, with a plugin manager that holds it alone."""

    def __init__(self, implementation: object, entry_point: EntryPoint | None = None) -> None:
        self.entry_point = entry_point
        self.hooks = (_register_installed if entry_point else _register)(implementation).hook
        self.config: IBackendConfig = _checked_config(self.hooks.opdock_backend_config())
        self.id = self.config.id
        self.layout = Layout(self.config.get_operand_layout())
        self.flexible_layout: bool = getattr(self.config, "flexible_layout", False)
        self.precision: str = getattr(self.config, "precision", "float32")
        if self.precision not in _PRECISIONS:
            raise BackendError(unknown_name("precision", str(self.precision), _PRECISIONS))
        used = {name for name in _HOOK_NAMES if getattr(self.hooks, name).get_hookimpls()}
        used -= getattr(implementation, "unused_hooks", set())
        self.selects = "opdock_select" in used
        self.loads_blobs = "opdock_load_blob" in used
        self.has_compiler = self.loads_blobs or "opdock_compile_partition" in used
        if "opdock_compile_blob" in used and not self.loads_blobs:
            raise BackendError("it compiles blobs and cannot load them; add @backend.load")
        self.version = str(getattr(self.config, "version", ""))
        self.host_memory: bool = getattr(self.config, "host_memory", True)
        # A blob from the cache would come without the guards that its compiler took.
        self.open_sizes = getattr(self.config, "open_sizes", False) and not self.loads_blobs
        self.custom_ops: Mapping[str, ShapeRule] = {
            name: partial(self._apply_rule, name, rule)
            for name, rule in (self.hooks.opdock_custom_ops() or {}).items()
        }
        self._families = implementation if _has_families(implementation) else None
        if self._families is None:
            self.entries = _by_operator(self.hooks.opdock_kernels(), KernelEntry)
        self.rewrites = _by_operator(self.hooks.opdock_rewrites(), RewriteEntry)

    @cached_property
    def entries(self) -> dict[str, list[KernelEntry]]:
        """All its kernels. For a backend with families, that imports them all."""
        with blaming(self.id, "to load"):
            return _by_operator(self.hooks.opdock_kernels(), KernelEntry)

    def kernels_for(self, op: str, type_names: Sequence[str] = ()) -> Iterable[KernelEntry]:
        if self._families is None or "entries" in vars(self):
            return self.entries.get(op, ())
        return self._families.kernels_for(op, type_names)

    def has_kernel(self, op: str) -> bool:
        return any(self.kernels_for(op))

    def claims(self, op: str | None = None) -> list[Claim]:
        """Its kernels and then its rewrites, for `op` or for all operators."""
        names = sorted({*self.entries, *self.rewrites}) if op is None else [op]
        return [x for op in names for x in (*self.entries.get(op, ()), *self.rewrites.get(op, ()))]

    def initialize(self, settings: BackendSettings) -> Context:
        with blaming(self.id, "to initialize"):
            context = self.config.initialize(settings)
            if context is None:
                context = Context(settings)
            elif not isinstance(context, Context):
                context = _Adopted(context, settings)
            if self.loads_blobs and context.host_memory != self.host_memory:
                context.close()
                raise BackendError(
                    "a plan for blobs is made with no device, so set host_memory on the class "
                    "of the context, or on the backend"
                )
            return context

    def offline_context(self, settings: BackendSettings) -> Context:
        """A context that is good for planning, where the device is absent."""
        context = Context(settings)
        context.host_memory = self.host_memory
        return context

    def check_operator_names(self, custom_ops: Mapping[str, Any]) -> None:
        """Raise for a kernel whose name differs from an operator's only by case or underscores."""
        listed = self.entries if self._families is None else ()  # `conform` checks the others
        unknown = {*listed, *self.rewrites}.difference(OPERATORS, custom_ops)
        names = (*OPERATORS, *custom_ops) if unknown else ()
        known = {name.replace("_", "").casefold(): name for name in names}
        for op in unknown:
            if meant := known.get(op.replace("_", "").casefold()):
                problem = unknown_name("operator", op, [meant])
                kind = self.claims(op)[0].kind
                raise BackendError(f"backend {self.id!r} has a {kind} for the {problem}")

    def find_kernel(self, node: Node[Any]) -> KernelEntry | str:
        """The first entry that takes `node`, or the reason why none does."""
        if self._means_another(node):
            kind = "custom" if isinstance(node.attrs, Custom) else "standard"
            return f"no kernel for the {kind} operator {node.op}"
        reason, unlisted_type, type_names = None, None, _type_names(node)
        for entry in self.kernels_for(node.op, type_names):
            if unlisted := entry.unlisted_type(type_names):
                unlisted_type = unlisted_type or unlisted
                continue
            with blaming(self.id, "to validate", node):
                refusal = entry.refusal(node)
            if refusal is None:
                return entry
            reason = reason or str(refusal)
        return reason or f"no {node.op} kernel" + (f" for {unlisted_type}" if unlisted_type else "")

    def find_rewrites(self, node: Node[Any]) -> list[RewriteEntry]:
        listed = () if self._means_another(node) else self.rewrites.get(node.op, ())
        type_names = _type_names(node) if listed else ()
        return [entry for entry in listed if not entry.unlisted_type(type_names)]

    def _means_another(self, node: Node[Any]) -> bool:
        """A file's custom operator may have the name of one of ours, and mean something else."""
        op = node.op
        return isinstance(node.attrs, Custom) != (op in self.custom_ops) and op in OPERATORS

    def _apply_rule(
        self, op: str, rule: ShapeRule, inputs: Sequence[Any], options: Mapping[str, Any]
    ) -> Sequence[Operand]:
        if not self.open_sizes:  # each `int` is a guard, so the rule is asked again for each shape
            inputs = [x and replace(x, shape=tuple(map(int, x.shape))) for x in inputs]
        with blaming(self.id, f"in the shape rule of {op}"):
            given = rule(inputs, options)
            outputs = list(given) if isinstance(given, Iterable) else [given]
            if not all(isinstance(output, Operand) for output in outputs):
                raise BackendError(f"it gave {given!r}, not operands like inputs[0].result(shape)")
        return outputs


def _type_names(node: Node[Any]) -> list[str]:
    return [operand.type_name for operand in node.data_operands()]


def _has_families(implementation: object) -> TypeGuard[Backend]:
    """A subclass may list other kernels than its families have, so it is asked for them all."""
    return type(implementation) is Backend and bool(implementation.families)


def _by_operator(
    given: Iterable[object] | None, entry_type: type[_Claim]
) -> dict[str, list[_Claim]]:
    entries: dict[str, list[_Claim]] = {}
    for entry in given or ():
        if not isinstance(entry, entry_type):
            hook = f"opdock_{entry_type.kind}s"
            raise BackendError(f"{hook} gave {entry!r}, not an opdock.{entry_type.__name__}")
        entries.setdefault(entry.op, []).append(entry)
    return entries


_installed: dict[int, pluggy.PluginManager] = {}
"""By the `id` of each plugin, which its manager keeps alive as its module does."""


def _register_installed(implementation: object) -> pluggy.PluginManager:
    """Once in a process, since looking for hooks takes a tenth of a small model's load."""
    if id(implementation) not in _installed:
        _installed[id(implementation)] = _register(implementation)
    return _installed[id(implementation)]


class _Manager(pluggy.PluginManager):
    """Passes over the members that `Backend` and the hooks' module have for other purposes."""

    def parse_hookimpl_opts(self, plugin: object, name: str) -> pluggy.HookimplOpts | None:
        is_other = type(plugin) is Backend and name not in _HOOK_NAMES
        if is_other and (hasattr(Backend, name) or not callable(getattr(plugin, name))):
            return None
        return super().parse_hookimpl_opts(plugin, name)

    def parse_hookspec_opts(self, module_or_class: Any, name: str) -> pluggy.HookspecOpts | None:
        return super().parse_hookspec_opts(module_or_class, name) if name in _HOOK_NAMES else None


def _register(implementation: object) -> pluggy.PluginManager:
    manager = _Manager(hookspecs.PROJECT)
    manager.add_hookspecs(hookspecs)
    is_plain = type(implementation) is Backend  # whose own methods need no checking
    for name in vars(implementation) if is_plain else dir(implementation):
        if not name.startswith(_HOOK_PREFIX) or not callable(getattr(implementation, name)):
            continue
        options = manager.parse_hookimpl_opts(implementation, name)
        if options is None and name in _HOOK_NAMES:
            raise BackendError(f"its {name} is not marked with @opdock.hookimpl")
        is_exempt = options is not None and (options["optionalhook"] or options["specname"])
        if name not in _HOOK_NAMES and not is_exempt:
            raise BackendError(unknown_name("hook", name, _HOOK_NAMES))
    manager.register(implementation)
    manager.check_pending()
    return manager


def _checked_config(config: Any) -> IBackendConfig:
    if config is None:
        raise BackendError("it is not an opdock.Backend, and has no opdock_backend_config hook")
    members = ("id", "api_version", "get_operand_layout", "initialize")
    if missing := [member for member in members if not hasattr(config, member)]:
        raise BackendError(f"its config lacks {', '.join(missing)}")
    if config.api_version != API_VERSION:
        raise BackendError(
            f"it is written for API version {config.api_version!r}, "
            f"and this opdock has version {API_VERSION}"
        )
    if not isinstance(config.id, str) or config.id in ("", HOST):
        raise BackendError(f"{config.id!r} cannot be a backend's id")
    checked: IBackendConfig = config
    return checked
