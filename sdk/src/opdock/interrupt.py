"""Ending a run from outside."""

from collections.abc import Callable
from contextvars import ContextVar

INTERRUPT: ContextVar[Callable[[], None] | None] = ContextVar("interrupt", default=None)
"""What this thread's run calls between tasks and in loops. It ends the run by raising an error."""
