"""Messages below the level of a warning, for programs that have set up `logging`."""

import sys
from typing import Literal


def log(module: str, level: Literal["debug", "info"], message: str, *arguments: object) -> None:
    """Until `logging` is imported, no handler can want the message, and the import is slow."""
    if "logging" in sys.modules:
        import logging

        getattr(logging.getLogger(module), level)(message, *arguments, stacklevel=2)
