"""What a model keeps from one run to the next."""

from __future__ import annotations

from typing import TYPE_CHECKING

from opdock.ir import Array
from opdock.runtime.locks import ForkSafeLock

if TYPE_CHECKING:
    from opdock.runtime.kv_cache import KvCaches


def is_worth_overwriting(state: Array) -> bool:
    """Copying less takes no longer than cutting a program in two, as `overwrites.py` does."""
    return state.nbytes >= 2 << 20


class State:
    """The variables of one stream. Runs that use them take turns, and a failed one changes none."""

    def __init__(self) -> None:
        self.lock = ForkSafeLock()
        self.variables: list[Array] = []
        """Empty while they are as at load."""
        self.may_overwrite = True
        """False if someone needs the arrays that a run started from."""
        self.large_variables: list[int] = []
        """The positions of those that are worth overwriting."""
        self.caches: KvCaches | None = None
        """Present once the stream carries something."""

    def reset(self) -> None:
        with self.lock.current:
            self.variables, self.caches = [], None
