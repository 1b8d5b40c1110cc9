"""What a model keeps from one run to the next."""

from opdock.ir import Array
from opdock.runtime.locks import ForkSafeLock


class State:
    """The variables of one stream. Runs that use them take turns, and a failed one changes none."""

    def __init__(self) -> None:
        self.lock = ForkSafeLock()
        self.variables: dict[str, Array] = {}
        """Empty while they are as at load."""

    def reset(self) -> None:
        with self.lock.current:
            self.variables = {}
