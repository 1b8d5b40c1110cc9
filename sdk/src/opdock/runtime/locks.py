"""Locks that a forked child never inherits in the held state."""

from __future__ import annotations

import os
import weakref
from _thread import RLock  # `threading` has the same, and takes far longer to import

_locks: weakref.WeakSet[ForkSafeLock] = weakref.WeakSet()


class ForkSafeLock:
    """Re-entrant. Hold it as `with lock.current:`, which an interrupt cannot leave half done."""

    def __init__(self) -> None:
        self.current = RLock()
        _locks.add(self)


def _renew_locks() -> None:
    for lock in _locks:
        lock.current = RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_locks)
