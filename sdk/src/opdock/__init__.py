"""opdock runs neural-network models on backends that are installed with pip."""

from importlib import import_module
from typing import TYPE_CHECKING

from opdock import ops
from opdock.backend.blocks import pack_blocks
from opdock.backend.contract import (
    API_VERSION,
    BackendSettings,
    Context,
    IBackendConfig,
    IFunction,
)
from opdock.backend.helper import Backend
from opdock.backend.hookspecs import hookimpl
from opdock.backend.kernel import Kernel, KernelEntry, Partition
from opdock.cpus import usable_cpus
from opdock.errors import (
    BackendError,
    ConfigError,
    InputError,
    ModelError,
    OpdockError,
    UnsupportedError,
)
from opdock.ir import Layout, Node, Operand, PermuteFactor, Quantization, TensorSpec

if TYPE_CHECKING:
    from opdock.runtime.model import Model, load
else:

    def __getattr__(name: str) -> object:
        """Import these on first use: defining a backend does not need them."""
        if name in ("compat", "testing"):
            return import_module(f"{__name__}.{name}")
        if name not in ("Model", "load"):
            raise AttributeError(f"module 'opdock' has no attribute {name!r}")
        from opdock.runtime import model

        return getattr(model, name)


__version__ = "0.1.0"

__all__ = [
    "API_VERSION",
    "Backend",
    "BackendError",
    "BackendSettings",
    "ConfigError",
    "Context",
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
    "TensorSpec",
    "UnsupportedError",
    "__version__",
    "hookimpl",
    "load",
    "ops",
    "pack_blocks",
    "usable_cpus",
]
