"""opdock runs neural-network models on backends that are installed with pip."""

from importlib import import_module
from typing import TYPE_CHECKING

from opdock.garbage import rare_collections

if TYPE_CHECKING:
    from opdock import ops, rewrites, sizes
    from opdock.backend.arena import pack_blocks
    from opdock.backend.claims import KernelEntry, RewriteEntry
    from opdock.backend.contract import (
        API_VERSION,
        BackendSettings,
        Context,
        IBackendConfig,
        IFunction,
    )
    from opdock.backend.decorators import Backend
    from opdock.backend.hookspecs import hookimpl
    from opdock.backend.kernel import Kernel, Partition, Section
    from opdock.compiler.rewrites.editor import Editor
    from opdock.cpus import usable_cpus
    from opdock.errors import (
        BackendError,
        ConfigError,
        InputError,
        ModelError,
        OpdockError,
        UnsupportedError,
    )
    from opdock.ir import Layout, Node, Operand, PermuteFactor, Quantization, TensorSpec, Uses
    from opdock.runtime.compile import compile
    from opdock.runtime.model import Model, load
    from opdock.runtime.stream import Stream
else:
    # Each name is imported on first use. Defining a backend does not need the runtime, and
    # `opdock exec` hands over to its program without so much as NumPy.
    _SUBPACKAGES = ("compat", "ops", "rewrites", "sizes", "testing")
    _NAMES_BY_MODULE = {
        "backend.arena": "pack_blocks",
        "backend.claims": "KernelEntry RewriteEntry",
        "backend.contract": "API_VERSION BackendSettings Context IBackendConfig IFunction",
        "backend.decorators": "Backend",
        "backend.hookspecs": "hookimpl",
        "backend.kernel": "Kernel Partition Section",
        "compiler.rewrites.editor": "Editor",
        "cpus": "usable_cpus",
        "errors": "BackendError ConfigError InputError ModelError OpdockError UnsupportedError",
        "ir": "Layout Node Operand PermuteFactor Quantization TensorSpec Uses",
        "runtime.compile": "compile",
        "runtime.model": "Model load",
        "runtime.stream": "Stream",
    }

    def __getattr__(name: str) -> object:
        if name in _SUBPACKAGES:
            return import_module(f"{__name__}.{name}")
        for module, names in _NAMES_BY_MODULE.items():
            if name in names.split():
                with rare_collections():
                    value = globals()[name] = getattr(import_module(f"{__name__}.{module}"), name)
                return value
        raise AttributeError(f"module 'opdock' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__version__ = "0.1.0"

__all__ = [
    "API_VERSION",
    "Backend",
    "BackendError",
    "BackendSettings",
    "ConfigError",
    "Context",
    "Editor",
    "IBackendConfig",
    "IFunction",
    "InputError",
    "Kernel",
    "KernelEntry",
    "Layout",
    "Model",
    "ModelError",
    "Node",
    "OpdockError",
    "Operand",
    "Partition",
    "PermuteFactor",
    "Quantization",
    "RewriteEntry",
    "Section",
    "Stream",
    "TensorSpec",
    "UnsupportedError",
    "Uses",
    "__version__",
    "compile",
    "hookimpl",
    "load",
    "ops",
    "pack_blocks",
    "rewrites",
    "sizes",
    "usable_cpus",
]
