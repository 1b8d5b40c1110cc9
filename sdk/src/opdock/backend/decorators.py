"""The hooks, implemented for the common case."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from importlib import import_module
from typing import Any, SupportsIndex, TypeAlias, TypeVar, cast

import numpy as np

from opdock.backend.claims import Condition, KernelEntry, RewriteEntry, RewriteFunction
from opdock.backend.contract import API_VERSION, BackendSettings, Context, IBackendConfig
from opdock.backend.hookspecs import hookimpl
from opdock.backend.kernel import Kernel, Partition
from opdock.errors import BackendError, ConfigError, blaming, unknown_name
from opdock.ir import TYPE_NAMES, Array, Layout, Node
from opdock.ops import Permute
from opdock.ops.custom import ShapeRule

KernelFunction: TypeAlias = Callable[[Node[Any], Sequence[Any], Sequence[Any]], object]
PartitionCompiler: TypeAlias = Callable[[Partition, Any], Kernel | None]
Selector: TypeAlias = Callable[[Partition, Any], Iterable[Iterable[Node[Any]]] | str | None]
BlobCompiler: TypeAlias = Callable[[Partition, BackendSettings], bytes | str | None]
BlobLoader: TypeAlias = Callable[[bytes, Any], Kernel]

_Implementation = TypeVar("_Implementation", bound=Callable[..., Any])
_Compiler = TypeVar("_Compiler", bound=BlobCompiler)
_Loader = TypeVar("_Loader", bound=BlobLoader)
_Rewrite = TypeVar("_Rewrite", bound=RewriteFunction)
_Rule = TypeVar("_Rule", bound=ShapeRule)


class Backend:
    """A plugin made of decorated functions.

    `context` makes a model's context from its `BackendSettings`, and `options` names the keys
    that the backend's table of the config file may have. A `precision` of "float16" says that
    float32 operands are stored and computed as that. A `version` tells its blobs from earlier ones.
    `families` names modules that register kernels or the permute. They are imported in their
    order, and only until a kernel has taken the node at hand. As a mapping, it also lists the
    operators, and perhaps the types, for which each module is tried first.
    """

    api_version = API_VERSION

    def __init__(
        self,
        id: str,
        layout: Layout | str = Layout.UNKNOWN,
        *,
        context: Callable[[BackendSettings], Context] = Context,
        options: Collection[str] = (),
        flexible_layout: bool = False,
        precision: str = "float32",
        open_sizes: bool = False,
        version: str = "",
        families: Sequence[str] | Mapping[str, Collection[str]] = (),
    ) -> None:
        if layout not in list(Layout):
            raise BackendError(unknown_name("layout", str(layout), map(str, Layout)))
        self.id = id
        self.flexible_layout = flexible_layout
        self.precision = precision
        self.open_sizes = open_sizes
        self.version = version
        self.families = tuple(families)
        self._first_for = families if isinstance(families, Mapping) else {}
        self.host_memory: bool = getattr(getattr(context, "func", context), "host_memory", True)
        self._layout = Layout(layout)
        self._make_context = context
        self._options = options
        self._entries: dict[str, list[KernelEntry]] = {}
        self._rewrites: list[RewriteEntry] = []
        self._select: Selector | None = None
        self._shape_rules: dict[str, ShapeRule] = {}
        self._compile_partition: PartitionCompiler | None = None
        self._compile_blob: BlobCompiler | None = None
        self._load_blob: BlobLoader | None = None
        self._permute: type[Kernel] | None = None

    @property
    def unused_hooks(self) -> set[str]:
        """Those for which nothing is registered. The core takes them to be absent."""
        registered = {
            "opdock_select": self._select,
            "opdock_compile_partition": self._compile_partition,
            "opdock_compile_blob": self._compile_blob,
            "opdock_load_blob": self._load_blob,
        }
        return {hook for hook, function in registered.items() if function is None}

    def get_operand_layout(self) -> Layout:
        return self._layout

    def initialize(self, settings: BackendSettings) -> Context:
        for key in settings.options:
            if key not in self._options:
                raise ConfigError(f"[backend.{self.id}]: {unknown_name('key', key, self._options)}")
        return self._make_context(settings)

    def kernels_for(self, op: str, type_names: Collection[str] = ()) -> Iterator[KernelEntry]:
        """Those of `opdock_kernels` for one operator. A family is imported when it is reached."""
        given = self._entries.get(op, [])[:]
        yield from given
        for family in self._families_for(op, type_names):
            with blaming(self.id, "to load"):
                import_module(family)
            new = self._entries.get(op, [])[len(given) :]
            given += new
            yield from new

    def _families_for(self, op: str, type_names: Collection[str]) -> Iterator[str]:
        for family, words in self._first_for.items():
            if op in words:
                listed = {*words}.intersection(TYPE_NAMES)
                if not listed or not listed.isdisjoint(type_names):
                    yield family
        yield from self.families

    def kernel(
        self,
        *ops: str,
        dtypes: Iterable[str] | None = None,
        when: Condition | None = None,
        tolerance: float = 0.0,
        tolerance_steps: int = 1,
        finite_only: bool = False,
    ) -> Callable[[_Implementation], _Implementation]:
        """Register a function `(node, inputs, outputs)`, or a `Kernel` subclass, for operators."""
        names = _checked_types("kernel", ops, dtypes)

        def register(implementation: _Implementation) -> _Implementation:
            kernel = _as_kernel(implementation)
            for op in ops:
                entry = KernelEntry(
                    op, kernel, names, when, tolerance, tolerance_steps, finite_only
                )
                self._entries.setdefault(op, []).append(entry)
            return implementation

        return register

    def accept(
        self,
        *ops: str,
        dtypes: Iterable[str] | None = None,
        when: Condition | None = None,
        tolerance: float = 0.0,
        tolerance_steps: int = 1,
        finite_only: bool = False,
    ) -> None:
        """Claim operators that have no kernel of their own, for `partition` or `compile`."""
        register = self.kernel(
            *ops,
            dtypes=dtypes,
            when=when,
            tolerance=tolerance,
            tolerance_steps=tolerance_steps,
            finite_only=finite_only,
        )
        register(Kernel)

    def rewrite(
        self,
        *ops: str,
        dtypes: Iterable[str] | None = None,
        tolerance: float = 0.0,
        tolerance_steps: int = 1,
        finite_only: bool = False,
    ) -> Callable[[_Rewrite], _Rewrite]:
        """Register a function `(graph, node)` that writes a refused node in other operators."""
        names = _checked_types("rewrite", ops, dtypes)

        def register(rewrite: _Rewrite) -> _Rewrite:
            self._rewrites += [
                RewriteEntry(op, rewrite, names, tolerance, tolerance_steps, finite_only)
                for op in ops
            ]
            return rewrite

        return register

    def select(self, select: Selector) -> Selector:
        """Register a function `(partition, context)`: lists of nodes to keep, or why none."""
        self._select = select
        return select

    def partition(self, compile_partition: PartitionCompiler) -> PartitionCompiler:
        """Register a function `(partition, context)` that gives a `Kernel` for it, or `None`."""
        self._compile_partition = compile_partition
        return compile_partition

    def compile(self, compile_blob: _Compiler) -> _Compiler:
        """Register a function `(partition, settings)` that gives bytes, or a reason to decline."""
        self._compile_blob = compile_blob
        return compile_blob

    def load(self, load_blob: _Loader) -> _Loader:
        """Register a function `(blob, context)` that gives a `Kernel` for what `compile` gave."""
        self._load_blob = load_blob
        return load_blob

    def permute(self, implementation: _Implementation) -> _Implementation:
        """Register the kernel for `Permute` nodes, as a function or a `Kernel` subclass."""
        self._permute = _as_kernel(implementation)
        return implementation

    def custom_op(self, name: str) -> Callable[[_Rule], _Rule]:
        """Define an operator by a function `(inputs, options)` that describes its outputs."""

        def register(shape_rule: _Rule) -> _Rule:
            self._shape_rules[name] = shape_rule
            return shape_rule

        return register

    @hookimpl
    def opdock_backend_config(self) -> IBackendConfig:
        return self

    @hookimpl
    def opdock_kernels(self) -> Iterable[KernelEntry]:
        for family in self.families:
            import_module(family)
        return [entry for entries in self._entries.values() for entry in entries]

    @hookimpl
    def opdock_rewrites(self) -> Iterable[RewriteEntry]:
        return self._rewrites

    @hookimpl
    def opdock_select(
        self, partition: Partition, context: Context
    ) -> Iterable[Iterable[Node[Any]]] | str | None:
        return self._select(partition, context) if self._select else None

    @hookimpl
    def opdock_custom_ops(self) -> Mapping[str, ShapeRule]:
        return self._shape_rules

    @hookimpl
    def opdock_compile_partition(self, partition: Partition, context: Context) -> Kernel | None:
        if self._compile_partition is None:
            return None
        return self._compile_partition(partition, context)

    @hookimpl
    def opdock_compile_blob(
        self, partition: Partition, settings: BackendSettings
    ) -> bytes | str | None:
        return self._compile_blob(partition, settings) if self._compile_blob else None

    @hookimpl
    def opdock_load_blob(self, blob: bytes, context: Context) -> Kernel | None:
        return self._load_blob(blob, context) if self._load_blob else None

    @hookimpl
    def opdock_permute(self, node: Node[Permute]) -> type[Kernel] | None:
        for family in self.families:
            if self._permute is None:
                import_module(family)
        return self._permute

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        """One that a module holds pickles by name, as a function does."""
        from pkgutil import resolve_name

        from opdock.backend.importable import importable_name

        if found := importable_name(self):
            return resolve_name, (":".join(found),)
        return super().__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return f"Backend({self.id!r}, layout={self._layout.value!r})"


def _checked_types(
    decorator: str, ops: Sequence[object], dtypes: Iterable[str] | None
) -> tuple[str, ...] | None:
    if not ops or not all(isinstance(op, str) for op in ops):
        example = f'@backend.{decorator}("Relu")'
        raise BackendError(f"{decorator} takes the names of operators, as in {example}")
    return None if dtypes is None else (dtypes,) if isinstance(dtypes, str) else tuple(dtypes)


def _as_kernel(implementation: Callable[..., Any]) -> type[Kernel]:
    if isinstance(implementation, type):
        if not issubclass(implementation, Kernel):
            raise BackendError(f"{implementation.__name__} must derive from opdock.Kernel")
        return implementation
    function = cast(KernelFunction, implementation)

    class FunctionKernel(Kernel):
        def run(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
            # A tuple, so that `outputs[0] = y` fails where it would leave the output unwritten.
            result = function(self.node, inputs, tuple(outputs))
            if result is not None and _is_apart(result, outputs):
                raise BackendError("it returned a new array; write it with outputs[0][...] = y")

    return FunctionKernel


def _is_apart(result: object, outputs: Sequence[Any]) -> bool:
    """Whether `result` is an array that is no part of any output."""
    if not all(isinstance(x, np.ndarray) and x.size for x in (result, *outputs)):
        return False
    return not any(np.may_share_memory(cast(Array, result), output) for output in outputs)
