"""Other runtimes' APIs on top of opdock."""

from importlib import import_module
from typing import TYPE_CHECKING

from opdock.compat.replacement import replace_runtimes

__all__ = ["replace_runtimes"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Import each on first use, so that `import opdock` is enough to reach it."""
        if name not in ("litert", "onnx_backend", "onnxruntime"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return import_module(f"{__name__}.{name}")
