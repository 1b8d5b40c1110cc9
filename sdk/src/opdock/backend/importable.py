"""Finding the name under which a backend object can be imported."""

from __future__ import annotations

import sys


def importable_name(backend: object) -> tuple[str, str] | None:
    """The first module that holds `backend`, which is where it was made, and its name there.

    `__main__` comes last, since another process has another.
    """
    for module in sorted(sys.modules.copy(), key=lambda module: module == "__main__"):
        for name, value in getattr(sys.modules.get(module), "__dict__", {}).copy().items():
            if value is backend:
                return module, name
    return None
